"""The timed search of one learner: a local search on all the folds, which is promoted to more samples."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from minrisk.decision.bayes import compute_posterior
from minrisk.learners.base import Dataset, Estimator, Learner, LearnerFit
from minrisk.learners.search_space import GridPoint, Hyperparameters
from minrisk.runtime.arrays import Array, IndexArray
from minrisk.runtime.context import FitContext
from minrisk.runtime.threads import Mapper
from minrisk.targets.target import Target
from minrisk.tuning.cross_validation import CrossValidator, Evaluation
from minrisk.tuning.fold_data import FoldData
from minrisk.tuning.local_search import run_local_search
from minrisk.tuning.trials import FoldTrainer

# A search is due for promotion after one path on a stage, or after this many if paths resume at the optimum.
SHORT_PATHS_PER_STAGE = 3
# A promotion advances by up to this many stages.
MAX_STAGE_STEP = 2
# A learner that benefits from bagging keeps the optima of this many paths, and any other keeps one.
MAX_KEPT_TRIALS = 4


@dataclass(frozen=True, eq=False)
class TrialResult:
    """A candidate of a family, its evaluation, and the models that were evaluated."""

    family: str
    learner: Learner  # with the hyperparameters for a fit to all the samples
    hyperparameters: Hyperparameters  # those that were tuned
    evaluation: Evaluation
    refit_seconds: float  # the estimated duration of that fit
    snapshots: Sequence[Callable[[], Estimator]] = ()  # of each fold's model
    stage_fraction: float = 1.0  # of the folds' training samples
    row_count: int = 0  # that the largest fold's model was trained on

    def resolve_snapshots(self) -> TrialResult:
        """Return a copy that holds the models, rather than the state of their training."""
        return replace(self, snapshots=[partial(_get_model, load_model()) for load_model in self.snapshots])


class Promotion(NamedTuple):
    """A higher stage, and the estimated duration of a path on it."""

    stage: int
    seconds: float


@dataclass
class _PathDuration:
    training_seconds: float = 0.0
    validation_seconds: float = 0.0


class LearnerSearch:
    """Runs in short steps, each of which advances `batch_size` folds through `mapper`."""

    def __init__(
        self,
        family: str,
        learner: Learner,
        validator: CrossValidator,
        fold_data: FoldData,
        mapper: Mapper = map,
        batch_size: int = 1,
    ) -> None:
        self._space = learner.build_search_space(validator.target)
        fold_learner = learner.with_hyperparameters(self._space.fold_overrides)
        if learner.max_rows is not None:  # All the folds are in memory at once.
            fold_learner = replace(fold_learner, max_rows=max(learner.max_rows // len(validator.folds), 1))
        self._fold_learner = fold_learner
        self._max_trial_count = MAX_KEPT_TRIALS if learner.capabilities.benefits_from_bagging else 1
        self._family = family
        self._learner = learner
        self._validator = validator
        self._fold_data = fold_data
        self._mapper = mapper
        self._batch_size = batch_size
        self._trials_by_path: dict[tuple[int, GridPoint], TrialResult] = {}
        self._best_point: GridPoint | None = None
        self.trial_count = 0
        self.start_stage(0)

    @property
    def trials(self) -> list[TrialResult]:
        """The optima of the best paths, in order of increasing loss."""
        return list(self._trials_by_path.values())

    @property
    def path_count(self) -> int:
        """The number of complete paths on the current stage."""
        return len(self._path_durations)

    @property
    def pending_seconds(self) -> float:
        """The estimated time to complete the current candidate, or 0 until one of its folds is complete."""
        if not self._complete_fits:
            return 0.0
        fold_seconds = min(self._seconds_by_fold[fold] for fold in self._complete_fits)
        return fold_seconds * math.ceil((len(self._trainers) - len(self._complete_fits)) / self._batch_size)

    def list_promotions(self) -> list[Promotion]:
        """Return the promotions that add samples, largest first, if the search is due for one."""
        fractions = self._fold_data.stage_fractions
        stages = range(min(self._stage + MAX_STAGE_STEP, len(fractions) - 1), self._stage, -1)
        due_count = SHORT_PATHS_PER_STAGE if self._space.path_rule.resumes_at_optimum else 1
        if not stages or not (self.is_converged or self.path_count >= due_count):
            return []
        learner = self._fold_learner.with_hyperparameters(self.trials[0].hyperparameters)
        counts = np.multiply(fractions, len(self._validator.folds[0].train))
        counts *= [learner.compute_sampling_fraction(count) for count in counts]
        # The minimum excludes the time that the first path may have spent on compilation.
        duration = min(self._path_durations, key=lambda each: each.training_seconds)
        return [
            Promotion(stage, duration.validation_seconds + growth * duration.training_seconds)
            for stage in stages
            if not np.isclose(growth := counts[stage] / counts[self._stage], 1)
        ]

    def start_stage(self, stage: int) -> None:
        """Continue on the samples of `stage`, from the best point so far."""
        self._stage = stage
        self._trainers: list[FoldTrainer] = []
        self._complete_fits: dict[int, LearnerFit] = {}
        self._seconds_by_fold: defaultdict[int, float] = defaultdict(float)  # of the current candidate
        self._path_durations: list[_PathDuration] = []
        self._path_duration = _PathDuration()
        self._points = run_local_search(self._space, self._best_point)
        self._point = next(self._points)
        self.is_converged = False

    def run_step(self, context: FitContext) -> None:
        """Advance the current candidate, and evaluate it once every fold has completed it.

        Raise `TimeoutError` if the deadline passes, since the fits are then not converged.
        """
        trainers = self._trainers = self._trainers or self._create_trainers()
        start_time = time.monotonic()
        candidate = self._space.get_hyperparameters(self._point)
        pending = [fold for fold in range(len(trainers)) if fold not in self._complete_fits]
        batch = pending[: self._batch_size]
        fits = self._mapper(lambda fold: self._advance_fold(trainers[fold], candidate, context), batch)
        self._complete_fits |= {fold: fit for fold, fit in zip(batch, fits, strict=True) if fit.is_complete}
        validation_start_time = time.monotonic()
        self._path_duration.training_seconds += validation_start_time - start_time
        for fold in batch:
            self._seconds_by_fold[fold] += validation_start_time - start_time
        if len(self._complete_fits) == len(trainers):
            loss = self._evaluate_candidate(candidate)
            self._path_duration.validation_seconds += time.monotonic() - validation_start_time
            self._select_next_point(loss)

    def _create_trainers(self) -> list[FoldTrainer]:
        target = self._validator.target
        learner = self._fold_learner
        return [
            FoldTrainer(learner, attach_sample_cost(data, learner, target, train), target, train)
            for train, data in self._fold_data.load_stage(self._stage)
        ]

    def _advance_fold(
        self, trainer: FoldTrainer, candidate: Hyperparameters, context: FitContext
    ) -> LearnerFit:
        if not context.is_expired:
            fit = trainer.advance_fit(candidate, context)
            if not context.is_expired:
                return fit
        raise TimeoutError(f"A fit of {self._family} passed its deadline.")

    def _select_next_point(self, loss: float) -> None:
        previous = self._point
        self._complete_fits = {}
        self._seconds_by_fold.clear()
        self.trial_count += 1
        try:
            self._point = self._points.send(loss)
        except StopIteration:
            self.is_converged = True
            self._trainers = []
        if self.is_converged or self._point[:-1] != previous[:-1]:
            self._path_durations.append(self._path_duration)
            self._path_duration = _PathDuration()

    def _evaluate_candidate(self, candidate: Hyperparameters) -> float:
        """Return the loss of the complete fits, and keep them if they are the best of their path."""
        validator = self._validator
        fits = [self._complete_fits[fold] for fold in range(len(self._trainers))]
        weights = validator.target.sample_weight[validator.sample_indices]
        learner = self._learner.calibrate_fits(fits, validator.ranks, weights)
        pairs = zip(fits, self._trainers, strict=True)
        predictions = np.concatenate(list(self._mapper(lambda pair: self._predict_fold(*pair), pairs)))
        if learner.capabilities.has_probabilities:
            evaluation = validator.evaluate_probabilities(predictions)
        else:
            evaluation = validator.evaluate_actions(predictions)

        path = (self._stage, self._point[:-1])
        trials = self._trials_by_path
        losses = [trial.evaluation.loss for trial in ([trials[path]] if path in trials else trials.values())]
        has_capacity = path not in trials and len(trials) < self._max_trial_count
        if has_capacity or evaluation.loss < max(losses):
            trials[path] = self._build_trial(learner.with_hyperparameters(candidate), fits, evaluation)
            ranking = sorted(trials, key=lambda each: trials[each].evaluation.loss)
            self._trials_by_path = {each: trials[each] for each in ranking[: self._max_trial_count]}
            if ranking[0] == path:
                self._best_point = self._point
        return evaluation.loss

    def _predict_fold(self, fit: LearnerFit, trainer: FoldTrainer) -> Array:
        X = trainer.data.X_validation
        assert X is not None
        if self._learner.capabilities.has_probabilities:
            return fit.map_scores(X, compute_posterior)
        return fit.predict_actions(X, self._validator.target.cost_table)

    def _build_trial(
        self, learner: Learner, fits: Sequence[LearnerFit], evaluation: Evaluation
    ) -> TrialResult:
        candidate = self._space.get_hyperparameters(self._point)
        weights = self._validator.target.sample_weight
        train = self._fold_data.load_stage(self._stage)[0].train
        fold_learner = self._fold_learner.with_hyperparameters(candidate)
        sampling_ratio = fold_learner.compute_sampling_fraction(len(train))
        sampling_ratio /= learner.compute_sampling_fraction(len(weights))
        weight_fraction = sampling_ratio * float(weights[train].sum() / weights.sum())
        resolved = learner.rescale_hyperparameters(fits[0].resolved_hyperparameters, weight_fraction)
        # The minimum excludes the time that the first fold may have spent on compilation.
        refit_seconds = min(fit.refit_seconds for fit in fits) * len(weights) / (sampling_ratio * len(train))
        row_count = max(len(fold.train) for fold in self._fold_data.load_stage(self._stage))
        return TrialResult(
            self._family,
            learner.with_hyperparameters(resolved),
            candidate | resolved,
            evaluation,
            refit_seconds,
            [fit.take_snapshot() for fit in fits],
            self._fold_data.stage_fractions[self._stage],
            round(row_count * fold_learner.compute_sampling_fraction(row_count)),
        )


def attach_sample_cost(
    data: Dataset, learner: Learner, target: Target, indices: IndexArray | slice
) -> Dataset:
    """Return `data`, which holds the samples `indices`, with their costs if the learner trains on those."""
    if target.row_costs is None or learner.capabilities.has_probabilities:
        return data
    return replace(data, fit_params={"sample_cost": target.row_costs[indices]})


def _get_model(model: Estimator) -> Estimator:
    return model
