"""Out-of-fold scores of any classifier, on which calibrators and constraints are fitted."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from minrisk.estimators.base import CostClassifier
from minrisk.predictors.external import Classifier, compute_classifier_scores
from minrisk.runtime.arrays import Array, MatrixLike, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.target import Target

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

type Splitter = int | BaseCrossValidator | Iterable[tuple[Array, Array]]

# The largest proportion of the held-out weight whose class may be missing from its training fold.
MAX_UNSEEN_PROPORTION = 0.05


def fit_classifier(
    estimator: Classifier, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None
) -> Classifier:
    """Return a fitted clone. An estimator without weights in its signature is not given any."""
    return clone(estimator).fit(X, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))


def compute_level_scores(
    estimator: Classifier, X: MatrixLike, target: Target, trained: Array, *, for_calibration: bool
) -> Array:
    """Return the scores of all the levels in rank order. Those whose rank is not in `trained` are -inf."""
    raw = compute_classifier_scores(estimator, X, for_calibration=for_calibration)
    ranks = target.levels.get_ranks(np.asarray(estimator.classes_).tolist(), "The estimator's classes_")
    is_trained = np.isin(ranks, trained)
    scores = np.full((len(raw), len(target.levels)), -np.inf)
    scores[:, ranks[is_trained]] = raw[:, is_trained]
    return scores


def compute_out_of_fold_scores(
    estimator: Classifier,
    X: MatrixLike,
    target: Target,
    cv: Splitter,
    groups: Array | None,
    *,
    is_weighted: bool,
    for_calibration: bool,
) -> tuple[Array, Array]:
    """Return the indices of the held-out rows of all the folds, and their scores in rank order."""
    y = target.levels.order[target.ranks]
    folds = _split(cv, X, y, target, groups)
    if isinstance(estimator, CostClassifier) and estimator.order is None and target.levels.numeric:
        estimator = clone(estimator).set_params(order=target.levels.order)  # A fold may lack a level.
    scores = []
    for train, test in folds:
        X_train, X_test = _safe_indexing(X, train), _safe_indexing(X, test)
        if get_tags(estimator).input_tags.pairwise:
            X_train, X_test = _safe_indexing(X_train, train, axis=1), _safe_indexing(X_test, train, axis=1)
        weights = target.sample_weight[train] if is_weighted else None
        fitted = fit_classifier(estimator, X_train, y[train], weights)
        scores.append(
            compute_level_scores(
                fitted, X_test, target, _find_trained_ranks(target, train), for_calibration=for_calibration
            )
        )
    return np.concatenate([test for _, test in folds]), np.concatenate(scores)


def _split(
    cv: Splitter, X: MatrixLike, y: Array, target: Target, groups: Array | None
) -> list[tuple[Array, Array]]:
    """Return the folds that have two classes to train on. Raise if they miss more than a rare class."""
    # It is slow to import, and a loaded model never splits.
    from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold, check_cv

    if isinstance(cv, Integral):
        if groups is not None:
            splitter = StratifiedGroupKFold(cv, shuffle=True, random_state=0)
        else:
            splitter_class = StratifiedKFold if np.bincount(target.ranks).max() >= cv else KFold
            splitter = splitter_class(cv, shuffle=True, random_state=0)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splits = list(splitter.split(target.ranks, target.ranks, groups))
    else:
        splits = list(check_cv(cv).split(X, y, groups))
    rows = np.arange(len(y))
    folds = [(rows[train], rows[test]) for train, test in splits]
    unseen = np.concatenate(
        [test[~np.isin(target.ranks[test], _find_trained_ranks(target, train))] for train, test in folds]
    )
    row_counts = np.bincount(target.ranks, target.sample_weight > 0)
    unseen = unseen[row_counts[target.ranks[unseen]] > 1]  # No split can train on a class's only row.
    if target.weights[unseen].sum() > MAX_UNSEEN_PROPORTION:
        raise ValueError(
            f"A training fold of cv lacks the classes {format_values(dict.fromkeys(y[unseen]))}, "
            "so their held-out scores are meaningless. Use a stratified or shuffled splitter."
        )
    return [(train, test) for train, test in folds if len(_find_trained_ranks(target, train)) > 1]


def _find_trained_ranks(target: Target, rows: Array) -> Array:
    return np.flatnonzero(np.bincount(target.ranks[rows], target.sample_weight[rows]))
