"""The two steps of fitting a convex model: prepare the training data, then solve the problem."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from minrisk.estimators.base import get_level_attributes, replace_fitted_attributes
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.formulations.base import FormulationResult
from minrisk.estimators.profiling import store_matrix_profiles
from minrisk.estimators.training import FeatureSettings, TrainingData
from minrisk.kernels.features import KernelFeatures
from minrisk.kernels.gram import GramDesignMatrix
from minrisk.kernels.low_rank import (
    list_growing_ranks,
    select_rank,
    supports_exact_kernel,
    warn_if_inaccurate,
)
from minrisk.kernels.settings import DEFAULT_CACHE_MEMORY, DEFAULT_MATRIX_MEMORY
from minrisk.linalg.features import Features, LinearFeatures
from minrisk.linalg.scaling import fit_scaling
from minrisk.linalg.validation import is_dask_collection, validate_finite_in_threads
from minrisk.runtime.arrays import FittedAttributes, Matrix, MatrixLike, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.messages import warn_user
from minrisk.runtime.progress import open_progress_bar
from minrisk.runtime.threads import Mapper, serial_blas, thread_map
from minrisk.solvers.blocks import Blocks
from minrisk.solvers.problem import Result, Solution, SolverStatus
from minrisk.solvers.settings import SolverSettings
from minrisk.targets.target import Target, attach_row_costs
from minrisk.targets.training_sketch import sketch_matrix

CONVERGENCE_ADVICE = {
    "max_iter": "Raise max_iter, or raise tol or alpha.",
    "stalled": "Rounding error stopped the progress. Raise tol or alpha, or pass standardize=True.",
    "time_limit": "Allow more time.",
    "separable": "The classes are separable, so the likelihood has no maximum. Use alpha > 0.",
}
# The fits that select a rank need no smaller tolerance than this.
RANK_TRIAL_TOL = 1e-4


class _PreparedData(NamedTuple):
    training: TrainingData
    matrix: Matrix | None = None  # X, unless it is a Dask collection
    warm_start: Solution[object] | None = None


def fit_estimator(
    estimator: ConvexClassifier,
    X: MatrixLike,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    sample_cost: MatrixLike | None = None,
    y_upper: VectorLike | None = None,
    context: FitContext | None = None,
) -> None:
    """Fit `estimator` in place, and warn unless the solver converges."""
    with serial_blas:  # Entered once for all the steps.
        training, matrix, warm_start = _read_and_prepare(
            estimator, X, y, sample_weight, sample_cost, y_upper, context, is_single_fit=True
        )
        outcome = _solve_and_store(estimator, training, context, warm_start)
        if estimator.result_.features == "approximate" and isinstance(training.features, KernelFeatures):
            estimator.result_ = _add_exact_gap(estimator, training.features, outcome.solution)
        if matrix is not None:
            weights = None if sample_weight is None else training.target.sample_weight
            estimator.training_sketch_ = sketch_matrix(matrix, training.target.ranks, weights)
            store_matrix_profiles(estimator, matrix, training.target.sample_weight)
    result = outcome.solution.result
    if result.status != "optimal":
        summary = (
            f"{type(estimator).__name__} stopped with status '{result.status}' and a gap of {result.gap:.1e}."
        )
        warn_user(
            f"{summary} {CONVERGENCE_ADVICE[result.status]}{outcome.convergence_detail}", ConvergenceWarning
        )
    for warning in outcome.warnings:
        warn_user(warning)


def prepare_training_data(
    estimator: ConvexClassifier,
    X: MatrixLike,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    sample_cost: MatrixLike | None = None,
    y_upper: VectorLike | None = None,
) -> TrainingData:
    """Validate the parameters and the data, and build the features."""
    training = _read_and_prepare(
        estimator, X, y, sample_weight, sample_cost, y_upper, None, is_single_fit=False
    ).training
    if isinstance(design := training.blocks.design, GramDesignMatrix):
        design.gram.is_shared = True
    return training


def _read_and_prepare(
    estimator: ConvexClassifier,
    X: MatrixLike,
    y: VectorLike,
    sample_weight: VectorLike | None,
    sample_cost: MatrixLike | None,
    y_upper: VectorLike | None,
    context: FitContext | None,
    *,
    is_single_fit: bool,
) -> _PreparedData:
    """Features that several fits share get the larger default for a kernel's row cache, or a fixed rank."""
    estimator.validate_parameters()
    seed = make_fit_context(estimator).seed
    settings = FeatureSettings(
        estimator.kernel_settings,
        estimator.standardize,
        not estimator.penalize_intercept,
        seed,
        estimator.n_jobs,
    )
    if is_dask_collection(X):
        if sample_cost is not None:
            raise ValueError("sample_cost needs X in memory or memory-mapped. With Dask, use cost=.")
        return _PreparedData(_prepare_dask_data(estimator, settings, X, y, sample_weight, y_upper))
    matrix, names = estimator.read_features(X)
    target = estimator.formulation.read_target(y, sample_weight, y_upper)
    if matrix.shape[0] != len(target.ranks):
        raise ValueError(f"X has {matrix.shape[0]} rows, but y has {len(target.ranks)} labels.")
    target = attach_row_costs(target, X, sample_cost)
    row_count, feature_count = matrix.shape
    is_linear = estimator.kernel == "linear"
    kernel = settings.kernel
    ranks: list[int] = []  # of an approximation that the user did not request
    if not is_linear and estimator.formulation.supports_row_cache(target):
        has_small_cache = is_single_fit and not estimator.formulation.factorizes_gram_matrix(target)
        default_memory = DEFAULT_CACHE_MEMORY if has_small_cache else DEFAULT_MATRIX_MEMORY
        kernel = kernel._replace(cache_memory=estimator.kernel_memory or default_memory)
    elif not is_linear and _is_rank_automatic(estimator, row_count):
        default_rank = select_rank(row_count, None, kernel.kernel_memory)
        assert default_rank is not None
        ranks = list_growing_ranks(row_count, kernel.kernel_memory) if is_single_fit else [default_rank]
        kernel = kernel._replace(rank=ranks[0])
    with thread_map(estimator.n_jobs) as mapper:
        validate_finite_in_threads(matrix, names, mapper)
        features = _build_features(matrix, target, settings._replace(kernel=kernel), mapper)

    def make_training_data(target: Target) -> TrainingData:
        blocks = Blocks.split(features.design, target.codes, target.weights)
        return TrainingData(target, features, blocks, feature_count, names, is_linear, sample_cost)

    def fit_trial(target: Target) -> tuple[ConvexClassifier, Solution[object]]:
        model = copy(estimator)
        model.tol = max(estimator.effective_tol, RANK_TRIAL_TOL)
        return model, fit_prepared(model, make_training_data(target), context)

    warm_start = None
    if ranks:
        from minrisk.estimators.rank_selection import grow_rank

        assert isinstance(features, KernelFeatures)
        warm_start, has_converged = grow_rank(features, ranks, matrix, target, fit_trial, seed)
        if not has_converged:
            warn_if_inaccurate(row_count, features.design.n_columns, features.error)
    return _PreparedData(make_training_data(target), matrix, warm_start)


