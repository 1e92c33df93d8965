"""Assembles the selected trials into one classifier, from their folds' models or from refits."""

import time
from dataclasses import dataclass, field, replace
from typing import cast

from sklearn.exceptions import ConvergenceWarning

from minrisk.auto.ensemble_weights import EnsembleTrial, Trial, get_ratio_offset
from minrisk.auto.family_search import SearchTask
from minrisk.auto.parameters import AutoParameters
from minrisk.auto.scheduler import REFIT_SAFETY_FACTOR
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.fitting import CONVERGENCE_ADVICE
from minrisk.learners.base import Estimator, Learner, LearnerFit
from minrisk.learners.ensemble import EnsembleLearner, LogLinearEnsemble, Member
from minrisk.learners.generic import EstimatorFit
from minrisk.runtime.context import FitContext
from minrisk.runtime.messages import warn_user
from minrisk.targets.target import Target
from minrisk.tuning.learner_search import TrialResult, attach_sample_cost

# Refits may exceed the time limit by this fraction, and have this long even if the search has exceeded it.
REFIT_OVERRUN_FRACTION = 0.05
MIN_REFIT_SECONDS = 0.5


@dataclass(eq=False)
class ModelAssembler:
    """Keeps a bag where that is better than a refit, and a fold's model where there is no time for one."""

    task: SearchTask
    context: FitContext
    # The number of training rows of each family that had no time for a refit.
    partial_row_counts: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        deadline = self.context.deadline + REFIT_OVERRUN_FRACTION * self.task.time_limit
        deadline = max(deadline, time.monotonic() + MIN_REFIT_SECONDS)
        self.context = replace(self.context, deadline=deadline, progress=None)

    def build_classifier(self, selected: Trial) -> CostClassifier:
        """Return the classifier that decides under the cost and the priors of the problem."""
        parameters = self.task.parameters
        target = self.task.problem.target
        if isinstance(selected, TrialResult):
            selected = EnsembleTrial(selected.family, [selected], [1.0], selected.evaluation)
        bags = [self._collect_models(trial) for trial in selected.members]
        members = [model for bag in bags for model in bag]
        if len(members) == 1:
            return build_classifier(selected.members[0].learner, EstimatorFit(members[0]), parameters, target)
        weights = [weight / len(bag) for weight, bag in zip(selected.weights, bags, strict=True) for _ in bag]
        model = LogLinearEnsemble(
            order=target.levels.order, weights=weights, ratio_offset=get_ratio_offset(self.task.problem)
        )
        learner = EnsembleLearner(model, members=cast(list[Member], members))
        return build_classifier(learner, learner.fit(self.task.data, self.context), parameters, target)

    def _collect_models(self, trial: TrialResult) -> list[Estimator]:
        plan = self.task.plan
        folds = plan.bagged_folds if trial.learner.capabilities.benefits_from_bagging else []
        row_count = len(self.task.problem.target.ranks)
        refit_count = round(row_count * trial.learner.compute_sampling_fraction(row_count))
        if (not folds or trial.stage_fraction < 1) and trial.row_count < refit_count:
            if (model := self._refit_trial(trial)) is not None:
                return [model]
            self.partial_row_counts.setdefault(trial.family, trial.row_count)
        largest = max(
            plan.bagged_folds or range(len(plan.folds)), key=lambda fold: len(plan.folds[fold].train)
        )
        return [trial.snapshots[fold]() for fold in folds or [largest]]

    def _refit_trial(self, trial: TrialResult) -> Estimator | None:
        """Return the fit to all the rows, or None if there is no time for it."""
        if time.monotonic() + REFIT_SAFETY_FACTOR * trial.refit_seconds > self.context.deadline:
            return None
        data = attach_sample_cost(self.task.data, trial.learner, self.task.problem.target, slice(None))
        fit = trial.learner.fit(data, self.context)
        if fit.status == "time_limit" or not fit.is_complete:
            return None
        warn_unless_converged(fit)
        return fit.estimator


def build_classifier(
    learner: Learner, fit: LearnerFit, parameters: AutoParameters, target: Target
) -> CostClassifier:
    """Return the classifier of one fit, which decides under the cost and the priors of `parameters`."""
    table = target.cost_table
    cost = table.constant if table.predicts_classes and not table.columns else parameters.effective_cost
    return learner.build_classifier(fit, cost, parameters.priors)


def warn_unless_converged(fit: LearnerFit) -> None:
    """Warn if the solver of a final fit did not reach the optimum."""
    if fit.status != "optimal":
        summary = f"The final fit stopped with status '{fit.status}'."
        warn_user(f"{summary} {CONVERGENCE_ADVICE[fit.status]}", ConvergenceWarning)
