"""The predictor that wraps a classifier from any package."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from minrisk.runtime.arrays import Array, MatrixLike, VectorLike

# A classifier's probability of 0 is taken to be this, so that calibration can raise it.
MIN_SCORE_PROBABILITY = 1e-8


class Classifier(Protocol):
    """A scikit-learn classifier."""

    classes_: Array

    def fit(self, X: MatrixLike, y: VectorLike, **parameters: object) -> Self: ...

    def get_params(self) -> dict[str, object]: ...

    def predict_proba(self, X: MatrixLike) -> Array: ...

    def decision_function(self, X: MatrixLike) -> Array: ...


class ScoreTransform(Protocol):
    def compute_log_probabilities(self, scores: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class ClassSubsetOutput:
    """Scatters log probabilities, after any calibration, to the ranks of their classes."""

    ranks: Array
    class_count: int
    calibrator: ScoreTransform | None = None

    def compute_scores(self, raw: Array) -> Array:
        if self.calibrator is not None:
            raw = self.calibrator.compute_log_probabilities(raw)
        scores = np.full((self.class_count, len(raw)), -np.inf)
        scores[self.ranks] = raw.T
        return scores.T


@dataclass(frozen=True, eq=False)
class ExternalPredictor:
    """The raw outputs are log probabilities, or scores for a calibrator. `columns` orders them."""

    estimator: Classifier
    columns: Array
    output: ClassSubsetOutput

    def predict_raw(self, X: MatrixLike) -> Array:
        for_calibration = self.output.calibrator is not None
        return compute_classifier_scores(self.estimator, X, for_calibration=for_calibration)[:, self.columns]


def has_probabilities(estimator: object) -> bool:
    """Return whether `estimator` offers `predict_proba`, which scikit-learn decides at run time."""
    return hasattr(estimator, "predict_proba")


def compute_classifier_scores(estimator: Classifier, X: MatrixLike, *, for_calibration: bool) -> Array:
    """Return a score for each of `classes_`: its log probability, or else its decision function."""
    if has_probabilities(estimator):
        floor = MIN_SCORE_PROBABILITY if for_calibration else 0
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(_predict_probabilities(estimator, X), floor))
    scores = np.asarray(estimator.decision_function(X), dtype=np.float64)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    if scores.shape[1] != len(estimator.classes_) or not np.isfinite(scores).all():
        raise ValueError(
            f"{type(estimator).__name__}.decision_function must give a finite score for each of its "
            f"{len(estimator.classes_)} classes."
        )
    return scores


def _predict_probabilities(estimator: Classifier, X: MatrixLike) -> Array:
    probabilities = np.asarray(estimator.predict_proba(X), dtype=np.float64)
    class_count = len(estimator.classes_)
    has_valid_shape = probabilities.shape[1:] == (class_count,)
    if not (has_valid_shape and probabilities.min() >= 0 and np.allclose(probabilities.sum(1), 1, atol=1e-3)):
        raise ValueError(
            f"{type(estimator).__name__}.predict_proba must give a probability for each of its "
            f"{class_count} classes, none negative or NaN, that sum to 1 in each row."
        )
    return probabilities