def fit_prepared(
    estimator: ConvexClassifier,
    training: TrainingData,
    context: FitContext | None = None,
    warm_start: Solution | None = None,
) -> Solution:
    """Fit `estimator` in place, without warnings.

    `context` defaults to `make_fit_context(estimator)`. `warm_start` is what this function returned for the
    same `training` under another alpha. The solution has the solver's status, which is never "approximate".
    """
    return _solve_and_store(estimator, training, context, warm_start).solution


def make_fit_context(estimator: ConvexClassifier) -> FitContext:
    """Return the context that the estimator's `n_jobs` and `random_state` state, with no deadline."""
    if estimator.random_state is None:
        return FitContext(n_jobs=estimator.n_jobs)
    seed = int(check_random_state(estimator.random_state).randint(2**31))
    return FitContext(n_jobs=estimator.n_jobs, seed=seed)


def _solve_and_store(
    estimator: ConvexClassifier,
    training: TrainingData,
    context: FitContext | None,
    warm_start: Solution | None,
) -> FormulationResult:
    context = context or make_fit_context(estimator)
    try:
        with thread_map(context.n_jobs) as mapper, open_progress_bar(bool(estimator.verbose)) as progress:
            if estimator.verbose:
                context = replace(context, progress=progress)
            if mapper is not training.blocks.mapper:
                training = replace(training, blocks=replace(training.blocks, mapper=mapper))
            settings = SolverSettings(
                estimator.solver, float(estimator.effective_tol), int(estimator.max_iter), context
            )
            outcome = estimator.formulation.solve(training, settings, warm_start)
    finally:
        training.blocks.release()
    result = outcome.solution.result
    if outcome.attributes.get("rank_"):
        result = replace(result, features="approximate")
        if result.status == SolverStatus.OPTIMAL and _is_rank_automatic(estimator, training.blocks.n_rows):
            result = replace(result, status=SolverStatus.APPROXIMATE)
    attributes: FittedAttributes = {"n_features_in_": training.feature_count}
    if training.feature_names is not None:
        attributes["feature_names_in_"] = training.feature_names
    if training.sample_cost is not None:
        attributes["uses_sample_cost_"] = True
    attributes |= get_level_attributes(training.target) | outcome.attributes
    replace_fitted_attributes(estimator, attributes | {"result_": result, "n_iter_": result.n_iter})
    return outcome


