"""Runs the searches of the families in this process, or on the workers of the current Dask client."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from minrisk.auto.fold_plan import FoldPlan
from minrisk.auto.learner_factory import build_learner
from minrisk.auto.parameters import AutoParameters
from minrisk.auto.portfolio import PORTFOLIO
from minrisk.auto.problem import Problem
from minrisk.auto.scheduler import FamilySearch, Scheduler
from minrisk.learners.base import Dataset
from minrisk.learners.stacked import StackCache
from minrisk.runtime.context import FitContext
from minrisk.runtime.threads import count_threads, thread_map
from minrisk.tuning.cross_validation import CrossValidator
from minrisk.tuning.fold_data import FoldData
from minrisk.tuning.learner_search import LearnerSearch

if TYPE_CHECKING:
    from distributed import Client

# The fractions of the time limit that may be reserved for refits. Only a refit trains on the latest rows.
MAX_REFIT_FRACTION = 0.15
MAX_FORWARD_REFIT_FRACTION = 0.4
# The fraction of the time limit that is reserved for fetching the models from the workers.
TRANSFER_FRACTION = 0.05


@dataclass(frozen=True, eq=False)
class SearchTask:
    """What the search of any family needs. `data` holds the encoded rows of `problem`."""

    parameters: AutoParameters
    problem: Problem
    data: Dataset
    plan: FoldPlan
    validator: CrossValidator
    time_limit: float


def search_families(task: SearchTask, context: FitContext) -> list[FamilySearch]:
    """Return the ended search of each family of the problem."""
    if "distributed" in sys.modules:  # Otherwise there is no client, and Dask need not be installed.
        from minrisk.distributed.executor import find_client_outside_task

        if (client := find_client_outside_task()) and (thread_counts := client.nthreads()):
            return _search_on_cluster(task, context, client, thread_counts)
    return _search_in_process(task, task.problem.families, context)


def _search_in_process(task: SearchTask, families: Sequence[str], context: FitContext) -> list[FamilySearch]:
    plan = task.plan
    fold_data = FoldData(task.data, task.problem.target.ranks, plan.folds, plan.stage_fractions, context.seed)
    thread_count = count_threads(context.n_jobs)
    stack_cache = StackCache()
    with thread_map(thread_count) as mapper:

        def start_search(family: str) -> FamilySearch:
            learner = build_learner(family, task.parameters, task.problem, context.seed, stack_cache)
            search = LearnerSearch(family, learner, task.validator, fold_data, mapper, thread_count)
            is_bagged = learner.capabilities.benefits_from_bagging and bool(plan.bagged_folds)
            return FamilySearch(family, PORTFOLIO[family].budget_weight, search, is_bagged)

        searches = list(map(start_search, families))
        fold_context = replace(context, n_jobs=max(thread_count // len(plan.folds), 1))
        refit_fraction = MAX_REFIT_FRACTION if task.data.times is None else MAX_FORWARD_REFIT_FRACTION
        Scheduler(searches, task.time_limit, fold_context, refit_fraction).schedule_trials()
    return searches


def _search_on_cluster(
    task: SearchTask, context: FitContext, client: Client, thread_counts: Mapping[str, int]
) -> list[FamilySearch]:
    """Give each worker some of the families. Warm starts stay there, and the best models return."""
    families = task.problem.families
    groups = _partition_families(families, len(thread_counts))
    # The copy of the parameters has no fitted state, and no `cv`, which may be a generator.
    portable_task = replace(task, parameters=replace(task.parameters, cv=None))
    [shared_task] = client.scatter([portable_task], hash=False)
    seconds = context.deadline - time.monotonic()
    arguments = ((1 - TRANSFER_FRACTION) * seconds, min(thread_counts.values()), context.seed)
    futures = [
        client.submit(
            _search_on_worker,
            shared_task,
            group,
            *arguments,
            workers=[worker],
            allow_other_workers=True,
            pure=False,
        )
        for group, worker in zip(groups, thread_counts, strict=False)
    ]
    searches = {search.name: search for group in client.gather(futures) for search in group}
    return [searches[family] for family in families]


def _partition_families(families: Sequence[str], worker_count: int) -> list[list[str]]:
    """Return at most `worker_count` groups of about equal budget weight, in the order of `families`."""
    groups: list[list[str]] = [[] for _ in range(min(worker_count, len(families)))]
    for family in families:
        min(groups, key=lambda group: sum(PORTFOLIO[name].budget_weight for name in group)).append(family)
    return groups


def _search_on_worker(
    task: SearchTask, families: Sequence[str], seconds: float, thread_count: int, seed: int
) -> list[FamilySearch]:
    context = FitContext(time.monotonic() + seconds, None, thread_count, seed)
    searches = _search_in_process(task, families, context)
    for search in searches:
        search.trials = [trial.resolve_snapshots() for trial in search.trials]
    return searches
