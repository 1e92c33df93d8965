"""A model that is trained on features which are themselves fitted to the labels, and so cross-fitted."""

import copy
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self, cast
from weakref import WeakKeyDictionary

from sklearn.base import clone

from minrisk.estimators.base import replace_fitted_attributes
from minrisk.learners.base import Capabilities, Dataset, Learner, LearnerFit
from minrisk.learners.probability_model import ProbabilityLearner, ProbabilityModel
from minrisk.learners.search_space import Axis, Hyperparameters, SearchSpace
from minrisk.predictors.base import ScoreFunction
from minrisk.runtime.arrays import Array, FittedAttributes, FloatArray, IndexArray, MatrixLike, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.threads import serial_blas
from minrisk.targets.target import Target


class StackedDataset(NamedTuple):
    """The input of a stack's final model."""

    data: Dataset
    attributes: FittedAttributes  # of the stack, except `model_`


@dataclass(eq=False)
class SharedResults:
    """The results of work on one dataset, which several families use, and the time that it took."""

    seconds: float = 0.0
    _results: dict[Hashable, object] = field(default_factory=dict)

    def get_or_compute[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result of the first call with `key`."""
        if key not in self._results:
            start_time = time.monotonic()
            self._results[key] = compute()
            self.seconds += time.monotonic() - start_time
        return cast(Result, self._results[key])


class StackCache(WeakKeyDictionary[Dataset, SharedResults]):
    """A cache that is pickled as an empty one."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


@dataclass(kw_only=True, eq=False, repr=False)
class Stack(ProbabilityModel):
    """`model` takes the features that a subclass fits. With `ordered`, they regress the level's rank."""

    model: ProbabilityModel
    ordered: bool = False

    if TYPE_CHECKING:
        model_: ProbabilityModel = NotImplemented

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Fit the features, and then a clone of `model`."""
        with serial_blas:
            stacked = self.stack_dataset(Dataset(X, y, sample_weight), SharedResults())
        model = clone(self.model).set_params(**self.get_model_overrides())
        model.fit(stacked.data.X, y, sample_weight)
        replace_fitted_attributes(self, stacked.attributes | {"model_": model})
        return self

    def stack_dataset(self, data: Dataset, shared: SharedResults) -> StackedDataset:
        """Return the features of `data`. Those of the training samples are out of fold."""
        raise NotImplementedError

    def get_model_overrides(self) -> Hyperparameters:
        """Return the parameters of `model` that the features imply."""
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class StackedLearner(ProbabilityLearner[Stack, "StackedFit"]):
    """Searches `axes`, which are parameters of the stack, and the hyperparameters of `final`."""

    final: Learner
    cache: StackCache
    axes: tuple[Axis, ...] = ()

    @property
    def capabilities(self) -> Capabilities:
        return self.final.capabilities

    def build_search_space(self, target: Target) -> SearchSpace:
        space = self.final.build_search_space(target)
        return replace(space, outer_axes=(*self.axes, *space.outer_axes))

    def advance_fit(self, data: Dataset, context: FitContext, warm_start: StackedFit | None) -> StackedFit:
        final_values = dict(self.hyperparameters)
        values = {axis.name: final_values.pop(axis.name) for axis in self.axes if axis.name in final_values}
        final_fit = None
        if warm_start is not None and warm_start.stacking.values == values:
            stacking = warm_start.stacking
            final_fit = warm_start.final_fit
        else:
            stacking = self._stack_dataset(data, values)
        final = self.final.with_hyperparameters({**final_values, **stacking.model.get_model_overrides()})
        return StackedFit(stacking, final.advance_fit(stacking.stacked.data, context, final_fit))

    def calibrate_fits(self, fits: Sequence[StackedFit], ranks: IndexArray, weights: FloatArray) -> Self:
        return replace(self, final=self.final.calibrate_fits([fit.final_fit for fit in fits], ranks, weights))

    def _stack_dataset(self, data: Dataset, values: Hyperparameters) -> _Stacking:
        shared = self.cache.setdefault(data, SharedResults())
        start_time = time.monotonic() - shared.seconds  # A refit has to repeat the shared work.
        model = copy.copy(self.estimator).set_params(**values)
        with serial_blas:
            stacked = model.stack_dataset(data, shared)
        return _Stacking(values, model, stacked, data.X_validation, time.monotonic() - start_time)


class _Stacking(NamedTuple):
    values: Hyperparameters  # of the stack's axes
    model: Stack  # unfitted
    stacked: StackedDataset
    X_validation: MatrixLike | None  # before stacking
    seconds: float


class StackedFit(LearnerFit[Stack]):
    """The fit of the final model to the stacked features."""

    def __init__(self, stacking: _Stacking, final_fit: LearnerFit) -> None:
        self.stacking = stacking
        self.final_fit = final_fit
        self.is_complete = final_fit.is_complete
        self.refit_seconds = stacking.seconds + final_fit.refit_seconds

    @property
    def estimator(self) -> Stack:
        return self.take_snapshot()()

    def take_snapshot(self) -> Callable[[], Stack]:
        load_final = self.final_fit.take_snapshot()
        unfitted = self.stacking.model
        attributes = self.stacking.stacked.attributes

        def load_model() -> Stack:
            final = load_final()
            model = copy.copy(unfitted).set_params(model=clone(final))
            replace_fitted_attributes(model, attributes | {"model_": final})
            return model

        return load_model

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        stacked_validation = self.stacking.stacked.data.X_validation
        if X is not self.stacking.X_validation or stacked_validation is None:
            return super().map_scores(X, function)
        return self.final_fit.map_scores(stacked_validation, function)
