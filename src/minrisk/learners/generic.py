"""The learner of a classifier that has no warm start, such as `MinimumCost`."""

from sklearn.base import clone

from minrisk.estimators.base import CostClassifier
from minrisk.learners.base import Capabilities, Dataset, Estimator, Learner, LearnerFit
from minrisk.runtime.arrays import CostLike, Priors
from minrisk.runtime.context import FitContext


class EstimatorFit[Model: Estimator](LearnerFit[Model]):
    """A fit that consists of its estimator alone."""

    def __init__(self, estimator: Model) -> None:
        self._estimator = estimator

    @property
    def estimator(self) -> Model:
        return self._estimator


class GenericLearner(Learner[CostClassifier, EstimatorFit[CostClassifier]]):
    """Calls the estimator's own `fit`, which takes no deadline."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(has_probabilities=self.estimator.is_probabilistic)

    def advance_fit(
        self, data: Dataset, context: FitContext, warm_start: EstimatorFit[CostClassifier] | None
    ) -> EstimatorFit[CostClassifier]:
        weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
        return EstimatorFit(clone(self.build_estimator()).fit(data.X, data.y, **weights, **data.fit_params))

    def build_classifier(
        self, fit: EstimatorFit[CostClassifier], cost: CostLike, priors: Priors | None
    ) -> CostClassifier:
        return fit.estimator.with_cost(cost).with_priors(priors)
