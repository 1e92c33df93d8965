"""Fits a sequence of candidates to one fold, each from the warm start of the previous one.

Every search is built on `FoldTrainer`. A grid search runs one fold at a time, which holds one Gram matrix in
memory. A timed search advances all the folds together, so that it can stop after any step.
"""

from collections.abc import Collection, Hashable, Sequence
from numbers import Real

from minrisk.learners.base import Dataset, Learner, LearnerFit
from minrisk.learners.search_space import Hyperparameters, make_candidate_key
from minrisk.runtime.arrays import IndexArray
from minrisk.runtime.context import FitContext
from minrisk.targets.target import Target
from minrisk.tuning.folds import get_level_parameters


class FoldTrainer:
    """A learner and its latest fit to `data`, which holds the samples `train` of `target`."""

    def __init__(self, learner: Learner, data: Dataset, target: Target, train: IndexArray) -> None:
        parameters = vars(learner.build_estimator())
        self._learner = learner.with_hyperparameters(get_level_parameters(parameters, target, train))
        self.data = data
        self._warm_start: LearnerFit | None = None

    def advance_fit(self, candidate: Hyperparameters, context: FitContext) -> LearnerFit:
        """Do one increment of the fit of `candidate`. The result is valid until the next call."""
        learner = self._learner.with_hyperparameters(candidate)
        self._warm_start = fit = learner.advance_fit(self.data, context, self._warm_start)
        return fit

    def fit_candidate(self, candidate: Hyperparameters, context: FitContext) -> LearnerFit:
        """Fit `candidate` completely. The result is valid until the next call."""
        learner = self._learner.with_hyperparameters(candidate)
        self._warm_start = fit = learner.fit(self.data, context, self._warm_start)
        return fit


def group_candidates(
    candidates: Sequence[Hyperparameters], ignored_names: Collection[str]
) -> list[list[int]]:
    """Return the indices of the candidates, grouped where they differ only in `ignored_names`."""
    groups: dict[Hashable, list[int]] = {}
    for index, candidate in enumerate(candidates):
        groups.setdefault(make_candidate_key(candidate, ignored_names), []).append(index)
    return list(groups.values())


def order_along_paths(candidates: Sequence[Hyperparameters]) -> list[int]:
    """Return the indices of the candidates, with each regularization path in order of decreasing alpha."""

    def get_alpha(index: int) -> float:
        alpha = candidates[index].get("alpha")
        return float(alpha) if isinstance(alpha, Real) else float("inf")

    paths = group_candidates(candidates, {"alpha"})
    return [index for path in paths for index in sorted(path, key=get_alpha, reverse=True)]
