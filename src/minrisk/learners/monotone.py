"""The learner of a linear model whose coefficients have given signs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from minrisk.estimators.convex import ConvexClassifier
from minrisk.learners.base import Dataset
from minrisk.learners.convex import ConvexFit, ConvexLearner
from minrisk.linalg.validation import read_matrix
from minrisk.predictors.linear import LinearPredictor
from minrisk.predictors.outputs import BasisOutput
from minrisk.runtime.arrays import FloatArray
from minrisk.runtime.context import FitContext


@dataclass(frozen=True, eq=False)
class MonotoneLinearLearner(ConvexLearner):
    """`signs` maps a feature's index to 1 or -1. The model is a cumulative link, or has two classes.

    While any coefficient has the wrong sign, the worst one's feature is removed and the model is refitted.
    """

    signs: Mapping[int, int] = field(default_factory=dict)

    def advance_fit(self, data: Dataset, context: FitContext, warm_start: ConvexFit | None) -> ConvexFit:
        fit = super().advance_fit(data, context, warm_start)
        remaining = dict(self.signs)
        while remaining:
            slopes = _compute_slopes(fit.estimator)
            worst = min(remaining, key=lambda feature: remaining[feature] * slopes[feature])
            if remaining.pop(worst) * slopes[worst] >= 0:
                break
            fit = super().advance_fit(zero_features(fit.data, [worst]), context, None)
        return fit


def zero_features(data: Dataset, features: Sequence[int]) -> Dataset:
    """Return `data` with `features` set to 0 in training, so that no model depends on them."""
    if not features:
        return data
    X = read_matrix(data.X)[0].copy()
    if isinstance(X, np.ndarray):
        X[:, features] = 0
    else:
        X.data[np.isin(X.indices, features)] = 0
    return replace(data, X=X)


def _compute_slopes(estimator: ConvexClassifier) -> FloatArray:
    """Return the effect of each feature on the log odds of a higher level."""
    predictor = estimator.predictor
    assert isinstance(predictor, LinearPredictor)
    if isinstance(predictor.output, BasisOutput):
        return (predictor.output.basis[-1] - predictor.output.basis[0]) @ predictor.coef
    return predictor.coef[0]
