"""Divides a time limit among the searches of the families, and promotes the best to more rows."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from minrisk.learners.base import LearnerUnavailableError
from minrisk.runtime.context import FitContext
from minrisk.tuning.learner_search import Promotion, TrialResult

# The following are fractions of the time limit.
MAX_STEP_FRACTION = 0.25  # while other families are waiting
ENSEMBLE_FRACTION = 0.03  # reserved for fitting the ensemble's weights
# Added to the elapsed time of every family, so that one with a small budget weight starts later.
INITIAL_TIME_OFFSET = 0.03
# For each unit of its budget weight, a family gets up to this much time before its loss affects its weight.
WARMUP_FRACTION = 0.02
# After this, the family with the lowest loss neither waits for a promotion nor has its steps limited.
EXPLORATION_FRACTION = 0.3

REFIT_SAFETY_FACTOR = 1.3
# The first family completes this many trials without a deadline, so that any time limit gives a usable model.
MIN_FIRST_FAMILY_TRIALS = 4
# A family whose loss is 10% above the best retains a third of its budget weight.
LOSS_RATIO_EXPONENT = 12
MIN_WEIGHT_FRACTION = 0.1
# On its first path, a family's loss is extrapolated by this many trials, since boosting starts high.
EXTRAPOLATED_TRIAL_COUNT = 3
# Another family's first path adds more to an ensemble than further tuning does.
TUNING_WEIGHT_FRACTION = 0.5


class SteppedSearch(Protocol):
    """The interface of `LearnerSearch`."""

    is_converged: bool  # on the current stage
    trial_count: int

    @property
    def trials(self) -> list[TrialResult]: ...

    @property
    def path_count(self) -> int: ...

    @property
    def pending_seconds(self) -> float: ...

    def list_promotions(self) -> list[Promotion]: ...

    def start_stage(self, stage: int) -> None: ...

    def run_step(self, context: FitContext) -> None: ...


@dataclass(eq=False)
class FamilySearch:
    """The state of one family's search. `search` is dropped when it ends, which releases its fits."""

    name: str
    budget_weight: float
    search: SteppedSearch | None
    is_bagged: bool = False  # so that it needs no time for a refit
    trials: Sequence[TrialResult] = ()  # best first
    promotions: Sequence[Promotion] = ()  # for which it waits, largest first
    elapsed_seconds: float = 0.0
    pending_seconds: float = 0.0  # to complete its current candidate
    loss_trend: float = 1.0  # the factor by which its last trial changed its loss
    error: Exception | None = None
    is_timed_out: bool = False  # whether the time limit has changed its course


