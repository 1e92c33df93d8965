"""The bases of the models that estimate probabilities alone, and leave the decision to `MinimumCost`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from minrisk.decision.bayes import compute_posterior, maximize_score
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.minimum_cost import MinimumCost
from minrisk.learners.base import Dataset, Learner, LearnerFit
from minrisk.linalg.validation import read_matrix, validate_columns, validate_finite
from minrisk.predictors.base import Predictor, ScoreFunction, map_scores
from minrisk.predictors.external import ClassSubsetOutput
from minrisk.runtime.arrays import (
    Array,
    CostLike,
    FittedAttributes,
    FloatArray,
    LabelOrder,
    Matrix,
    MatrixLike,
    Priors,
)
from minrisk.runtime.context import FitContext
from minrisk.runtime.portable_state import PortableEstimator
from minrisk.targets.target import Target, read_target


@dataclass(kw_only=True, eq=False, repr=False)
class ProbabilityModel(ClassifierMixin, PortableEstimator):
    """The scikit-learn interface of a predictor. A subclass provides `predictor` and `fit`."""

    order: LabelOrder | None = None
    n_jobs: int | None = None
    random_state: int = 0

    if TYPE_CHECKING:  # Fitted attributes, which are not fields of the dataclass.
        classes_: Array = NotImplemented
        order_: Array = NotImplemented
        class_ranks_: Array = NotImplemented
        present_: Array = NotImplemented  # the ranks of the levels that have training weight
        shares_: Array = NotImplemented  # the training priors of those levels
        n_features_in_: int = NotImplemented

    @property
    def predictor(self) -> Predictor[Matrix]:
        """The fitted state, which maps validated rows to log probabilities in rank order."""
        raise NotImplementedError

    @property
    def subset_output(self) -> ClassSubsetOutput:
        """The output layer that gives a level with no training weight a probability of 0."""
        return ClassSubsetOutput(self.present_, len(self.order_))

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Return the probability of each of `classes_`."""
        return self.map_scores(X, compute_posterior)[:, self.class_ranks_]

    def predict(self, X: MatrixLike) -> Array:
        """Return the most probable class."""
        ranks = self.map_scores(X, maximize_score)
        return self.order_[ranks]

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        """Validate X, and return `function` of its log probabilities in rank order."""
        check_is_fitted(self)
        matrix = _read_finite_matrix(X)
        validate_columns(matrix, None, self.n_features_in_, None, type(self).__name__)
        predictor = self.predictor
        return map_scores(predictor.output, predictor.predict_raw(matrix), function)


class ProbabilityLearner[Model: ProbabilityModel, Fit: LearnerFit](Learner[Model, Fit]):
    """The learner of a `ProbabilityModel`."""

    def build_classifier(self, fit: Fit, cost: CostLike, priors: Priors | None) -> CostClassifier:
        model = fit.estimator
        proportions = np.bincount(model.present_, model.shares_, len(model.order_))
        training_priors = dict(zip(model.order_.tolist(), proportions.tolist(), strict=True))
        classifier = MinimumCost(model, cost, priors, order=model.order_, training_shares=training_priors)
        # As after `MinimumCost.fit`, only `estimator_` is fitted, so a model file stores the trees once.
        return classifier.resolve_fitted().set_params(estimator=clone(model), training_shares=None)

    def make_context(self) -> FitContext:
        return FitContext(n_jobs=self.estimator.n_jobs, seed=self.estimator.random_state)


def read_dataset(model: ProbabilityModel, data: Dataset, *, requires_order: bool) -> tuple[Matrix, Target]:
    """Return the validated features and labels."""
    X = _read_finite_matrix(data.X)
    target = read_target(
        data.y,
        data.sample_weight,
        order=model.order,
        positions="rank",
        cost="zero_one",
        priors=None,
        ordered_model=type(model).__name__ if requires_order else "",
    )
    if X.shape[0] != len(target.ranks):
        raise ValueError(f"X has {X.shape[0]} rows, but y has {len(target.ranks)} labels.")
    return X, target


def describe_training_data(X: Matrix, target: Target) -> FittedAttributes:
    """Return the fitted attributes that every `ProbabilityModel` has."""
    levels = target.levels
    return {
        "order_": levels.order,
        "class_ranks_": levels.class_ranks,
        "classes_": levels.order[levels.class_ranks],
        "present_": target.present,
        "shares_": np.bincount(target.codes, target.weights),
        "n_features_in_": X.shape[1],
    }


def _read_finite_matrix(X: MatrixLike) -> Matrix:
    matrix, names = read_matrix(X)
    validate_finite(matrix, names)
    return matrix
