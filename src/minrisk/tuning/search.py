"""`PathSearchCV`."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import ClassVar, Self, cast

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedGroupKFold
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from minrisk.estimators.base import CostClassifier, replace_fitted_attributes
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.inspection import unwrap_estimator
from minrisk.estimators.msvm import MSVM
from minrisk.estimators.parameter_docs import document_estimator
from minrisk.learners.search_space import Hyperparameters
from minrisk.runtime.arrays import Array, FittedAttributes, Label, MatrixLike, RandomStateLike, VectorLike
from minrisk.runtime.context import ProgressCallback
from minrisk.runtime.portable_state import PortableEstimator
from minrisk.runtime.progress import open_progress_bar
from minrisk.targets.target import Target, read_target
from minrisk.targets.weights import align_training_priors
from minrisk.tuning.adaptive_grid import AdaptiveGrid
from minrisk.tuning.folds import DEFAULT_FOLD_COUNT, Fold, Splitter, make_custom_folds, make_stratified_folds
from minrisk.tuning.grid_evaluation import FoldResult, GridEvaluator, Scorer, make_learner
from minrisk.tuning.results import build_result_columns, warn_about_failed_fits
from minrisk.tuning.routing import (
    Metadata,
    RoutedMetadata,
    get_final_step,
    is_routing_enabled,
    route_by_name,
    route_by_request,
)

type Grid = Mapping[str, Iterable[object]]


def _if_model_has[Method](name: str) -> Callable[[Method], Method]:
    """Return a decorator that offers a method only where the classifier does."""

    def has_method(search: PathSearchCV) -> bool:
        return hasattr(get_final_step(vars(search).get("best_estimator_", search.estimator))[1], name)

    return available_if(has_method)


@document_estimator
class PathSearchCV(GridSearchCV, PortableEstimator):
    """`GridSearchCV` for minrisk's models, with warm starts along alpha and one Gram matrix for each fold.

    Parameters
    ----------
    estimator : estimator
        A minrisk classifier, or a pipeline that ends in one.
    param_grid : dict or list of dicts, default=None
        The candidates. By default the grid covers `alpha`, and `cuts` and `gamma` where they apply, and
        grows wherever the best candidate lies on its boundary.
    cv : int, splitter, iterable of splits or "gacv", default=5
        An integer gives shuffled, stratified folds that keep each group whole. "gacv" tunes `MSVM` by
        generalized approximate cross-validation, without folds.
    scoring : str, callable, list or dict, default=None
        By default, minus the mean cost under the `cost` and `priors` of `estimator`.
    n_jobs : int, default=None
        The number of threads over the folds. `joblib.parallel_config` can select another backend.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate to all the rows, or how to select it, as in `GridSearchCV`.
    verbose : int, default=0
        If positive, a progress bar is shown.
    pre_dispatch : int or str, default="2*n_jobs"
        The number of jobs that are dispatched in advance.
    error_score : "raise" or float, default="raise"
        The score of a fit that raises.
    return_train_score : bool, default=False
        Whether `cv_results_` includes the scores on the training rows.
    random_state : int or RandomState, default=None
        Seeds the folds of an integer `cv`. None uses the classifier's `random_state`, or else a fixed seed.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        The parameters, scores and times of every candidate, as in `GridSearchCV`.
    best_estimator_ : estimator
        The best candidate, fitted to all the rows, if `refit` is set.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its index in `cv_results_`.
    n_splits_ : int
        The number of folds that were used.
    refit_time_ : float
        The duration in seconds of the fit of `best_estimator_`.

    Examples
    --------
    >>> from minrisk import MORD, PathSearchCV
    >>> X = [[value] for value in range(30)]
    >>> y = [1] * 10 + [2] * 10 + [3] * 10
    >>> search = PathSearchCV(MORD(), {"alpha": [1000.0, 0.01]}).fit(X, y)
    >>> search.best_params_
    {'alpha': 0.01}
    """

    # The search routes these arguments, and consumes none of them.
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED, "groups": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Grid | Sequence[Grid] | None = None,
        cv: int | str | Splitter | None = DEFAULT_FOLD_COUNT,
        *,
        scoring: str | Scorer | Sequence[str] | Mapping[str, str | Scorer] | None = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, object]], int] = True,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = "raise",
        return_train_score: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.random_state = random_state

    @document_estimator
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
        **params: ArrayLike,
    ) -> Self:
        """Evaluate the candidates, then fit the best one to all the rows.

        With `enable_metadata_routing=True`, the metadata goes where it is requested, as in `GridSearchCV`.

        Parameters
        ----------
        $X
        $y
        sample_weight : array-like of shape (n_samples,), default=None
            The weights, for the scorer and for every step of `estimator` that accepts them.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value are held out together.
        **params : dict
            Other arguments of the classifier's `fit`, or `step__name` for a step of a pipeline.
            `sample_cost` and `y_upper` also enter the default score.

        Returns
        -------
        self
            The fitted search.
        """
        model = get_final_step(self.estimator)[1]
        self._validate_parameters(model)
        arguments = cast(Metadata, {"sample_weight": sample_weight, "groups": groups}) | params
        metadata = self._route_metadata(
            {name: value for name, value in arguments.items() if value is not None}
        )
        target = _read_target(model, y, metadata.model_fit)
        rows = indexable(X, target.ranks)[0]
        folds = self._make_folds(rows, target, metadata.split)
        evaluator = GridEvaluator(
            self.estimator,
            rows,
            target,
            _use_frequency_weights(metadata, target),
            None if self.scoring is None else self.scorer_,
            self.return_train_score,
            self.error_score != "raise",
            get_config(),
        )
        with open_progress_bar(bool(self.verbose)) as progress:
            candidates, columns = self._run_grid_search(evaluator, folds, progress)

        cv_results: dict[str, object] = {**columns, "params": candidates}
        metric = self._get_refit_metric(columns)
        attributes: FittedAttributes = {"cv_results_": cv_results, "n_splits_": len(folds)}
        attributes["multimetric_"] = metric != "score"
        best_index = self.refit(cv_results) if callable(self.refit) else None
        if best_index is None and metric:
            best_index = int(np.argmin(columns[f"rank_test_{metric}"]))
            attributes["best_score_"] = float(columns[f"mean_test_{metric}"][best_index])
        if best_index is not None:
            attributes |= {"best_index_": best_index, "best_params_": candidates[best_index]}
            if self.refit:
                attributes |= self._refit_candidate(candidates[best_index], X, y, metadata.estimator_fit)
        replace_fitted_attributes(self, attributes)
        return self

    @document_estimator
    def score(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None, **params: ArrayLike
    ) -> float:
        """Return the score of the best estimator under `scoring`: by default, minus its mean cost.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        **params : dict
            Other arguments of the scorer.

        Returns
        -------
        float
            The score, where higher is better.
        """
        check_is_fitted(self, "best_estimator_")
        metadata = params if sample_weight is None else params | {"sample_weight": sample_weight}
        if is_routing_enabled():
            metadata = process_routing(self, "score", **metadata).scorer.score
        scores = self.scorer_(self.best_estimator_, X, y, **metadata)
        return (
            scores[self._get_refit_metric(self.cv_results_) or "score"]
            if isinstance(scores, dict)
            else scores
        )

    @_if_model_has("predict_cost")
    @document_estimator
    def predict_cost(self, X: MatrixLike) -> Array:
        """Return the best estimator's expected cost of each action, if it is probabilistic.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_actions)
            The expected costs, following `actions_`.
        """
        model, features = self._unwrap_best_estimator(X)
        return model.predict_cost(features)

    @_if_model_has("allocate_actions")
    @document_estimator
    def allocate_actions(self, X: MatrixLike, max_count: Mapping[Label, int]) -> Array:
        """Return the best estimator's actions for one batch under hard limits, if it is probabilistic.

        Parameters
        ----------
        $X
        max_count : dict
            `{action: count}`. At most this many rows get the action.

        Returns
        -------
        ndarray of shape (n_samples,)
            The actions.
        """
        model, features = self._unwrap_best_estimator(X)
        return model.allocate_actions(features, max_count)

    @_if_model_has("predict_set")
    @document_estimator
    def predict_set(self, X: MatrixLike) -> Array:
        """Return the best estimator's prediction sets, if it has a `coverage`.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        model, features = self._unwrap_best_estimator(X)
        return model.predict_set(features)

    @_if_model_has("predict_interval")
    @document_estimator
    def predict_interval(self, X: MatrixLike) -> tuple[Array, Array]:
        """Return the ends of the best estimator's prediction sets, for ordered labels.

        Parameters
        ----------
        $X

        Returns
        -------
        lower : ndarray of shape (n_samples,)
            The lowest level in each set.
        upper : ndarray of shape (n_samples,)
            The highest level in each set.
        """
        model, features = self._unwrap_best_estimator(X)
        return model.predict_interval(features)

    @property
    def actions_(self) -> Array:
        """The possible predictions of the best estimator."""
        return self._unwrap_best_estimator(None)[0].actions_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of `GridSearchCV`, in which an integer `cv` also requests `groups`.

        Returns
        -------
        MetadataRouter
            The consumers of the metadata.
        """
        router = super().get_metadata_routing()
        if isinstance(self.cv, Integral | None):
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=StratifiedGroupKFold(), method_mapping=mapping)
        return router

    @property
    def scorer_(self) -> Scorer:
        """The scorer that `scoring` describes."""
        return check_scoring(self.estimator, self.scoring)

    def __sklearn_is_fitted__(self) -> bool:
        return "cv_results_" in vars(self)

    def _unwrap_best_estimator(self, X: MatrixLike | None) -> tuple[CostClassifier, MatrixLike | None]:
        check_is_fitted(self, "best_estimator_")
        return unwrap_estimator(self.best_estimator_, X)

    def _validate_parameters(self, model: BaseEstimator) -> None:
        name = type(model).__name__
        if not isinstance(model, CostClassifier):
            raise TypeError(f"PathSearchCV tunes minrisk's models. For {name}, use GridSearchCV.")
        if not (self.error_score == "raise" or isinstance(self.error_score, Real)):
            raise ValueError(f"error_score must be 'raise' or a number, not {self.error_score!r}.")
        if not isinstance(self.cv, str):
            return
        if self.cv != "gacv":
            raise ValueError(
                f"cv must be an integer, a splitter, a list of splits or 'gacv', not {self.cv!r}."
            )
        if not isinstance(model, MSVM):
            raise ValueError(f"cv='gacv' is for MSVM only. For {name}, use folds, as in cv=5.")
        if self.scoring is not None or self.return_train_score:
            raise ValueError("cv='gacv' defines the score, so it takes no scoring or return_train_score.")

    def _route_metadata(self, metadata: Metadata) -> RoutedMetadata:
        if is_routing_enabled():
            return route_by_request(self, self.estimator, metadata, uses_model_score=self.scoring is None)
        return route_by_name(self.estimator, metadata)

    def _make_folds(self, X: MatrixLike, target: Target, split_params: Metadata) -> Sequence[Fold | None]:
        if isinstance(self.cv, str):
            return [None]
        if isinstance(self.cv, int | Integral | None):
            fold_count = DEFAULT_FOLD_COUNT if self.cv is None else self.cv
            folds = make_stratified_folds(fold_count, target, split_params.get("groups"), self._draw_seed())
        else:
            folds = make_custom_folds(self.cv, X, target, split_params)
        if not folds:
            raise ValueError("No fold has both two classes in training and a row in validation.")
        return folds

    def _draw_seed(self) -> int:
        random_state = self.random_state
        if random_state is None:
            random_state = vars(get_final_step(self.estimator)[1]).get("random_state")
        if isinstance(random_state, Integral | None):
            return int(random_state or 0)
        return int(check_random_state(random_state).randint(2**31))

    def _run_grid_search(
        self, evaluator: GridEvaluator, folds: Sequence[Fold | None], progress: ProgressCallback
    ) -> tuple[list[Hyperparameters], dict[str, Array]]:
        """Return the candidates that were evaluated, and the columns of their results."""
        prefix, model = get_final_step(self.estimator)
        grid = None
        if self.param_grid is None:
            space = make_learner(model).build_search_space(evaluator.target)
            grid = AdaptiveGrid(space, evaluator.resolve_relative_values)
        batch: Sequence[Hyperparameters]
        batch = list(ParameterGrid(self.param_grid)) if grid is None else grid.list_initial_candidates()
        if not batch:
            raise ValueError("param_grid holds no candidate.")
        candidates: list[Hyperparameters] = []
        results: list[list[FoldResult]] = []
        while batch:
            if grid is not None:
                batch = [{prefix + name: value for name, value in each.items()} for each in batch]
            results += self._evaluate_batch(evaluator, batch, folds, len(candidates), progress)
            candidates += batch
            columns = build_result_columns(candidates, results, self.error_score)
            metric = self._get_refit_metric(columns)
            batch = grid.list_next_candidates(columns[f"mean_test_{metric}"]) if grid and metric else []
        warn_about_failed_fits(results)
        return candidates, columns

    def _evaluate_batch(
        self,
        evaluator: GridEvaluator,
        batch: Sequence[Hyperparameters],
        folds: Sequence[Fold | None],
        previous_count: int,
        progress: ProgressCallback,
    ) -> list[list[FoldResult]]:
        jobs = [(group, fold) for group in evaluator.group_candidates(batch) for fold in folds]
        parallel = Parallel(
            self.n_jobs, prefer="threads", pre_dispatch=self.pre_dispatch, return_as="generator"
        )
        outputs = parallel(
            delayed(evaluator.evaluate_group)([batch[index] for index in group], fold) for group, fold in jobs
        )
        results: list[list[FoldResult]] = [[] for _ in batch]
        completed_count = previous_count * len(folds)
        total_count = completed_count + len(batch) * len(folds)
        for (group, _), group_results in zip(jobs, outputs, strict=True):
            for index, result in zip(group, group_results, strict=True):
                results[index].append(result)
            completed_count += len(group)
            progress(completed_count / total_count, f"{completed_count} of {total_count} fits")
        return results

    def _get_refit_metric(self, columns: Mapping[str, object]) -> str | None:
        """Return the name of the score that selects the best candidate, if there is one."""
        if "mean_test_score" in columns:
            return "score"
        if self.refit and not callable(self.refit) and f"mean_test_{self.refit}" not in columns:
            raise ValueError(f"With several scores, refit must name one or be False, not {self.refit!r}.")
        return self.refit if isinstance(self.refit, str) else None

    def _refit_candidate(
        self, candidate: Hyperparameters, X: MatrixLike, y: VectorLike, fit_params: Metadata
    ) -> FittedAttributes:
        start_time = time.perf_counter()
        estimator = clone(self.estimator).set_params(**clone(dict(candidate), safe=False))
        estimator.fit(X, y, **fit_params)
        attributes = {"best_estimator_": estimator, "refit_time_": time.perf_counter() - start_time}
        if hasattr(estimator, "feature_names_in_"):
            attributes["feature_names_in_"] = estimator.feature_names_in_
        return attributes


def _read_target(model: CostClassifier, y: VectorLike, fit_params: Metadata) -> Target:
    sample_weight = fit_params.get("sample_weight")
    if not isinstance(model, ConvexClassifier):
        cost = model.effective_cost
        return read_target(
            y, sample_weight, order=model.order, positions=model.positions, cost=cost, priors=model.priors
        )
    if "y_upper" in fit_params:  # It may hold a level that y lacks.
        levels = model.formulation.read_target(y, sample_weight, fit_params["y_upper"]).levels
        model = clone(model).set_params(order=levels.order)
    target = model.formulation.read_target(y, sample_weight)
    if model.priors is None or target.priors is not None:
        return target
    # A probabilistic model is trained without its priors, but is scored under them.
    level_weights = np.bincount(target.ranks, target.sample_weight, len(target.levels))
    return replace(target, priors=align_training_priors(model.priors, target.levels, level_weights))


def _use_frequency_weights(metadata: RoutedMetadata, target: Target) -> RoutedMetadata:
    """Rescale the weights once, so that a fold whose weights happen to be integers is not read as repeats."""
    if "sample_weight" not in metadata.model_fit:
        return metadata
    return replace(metadata, model_fit=metadata.model_fit | {"sample_weight": target.frequency_weights})