def _is_rank_automatic(estimator: ConvexClassifier, row_count: int) -> bool:
    """Return whether `rank` is None although the Gram matrix exceeds `kernel_memory`."""
    kernel_memory = estimator.kernel_settings.kernel_memory
    return estimator.rank is None and not supports_exact_kernel(row_count, None, kernel_memory)


def _add_exact_gap(
    estimator: ConvexClassifier, features: KernelFeatures, solution: Solution[object]
) -> Result:
    """Return `result_` with its gap on the exact kernel, which may prove that the fit is optimal there."""
    from minrisk.solvers.exact_gap import compute_exact_gap

    exact_gap = compute_exact_gap(solution, features, is_rank_requested=estimator.rank is not None)
    is_optimal = exact_gap is not None and exact_gap <= estimator.effective_tol
    status = SolverStatus.OPTIMAL if is_optimal else estimator.result_.status
    return replace(estimator.result_, status=status, exact_gap=exact_gap)


def _prepare_dask_data(
    estimator: ConvexClassifier,
    settings: FeatureSettings,
    X: object,
    y: VectorLike,
    sample_weight: VectorLike | None,
    y_upper: VectorLike | None,
) -> TrainingData:
    from minrisk.distributed.partitions import Partitions
    from minrisk.distributed.preparation import PartitionedData

    if estimator.solver not in ("auto", "newton"):
        raise ValueError(f'With Dask, solver must be "auto" or "newton", not {estimator.solver!r}.')
    partitions = Partitions(X, y, sample_weight, y_upper)
    kernel = settings.kernel
    is_linear = kernel.kernel == "linear"
    if not is_linear and supports_exact_kernel(partitions.row_count, kernel.rank, kernel.kernel_memory):
        rows = partitions.fetch()  # One process fits an exact kernel.
        training = prepare_training_data(estimator, rows.X, rows.y, rows.sample_weight, y_upper=rows.y_upper)
        return replace(training, feature_names=partitions.feature_names)
    formulation = estimator.formulation
    data = PartitionedData(
        partitions,
        formulation.read_target,
        has_order=estimator.order is not None,
        weight_type=formulation.labels.weight_type,
    )
    if is_linear:
        features, blocks = data.build_linear_features(settings.standardize, free_shift=settings.free_shift)
    else:
        context = FitContext(n_jobs=settings.n_jobs, seed=settings.seed)
        features, blocks = data.build_kernel_features(kernel, settings.standardize, context)
    return TrainingData(
        data.target, features, blocks, data.feature_count, partitions.feature_names, is_linear
    )


def _build_features(X: Matrix, target: Target, settings: FeatureSettings, mapper: Mapper) -> Features:
    weights = target.sample_weight
    if settings.kernel.kernel == "linear":
        scaling = fit_scaling(X, weights, settings.standardize, free_shift=settings.free_shift, mapper=mapper)
        return LinearFeatures(scaling, scaling.apply(X))
    return KernelFeatures(X, weights, settings.kernel, settings.standardize, settings.seed, settings.n_jobs)
