"""The jobs of a grid search. Each fits, on one fold, the candidates that share their prepared data."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from minrisk.estimators.convex import ConvexClassifier
from minrisk.learners.base import Dataset, Learner, LearnerFit
from minrisk.learners.convex import ConvexFit, ConvexLearner
from minrisk.learners.generic import GenericLearner
from minrisk.learners.search_space import Hyperparameters
from minrisk.runtime.arrays import Array, IndexArray, MatrixLike
from minrisk.runtime.threads import serial_blas
from minrisk.targets.evaluation import align_sample_cost
from minrisk.targets.labels import read_labels
from minrisk.targets.target import Target
from minrisk.targets.weights import compute_row_weights, validate_sample_weight
from minrisk.tuning.folds import Fold
from minrisk.tuning.gacv import compute_gacv
from minrisk.tuning.routing import Metadata, RoutedMetadata, get_final_step, get_transformers, select_samples
from minrisk.tuning.trials import FoldTrainer, group_candidates, order_along_paths

# The approximate number of samples from which the defaults of alpha and gamma are estimated.
PILOT_SAMPLE_COUNT = 300

type Scores = dict[str, float]  # by the name of the metric
type Scorer = Callable[..., float | Scores]


class FoldResult(NamedTuple):
    """The result of one candidate on one fold."""

    scores: dict[str, Scores]  # under "test", and optionally "train"
    fit_time: float = 0.0
    score_time: float = 0.0
    status: str = "optimal"
    error: str = ""


def make_learner(model: BaseEstimator) -> Learner:
    """Return the learner of a user's classifier."""
    return ConvexLearner(model) if isinstance(model, ConvexClassifier) else GenericLearner(model)


