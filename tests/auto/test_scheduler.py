from types import SimpleNamespace

import numpy as np
import pytest

from minrisk.auto.scheduler import FamilySearch, Scheduler
from minrisk.runtime.context import FitContext
from minrisk.tuning.cross_validation import Evaluation
from minrisk.tuning.learner_search import Promotion, TrialResult


class SimulatedSearch:
    """Improves forever towards `min_loss`, on a simulated clock."""

    is_converged = False
    path_count = 0
    pending_seconds = 0.0

    def __init__(
        self, clock, min_loss=1.0, step_seconds=0.1, refit_seconds=0.0, stage_count=1, initial_excess=1e-3
    ):
        self.initial_excess = initial_excess
        self.clock = clock
        self.min_loss = min_loss
        self.step_seconds = step_seconds
        self.refit_seconds = refit_seconds
        self.stage_count = stage_count
        self.stage = 0
        self.trial_count = 0
        self.trials = []

    def list_promotions(self):
        return [Promotion(self.stage + 1, 4 * self.step_seconds)] if self.stage + 1 < self.stage_count else []

    def start_stage(self, stage):
        self.stage = stage
        self.step_seconds *= 4

    def run_step(self, context):
        self.clock.now = min(self.clock.now + self.step_seconds, context.deadline)
        if self.clock.now == context.deadline:
            raise TimeoutError
        self.trial_count += 1
        loss = self.min_loss + self.initial_excess / self.trial_count
        evaluation = Evaluation(np.zeros(1), loss, loss, np.ones((1, 1)))
        fraction = 4.0 ** (self.stage + 1 - self.stage_count)
        self.trials = [TrialResult("", None, {}, evaluation, self.refit_seconds, stage_fraction=fraction)]


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


def run_scheduler(clock, *families):
    Scheduler(families, 60, FitContext(deadline=60), 0.15, lambda: clock.now).schedule_trials()


@pytest.mark.parametrize(("excess_loss", "min_ratio", "max_ratio"), [(0.0, 3, 4), (0.5, 20, 45)])
def test_time_follows_weight_and_loss(clock, excess_loss, min_ratio, max_ratio):
    heavy = FamilySearch("heavy", 3, SimulatedSearch(clock))
    light = FamilySearch("light", 1, SimulatedSearch(clock, min_loss=1 + excess_loss))
    run_scheduler(clock, heavy, light)
    assert min_ratio < heavy.elapsed_seconds / light.elapsed_seconds < max_ratio
    assert heavy.is_timed_out


def test_a_family_keeps_its_share_while_its_loss_falls_quickly(clock):
    steady = FamilySearch("steady", 1, SimulatedSearch(clock, step_seconds=2))
    falling = FamilySearch("falling", 1, SimulatedSearch(clock, 0.5, step_seconds=2, initial_excess=2))
    run_scheduler(clock, steady, falling)
    assert falling.elapsed_seconds >= 28


@pytest.mark.parametrize(
    ("refit_seconds", "is_bagged", "expected_reserve"), [(5, False, 6.5), (5, True, 0), (30, False, 0)]
)
def test_time_is_reserved_only_for_a_refit_that_will_run(clock, refit_seconds, is_bagged, expected_reserve):
    run_scheduler(clock, FamilySearch("", 1, SimulatedSearch(clock, refit_seconds=refit_seconds), is_bagged))
    assert clock.now == pytest.approx(0.97 * 60 - expected_reserve)


def test_a_slow_step_cannot_take_all_the_time(clock):
    fast = FamilySearch("fast", 1, SimulatedSearch(clock))
    slow = FamilySearch("slow", 1, SimulatedSearch(clock, step_seconds=1000))
    run_scheduler(clock, fast, slow)
    assert slow.is_timed_out
    assert slow.elapsed_seconds == pytest.approx(15)
    assert fast.elapsed_seconds > 40


def test_a_candidate_that_cannot_complete_in_time_is_abandoned(clock):
    slow = FamilySearch("slow", 1, SimulatedSearch(clock, step_seconds=8))
    slow.search.pending_seconds = 9 * 8
    run_scheduler(clock, FamilySearch("fast", 1, SimulatedSearch(clock)), slow)
    assert slow.is_timed_out
    assert slow.elapsed_seconds == pytest.approx(8)


def test_the_family_with_the_lowest_loss_reaches_the_most_rows(clock):
    searches = [SimulatedSearch(clock, min_loss, stage_count=8) for min_loss in (1.3, 1.1, 1.0, 1.1, 1.3)]
    run_scheduler(clock, *(FamilySearch(str(index), 1, each) for index, each in enumerate(searches)))
    rows = [search.trials[0].stage_fraction for search in searches]
    assert rows[2] > max(rows[0], rows[1], rows[3], rows[4])
    assert searches[2].step_seconds == pytest.approx(25.6)
    assert 55 < clock.now <= 60
