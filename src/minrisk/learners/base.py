"""The interface between a search and a model family."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from minrisk.estimators.base import CostClassifier
from minrisk.learners.search_space import Hyperparameters, SearchSpace, make_candidate_key
from minrisk.linalg.validation import read_matrix
from minrisk.predictors.base import ScoreFunction
from minrisk.runtime.arrays import Array, CostLike, FloatArray, IndexArray, MatrixLike, Priors, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.targets.cost_table import CostTable
from minrisk.targets.target import Target


class LearnerUnavailableError(ImportError):
    """The library that a learner trains with cannot be loaded."""


class Estimator(Protocol):
    """The scikit-learn classifier that holds a learner's parameters and its fitted state."""

    def predict(self, X: MatrixLike) -> Array: ...

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array: ...


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training samples, and the validation features for which a fit may cache intermediate results."""

    X: MatrixLike
    y: VectorLike
    sample_weight: VectorLike | None = None
    fit_params: Mapping[str, ArrayLike] = field(default_factory=dict)  # the other arguments of `fit`
    X_validation: MatrixLike | None = None
    # A learner that cross-fits holds out each group whole, and predicts a sample from earlier ones only.
    groups: IndexArray | None = None
    times: FloatArray | None = None

    def select_rows(self, rows: IndexArray) -> Dataset:
        """Return the dataset of the training samples `rows`."""
        return replace(
            self,
            X=read_matrix(self.X)[0][rows],
            y=np.asarray(self.y)[rows],
            sample_weight=None if self.sample_weight is None else np.asarray(self.sample_weight)[rows],
            fit_params={name: np.asarray(value)[rows] for name, value in self.fit_params.items()},
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )


@dataclass(frozen=True)
class Capabilities:
    """What a search may assume of a learner."""

    has_probabilities: bool
    supports_actions: bool = True  # that are not classes
    supports_out_of_core: bool = False
    # Whether the mean of the folds' models predicts better than one fit to all the samples.
    benefits_from_bagging: bool = False
    # A fit can be the warm start of a candidate that differs from it only in these hyperparameters.
    warm_start_parameters: frozenset[str] = frozenset()


class LearnerFit[Model: Estimator](ABC):
    """The state of training on one dataset. Using it as a warm start modifies it in place."""

    is_complete = True
    status = "optimal"  # of the solver
    refit_seconds = 0.0  # the estimated duration of the same fit without a warm start

    @property
    @abstractmethod
    def estimator(self) -> Model:
        """The fitted estimator."""

    @property
    def resolved_hyperparameters(self) -> Mapping[str, float]:
        """The absolute value of each hyperparameter that was `Relative`."""
        return {}

    def take_snapshot(self) -> Callable[[], Model]:
        """Return a function that gives the present `estimator`, even after training has continued.

        A search calls this after most increments and few of the results, so an expensive `estimator` is
        better deferred.
        """
        estimator = self.estimator
        return lambda: estimator

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        """Return `function` of the scores of X, which are in rank order and precede any cost or priors."""
        return self.estimator.map_scores(X, function)

    def predict_actions(self, X: MatrixLike, costs: CostTable) -> IndexArray:
        """Return the index in `costs.actions` of each of the estimator's own predictions."""
        return costs.encode_actions(self.estimator.predict(X))


@dataclass(frozen=True, eq=False)
class Learner[Model: Estimator, Fit: LearnerFit](ABC):
    """A model family: an unfitted estimator, which is never modified, and overrides of its parameters."""

    estimator: Model
    hyperparameters: Hyperparameters = field(default_factory=dict)
    # A convex learner trains on a stratified sample of about this many rows, if there are more.
    max_rows: int | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    def build_search_space(self, target: Target) -> SearchSpace:
        """Return the default hyperparameter values to search."""
        raise ValueError(f"{type(self.estimator).__name__} has no default grid. Pass param_grid.")

    @abstractmethod
    def advance_fit(self, data: Dataset, context: FitContext, warm_start: Fit | None) -> Fit:
        """Do one increment of training, such as a few trees, so that a scheduler can interleave families.

        `warm_start` is an earlier result for the same `data`. Whatever does not apply is discarded.
        """

    def fit(self, data: Dataset, context: FitContext, warm_start: Fit | None = None) -> Fit:
        """Train until the fit is complete or the deadline has passed. The result can predict either way."""
        fit = self.advance_fit(data, context, warm_start)
        while not (fit.is_complete or context.is_expired):
            fit = self.advance_fit(data, context, fit)
        return fit

    def calibrate_fits(self, fits: Sequence[Fit], ranks: IndexArray, weights: FloatArray) -> Self:
        """Adjust the folds' `fits` to their validation samples, and return the learner for a refit.

        `ranks` and `weights` are those of the concatenated validation samples, in the order of `fits`.
        """
        return self

    @abstractmethod
    def build_classifier(self, fit: Fit, cost: CostLike, priors: Priors | None) -> CostClassifier:
        """Return the fitted classifier that decides under `cost` and `priors`."""

    def make_context(self) -> FitContext:
        """Return the context that the estimator's own parameters state, with no deadline."""
        return FitContext()

    def with_hyperparameters(self, hyperparameters: Hyperparameters) -> Self:
        """Return a learner that also overrides `hyperparameters`."""
        return replace(self, hyperparameters={**self.hyperparameters, **hyperparameters})

    def compute_sampling_fraction(self, row_count: float) -> float:
        """Return the fraction of `row_count` rows that a fit trains on."""
        return 1.0

    def rescale_hyperparameters(
        self, values: Mapping[str, float], sample_fraction: float
    ) -> dict[str, float]:
        """Adapt `values`, which were tuned on `sample_fraction` of the samples, to a fit to all of them."""
        return dict(values)

    def build_estimator(self, **overrides: object) -> Model:
        """Return an unfitted estimator with the hyperparameters. It shares their values, unlike `clone`."""
        estimator = copy.copy(self.estimator)
        vars(estimator).update(self.hyperparameters, **overrides)
        return estimator

    def differs_only_in(self, other: Learner, names: Collection[str]) -> bool:
        """Return whether `other` has the same estimator, and the same hyperparameters apart from `names`."""
        key = make_candidate_key(self.hyperparameters, names)
        return other.estimator is self.estimator and make_candidate_key(other.hyperparameters, names) == key