@dataclass(frozen=True, eq=False)
class GridEvaluator:
    """Everything that a job needs, in a form that can be sent to another process."""

    estimator: BaseEstimator  # a classifier, or a pipeline that ends in one
    X: MatrixLike
    target: Target
    metadata: RoutedMetadata
    scorer: Scorer | None  # None for minus the mean cost
    returns_train_score: bool
    records_errors: bool  # whether a failed fit gives a result rather than an exception
    config: Mapping[str, object]  # scikit-learn's, which is local to each thread

    def group_candidates(self, candidates: Sequence[Hyperparameters]) -> list[list[int]]:
        """Return the indices of the candidates of each job."""
        return group_candidates(candidates, self._get_warm_start_names())

    def evaluate_group(self, candidates: Sequence[Hyperparameters], fold: Fold | None) -> list[FoldResult]:
        """Return the result of each candidate of one group. Without a fold, the score is GACV."""
        # Other estimators, and the transformers of a pipeline, may benefit from BLAS's threads.
        blas_limit = serial_blas if isinstance(self.estimator, ConvexClassifier) else nullcontext()
        try:
            with config_context(**self.config), blas_limit:
                return self._evaluate_paths(candidates, fold)
        except Exception as error:
            if not self.records_errors:
                raise
            if len(candidates) == 1:
                return [FoldResult({}, error=f"{type(error).__name__}: {error}")]
            return [self.evaluate_group([candidate], fold)[0] for candidate in candidates]

    def resolve_relative_values(self, candidate: Hyperparameters) -> Mapping[str, float]:
        """Return the absolute values of the final step's `Relative` hyperparameters, from a small sample."""
        indices, weights = _draw_pilot_sample(self.target)
        learner, data = self._prepare_fold({}, indices, None)
        trainer = FoldTrainer(learner, replace(data, sample_weight=weights), self.target, indices)
        fit = trainer.fit_candidate({**candidate, "max_iter": 1, "verbose": 0}, learner.make_context())
        return fit.resolved_hyperparameters

    def _get_warm_start_names(self) -> set[str]:
        prefix, model = get_final_step(self.estimator)
        names = make_learner(model).capabilities.warm_start_parameters & vars(model).keys()
        return {prefix + name for name in names}

    def _evaluate_paths(self, candidates: Sequence[Hyperparameters], fold: Fold | None) -> list[FoldResult]:
        start_time = time.perf_counter()
        prefix = get_final_step(self.estimator)[0]
        varying_names = self._get_warm_start_names()
        shared = {name: value for name, value in candidates[0].items() if name not in varying_names}
        varying = [
            {name.removeprefix(prefix): value for name, value in candidate.items() if name in varying_names}
            for candidate in candidates
        ]
        train = np.arange(len(self.target.ranks)) if fold is None else fold.train
        learner, data = self._prepare_fold(shared, train, None if fold is None else fold.test)
        trainer = FoldTrainer(learner, data, self.target, train)
        context = learner.make_context()
        scorers = self._build_scorers(data, fold)

        results = {}
        for index in order_along_paths(varying):
            fit = trainer.fit_candidate(varying[index], context)
            fit_end_time = time.perf_counter()
            scores = {part: scorer(fit) for part, scorer in scorers.items()}
            end_time = time.perf_counter()
            results[index] = FoldResult(
                scores, fit_end_time - start_time, end_time - fit_end_time, fit.status
            )
            start_time = end_time
        return [results[index] for index in range(len(candidates))]

    def _prepare_fold(
        self, parameters: Hyperparameters, train: IndexArray, test: IndexArray | None
    ) -> tuple[Learner, Dataset]:
        """Fit any transformers, and return the final step's learner and input."""
        estimator = clone(self.estimator).set_params(**clone(dict(parameters), safe=False))
        is_pairwise = get_tags(estimator).input_tags.pairwise

        def select_features(indices: IndexArray) -> MatrixLike:
            rows = _safe_indexing(self.X, indices)
            return _safe_indexing(rows, train, axis=1) if is_pairwise else rows

        y = self._get_labels(train)
        X = select_features(train)
        X_test = None if test is None else select_features(test)
        if (transformers := get_transformers(estimator)) is not None:
            X = transformers.fit_transform(X, y, **self._select(self.metadata.transformers_fit, train))
            if test is not None:
                transform_params = self._select(self.metadata.transformers_transform, test)
                X_test = transformers.transform(X_test, **transform_params)
        fit_params = self._select(self.metadata.model_fit, train)
        sample_weight = fit_params.pop("sample_weight", None)
        return make_learner(get_final_step(estimator)[1]), Dataset(X, y, sample_weight, fit_params, X_test)

    def _build_scorers(self, data: Dataset, fold: Fold | None) -> dict[str, Callable[[LearnerFit], Scores]]:
        if fold is None:
            return {"test": _score_by_gacv}
        assert data.X_validation is not None
        build_scorer = self._build_cost_scorer if self.scorer is None else self._build_custom_scorer
        scorers = {"test": build_scorer(data.X_validation, fold.test)}
        if self.returns_train_score:
            scorers["train"] = build_scorer(data.X, fold.train)
        return scorers

    def _build_custom_scorer(self, X: MatrixLike, indices: IndexArray) -> Callable[[LearnerFit], Scores]:
        y = self._get_labels(indices)
        score_params = self._select(self.metadata.score, indices)

        def compute_scores(fit: LearnerFit) -> Scores:
            assert self.scorer is not None
            scores = self.scorer(fit.estimator, X, y, **score_params)
            return scores if isinstance(scores, dict) else {"score": scores}

        return compute_scores

    def _build_cost_scorer(self, X: MatrixLike, indices: IndexArray) -> Callable[[LearnerFit], Scores]:
        target = self.target
        true_ranks = target.ranks[indices]
        sample_weight = self._select(self.metadata.score, indices).get("sample_weight")
        weights = compute_row_weights(
            true_ranks, validate_sample_weight(sample_weight, len(indices)), target.priors
        )
        fit_params = self._select(self.metadata.model_fit, indices)
        table = target.cost_table
        row_costs = None
        if "sample_cost" in fit_params:
            row_costs = align_sample_cost(fit_params["sample_cost"], table, target.levels, len(indices))
        upper_ranks = None
        if "y_upper" in fit_params:
            upper_ranks = target.levels.encode(read_labels(fit_params["y_upper"], "y_upper"), "y_upper")

        def compute_scores(fit: LearnerFit) -> Scores:
            actions = fit.predict_actions(X, table)
            # The true level of an interval-censored label is taken to be the nearest one to the action's.
            ranks = (
                true_ranks
                if upper_ranks is None
                else table.action_ranks[actions].clip(true_ranks, upper_ranks)
            )
            costs = row_costs
            if costs is None and table.columns:
                costs = table.compute_row_costs(ranks, fit.estimator.read_cost_columns(X, table.columns))
            incurred = (
                table.constant[ranks, actions] if costs is None else costs[np.arange(len(ranks)), actions]
            )
            return {"score": -float(weights @ incurred)}

        return compute_scores

    def _get_labels(self, indices: IndexArray) -> Array:
        return self.target.levels.order[self.target.ranks[indices]]

    def _select(self, metadata: Metadata, indices: IndexArray) -> Metadata:
        return select_samples(metadata, indices, len(self.target.ranks))


def _score_by_gacv(fit: LearnerFit) -> Scores:
    assert isinstance(fit, ConvexFit)
    return {"score": -compute_gacv(fit.training, fit.solution, fit.estimator.alpha_)}


def _draw_pilot_sample(target: Target) -> tuple[IndexArray, Array]:
    """Return a systematic sample of each level, and integer weights that sum to its observation count."""
    stride = -(-len(target.ranks) // PILOT_SAMPLE_COUNT)
    has_weight = target.sample_weight > 0
    indices = []
    weights = []
    for rank in np.unique(target.ranks[has_weight]):
        members = np.flatnonzero((target.ranks == rank) & has_weight)
        indices.append(members[::stride])
        boundaries = np.linspace(0, target.frequency_weights[members].sum(), len(indices[-1]) + 1)
        weights.append(np.maximum(np.diff(np.rint(boundaries)), 1))
    return np.concatenate(indices), np.concatenate(weights)
