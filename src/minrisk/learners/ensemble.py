"""A log-linear ensemble of probabilistic models, with given weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from sklearn.base import clone

from minrisk.estimators.base import replace_fitted_attributes
from minrisk.estimators.convex import ConvexClassifier
from minrisk.learners.base import Capabilities, Dataset
from minrisk.learners.generic import EstimatorFit
from minrisk.learners.probability_model import (
    ProbabilityLearner,
    ProbabilityModel,
    describe_training_data,
    read_dataset,
)
from minrisk.predictors.ensemble import LIKELIHOOD_RATIO_OFFSET, EnsemblePredictor
from minrisk.runtime.arrays import MatrixLike, VectorLike
from minrisk.runtime.context import FitContext

type Member = ConvexClassifier | ProbabilityModel


@dataclass(kw_only=True, eq=False, repr=False)
class LogLinearEnsemble(ProbabilityModel):
    """The `members` are probabilistic and have the same `order`. The `weights` need not sum to 1."""

    members: Sequence[Member] = ()
    weights: Sequence[float] = ()
    ratio_offset: float = LIKELIHOOD_RATIO_OFFSET

    if TYPE_CHECKING:
        members_: list[Member] = NotImplemented

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Fit a clone of each member."""
        members = [clone(member).fit(X, y, sample_weight) for member in self.members]
        _store_members(self, members, Dataset(X, y, sample_weight))
        return self

    @property
    def predictor(self) -> EnsemblePredictor:
        members = [member.predictor for member in self.members_]
        return EnsemblePredictor(members, self.weights, self.shares_, self.subset_output, self.ratio_offset)


@dataclass(frozen=True, eq=False)
class EnsembleLearner(ProbabilityLearner[LogLinearEnsemble, EstimatorFit[LogLinearEnsemble]]):
    """Pools `members`, which have been fitted to the dataset or to parts of it."""

    members: Sequence[Member] = ()

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(has_probabilities=True)

    def advance_fit(
        self, data: Dataset, context: FitContext, warm_start: EstimatorFit[LogLinearEnsemble] | None
    ) -> EstimatorFit[LogLinearEnsemble]:
        members = list(self.members)
        model = self.build_estimator(members=clone(members), n_jobs=context.n_jobs)
        _store_members(model, members, data)
        return EstimatorFit(model)


def _store_members(model: LogLinearEnsemble, members: list[Member], data: Dataset) -> None:
    X, target = read_dataset(model, data, requires_order=False)
    replace_fitted_attributes(model, describe_training_data(X, target) | {"members_": members})