@dataclass(frozen=True)
class Scheduler:
    """Runs the family whose current candidate will end at the least time for its budget weight.

    A family moves to a higher stage if a path there fits in its share of the remaining time. Otherwise it
    waits for others to end, unless it has the lowest loss.
    """

    families: Sequence[FamilySearch]
    time_limit: float
    context: FitContext  # whose deadline is the end of the time limit
    max_refit_fraction: float  # of the time limit
    clock: Callable[[], float] = time.monotonic

    @property
    def best_trials(self) -> list[TrialResult]:
        """The best trial of each family that has one."""
        return [family.trials[0] for family in self.families if family.trials]

    def schedule_trials(self) -> None:
        """Run until every search has ended, or until only the time for the final fits is left."""
        while active := [family for family in self.families if family.search]:
            if not self._has_usable_model():
                self._report_progress(active[0], len(active))
                self._run_step(active[0], math.inf)
                continue
            step_deadline = self._compute_search_deadline()
            remaining_seconds = step_deadline - self.clock()
            if remaining_seconds <= 0:
                break
            for family in active:
                _discard_unaffordable_work(family, remaining_seconds)
            if not (active := [family for family in active if family.search]):
                break
            best = min(active, key=self._compute_loss_ratio)
            is_exploring = self.context.deadline - self.clock() > (1 - EXPLORATION_FRACTION) * self.time_limit
            if is_exploring or not best.promotions:
                family = self._select_ready_family(active, remaining_seconds) or best
            else:
                family = best
            if family.search and family.promotions:
                family.search.start_stage(family.promotions[0].stage)
            if len(active) > 1 and (is_exploring or family is not best):
                step_deadline = min(step_deadline, self.clock() + MAX_STEP_FRACTION * self.time_limit)
            self._report_progress(family, len(active))
            self._run_step(family, step_deadline)
        for family in active:
            _mark_timed_out(family)

    def _has_usable_model(self) -> bool:
        first = self.families[0].search
        is_tuned = first is None or first.is_converged or first.trial_count >= MIN_FIRST_FAMILY_TRIALS
        return bool(self.best_trials) and is_tuned

    def _select_ready_family(
        self, active: Sequence[FamilySearch], remaining_seconds: float
    ) -> FamilySearch | None:
        """Return the family that is furthest behind its share, among those that need not wait."""
        weights = {family.name: self._compute_effective_weight(family) for family in active}
        seconds_per_weight = remaining_seconds / sum(weights.values())
        offset = INITIAL_TIME_OFFSET * self.time_limit if math.isfinite(self.time_limit) else 0.0
        ready = [
            family
            for family in active
            if not family.promotions
            or family.promotions[0].seconds <= weights[family.name] * seconds_per_weight
        ]

        def compute_weighted_time(family: FamilySearch) -> float:
            return (offset + family.elapsed_seconds + family.pending_seconds) / weights[family.name]

        return min(ready, key=compute_weighted_time, default=None)

    def _compute_search_deadline(self) -> float:
        if math.isinf(self.time_limit):
            return math.inf
        max_seconds = self.max_refit_fraction * self.time_limit
        refitted = [family.trials[0] for family in self.families if family.trials and not family.is_bagged]
        durations = [
            REFIT_SAFETY_FACTOR * trial.refit_seconds
            for trial in refitted
            if trial.stage_fraction == 1 and (_has_probabilities(trial) or len(self.families) == 1)
        ]
        reserved_seconds = min(sum(seconds for seconds in durations if seconds <= max_seconds), max_seconds)
        return self.context.deadline - reserved_seconds - ENSEMBLE_FRACTION * self.time_limit

    def _compute_effective_weight(self, family: FamilySearch) -> float:
        """Return the budget weight, reduced after a path, and if comparable families have a lower loss."""
        weight = family.budget_weight
        has_path = bool(family.search and family.search.path_count)
        if has_path and not family.promotions:
            weight *= TUNING_WEIGHT_FRACTION
        is_warm = has_path or family.elapsed_seconds >= WARMUP_FRACTION * self.time_limit * weight
        if family.trials and is_warm:
            ratio = self._compute_loss_ratio(family)
            if not has_path:
                ratio = max(ratio * family.loss_trend**EXTRAPOLATED_TRIAL_COUNT, 1.0)
            weight *= max(ratio**-LOSS_RATIO_EXPONENT, MIN_WEIGHT_FRACTION)
        return weight

    def _compute_loss_ratio(self, family: FamilySearch) -> float:
        """Return the loss of `family`, relative to the lowest, or infinity before a trial."""
        if not family.trials:
            return math.inf
        trial = family.trials[0]
        if _has_probabilities(trial):
            min_loss = min(other.evaluation.loss for other in self.best_trials if _has_probabilities(other))
        else:
            min_loss = min(other.evaluation.cost for other in self.best_trials)
        return trial.evaluation.loss / min_loss if 0 < min_loss < trial.evaluation.loss else 1.0

    def _run_step(self, family: FamilySearch, deadline: float) -> None:
        search = family.search
        assert search is not None
        start_time = self.clock()
        trial_count = search.trial_count
        try:
            search.run_step(replace(self.context, deadline=deadline, progress=None))
        except TimeoutError:
            _mark_timed_out(family)
        except (ValueError, LearnerUnavailableError) as error:  # For example, the family rejects the cost.
            family.search = None
            family.error = error
        else:
            if search.trial_count > trial_count:
                previous_loss = family.trials[0].evaluation.loss if family.trials else math.inf
                family.loss_trend = search.trials[0].evaluation.loss / previous_loss if previous_loss else 1.0
            family.trials = search.trials
            family.pending_seconds = search.pending_seconds
            family.promotions = search.list_promotions()
            if search.is_converged and not family.promotions:
                family.search = None
        family.elapsed_seconds += self.clock() - start_time

    def _report_progress(self, family: FamilySearch, active_count: int) -> None:
        if self.context.progress is None:
            return
        fraction = 1 - active_count / len(self.families)
        if math.isfinite(self.time_limit):
            fraction = max(fraction, 1 - (self.context.deadline - self.clock()) / self.time_limit)
        description = family.name
        if trials := self.best_trials:
            description += f", minimum cost {min(trial.evaluation.cost for trial in trials):.4g}"
        self.context.progress(fraction, description)


def _discard_unaffordable_work(family: FamilySearch, remaining_seconds: float) -> None:
    """End a search that cannot complete its candidate, and drop promotions that cannot complete a path."""
    if family.pending_seconds > remaining_seconds:
        _mark_timed_out(family)
    affordable = [each for each in family.promotions if each.seconds <= remaining_seconds]
    if len(affordable) < len(family.promotions):
        family.promotions = affordable
        family.is_timed_out = True
        if not affordable and family.search and family.search.is_converged:
            family.search = None


def _has_probabilities(trial: TrialResult) -> bool:
    return trial.evaluation.probabilities is not None


def _mark_timed_out(family: FamilySearch) -> None:
    family.search = None
    family.is_timed_out = True
