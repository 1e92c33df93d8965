"""A linear model as a scorecard: its weights by raw column, in that column's unit, and its thresholds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator

from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.feature import Feature
from minrisk.estimators.feature_trace import list_numbered_features, trace_features
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import ABSENT_INTERCEPT, BasisOutput, CumulativeOutput
from minrisk.runtime.arrays import Array
from minrisk.runtime.text_blocks import MAX_MATRIX_LEVELS, Block, TextTable

MAX_SHOWN_TERMS = 200
MAX_SHOWN_NGRAMS = 20
MAX_FEATURES = 100_000
MAX_SHOWN_THRESHOLDS = 40


def describe_scorecard(steps: Sequence[BaseEstimator]) -> Iterator[Block]:
    """Yield the scorecard of the last of `steps`, if it is linear. The others are its transformers."""
    model = steps[-1]
    if not (isinstance(model, ConvexClassifier) and model.n_features_in_ <= MAX_FEATURES):
        return
    predictor = model.predictor
    if not isinstance(predictor, LinearPredictor):
        return
    output = predictor.output
    has_thresholds = "thresholds_" in vars(model)
    if has_thresholds:
        title = "A row's score is the sum of its terms"
        headings = ["weight"]
        weights = predictor.coef
        base = np.zeros(1)
    elif isinstance(output, BasisOutput) and output.class_count <= MAX_MATRIX_LEVELS:
        title = f"Each score is the sum of a row's terms, and {_describe_scores(model)}"
        headings = list(
            map(str, (model.order_ if model.is_probabilistic else model.policy.costs.actions).tolist())
        )
        weights = output.basis @ predictor.coef
        base = np.where(output.intercept > ABSENT_INTERCEPT, output.intercept, -np.inf)
    else:
        return
    features = trace_features(steps) or list_numbered_features(model.n_features_in_)
    weights = weights / [feature.scale for feature in features]
    # An indicator adds its weight or nothing, so its center belongs to the constant.
    base = base - weights @ [feature.center if feature.term else 0.0 for feature in features]
    indices = _select_terms(features, weights)
    rows = [(features[i].column, _describe_term(features[i]), *weights[:, i].tolist()) for i in indices]
    if base.any():
        rows.insert(0, ("", "constant", *base.tolist()))
    yield f"\nScorecard. {title}:"
    yield TextTable([("column", "term", *headings), *rows], range(2, 2 + len(headings)))
    if len(features) > len(indices):
        yield f"  and {len(features) - len(indices):,} more terms"
    if has_thresholds and len(model.thresholds_) <= MAX_SHOWN_THRESHOLDS:
        if isinstance(output, CumulativeOutput):
            yield f"\nThresholds. {output.link}(P(the lower label or below)) = threshold - score:"
        else:
            yield "\nThresholds. A score above one predicts its higher label or above:"
        names = [f"{lower} | {higher}" for lower, higher in pairwise(model.order_.tolist())]
        yield TextTable(list(zip(names, model.thresholds_.tolist(), strict=True)), [1])


def _select_terms(features: Sequence[Feature], weights: Array) -> list[int]:
    """Return the indices of the first features, and then of the n-grams with the largest weights."""
    is_ngram = np.array([feature.is_ngram for feature in features])
    ngrams = np.flatnonzero(is_ngram)
    largest = ngrams[np.argsort(-np.abs(weights[:, ngrams]).max(axis=0), kind="stable")]
    return [*np.flatnonzero(~is_ngram)[:MAX_SHOWN_TERMS], *largest[:MAX_SHOWN_NGRAMS]]


def _describe_scores(model: ConvexClassifier) -> str:
    return "is a log probability up to a constant" if model.is_probabilistic else "the highest is predicted"


def _describe_term(feature: Feature) -> str:
    if feature.term:
        return feature.term
    return f"per unit above {feature.center:.6g}" if feature.center else "per unit"
