"""The learner of the linear and kernel models, with warm starts along the regularization path."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from minrisk import bases
from minrisk.decision.bayes import maximize_score
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.fitting import fit_prepared, make_fit_context, prepare_training_data
from minrisk.estimators.training import TrainingData
from minrisk.kernels.features import KernelFeatures
from minrisk.learners.base import Capabilities, Dataset, Learner, LearnerFit
from minrisk.learners.sampling import subsample_strata
from minrisk.learners.search_space import Axis, PathRule, Relative, SearchSpace
from minrisk.predictors.base import ScoreFunction, map_scores
from minrisk.predictors.evaluation import evaluate_predictor
from minrisk.runtime.arrays import Array, CostLike, FloatArray, IndexArray, Matrix, MatrixLike, Priors
from minrisk.runtime.context import FitContext
from minrisk.solvers.problem import Solution
from minrisk.targets.cost_table import CostTable
from minrisk.targets.labels import read_labels
from minrisk.targets.target import Target

ALPHA_AXIS = Axis("alpha", [Relative(10 ** (half / 2)) for half in range(12, -11, -1)], range(7, 15), 2)
GAMMA_AXIS = Axis("gamma", [Relative(4.0**power) for power in range(-5, 5)], range(4, 7))
CUT_COUNTS = (2, 3, 4, 6, 8, 11, 16, 24, 32)
# A search may multiply a kernel's rank by these, if it has this many samples for each unit of the rank.
RANK_FACTORS = (2, 4)
MIN_SAMPLES_PER_RANK = 3
LINEAR_START_ALPHA = Relative(1.0)
KERNEL_START_ALPHA = Relative(0.1)
LIKELIHOOD_SEARCH_TOL = 1e-4
HINGE_SEARCH_TOL = 1e-3
# The approximate duration of a solve without a warm start, relative to one with it.
COLD_START_FACTOR = 3
# `prepare_training_data` does not depend on these, so one standardization and Gram matrix serve all values.
SOLVE_PARAMETERS = frozenset({"alpha", "constraints", "cuts", "max_iter", "rescale", "solver", "tol"})


class ConvexLearner(Learner[ConvexClassifier, "ConvexFit"]):
    """Searches alpha, gamma and the number of cuts. Alpha and gamma may be `Relative`.

    With `max_rows`, it also searches the kernel's rank, which lowers that limit in proportion.
    """

    @property
    def capabilities(self) -> Capabilities:
        formulation = self.estimator.formulation
        return Capabilities(
            has_probabilities=formulation.is_probabilistic,
            supports_actions=formulation.supports_actions,
            supports_out_of_core=True,
            warm_start_parameters=SOLVE_PARAMETERS,
        )

    def build_search_space(self, target: Target) -> SearchSpace:
        estimator = self.estimator
        has_gamma = isinstance(estimator.kernel, str) and estimator.kernel not in ("linear", "precomputed")
        axes = [_build_cuts_axis(target)] if isinstance(vars(estimator).get("cuts"), int) else []
        if has_gamma:
            axes.append(GAMMA_AXIS)
        if self.max_rows is not None and (rank := estimator.rank):
            max_rank = len(target.ranks) / MIN_SAMPLES_PER_RANK
            if higher_ranks := [factor * rank for factor in RANK_FACTORS if factor * rank <= max_rank]:
                axes.append(Axis("rank", [rank, *higher_ranks], range(1)))
        rule = PathRule(
            start_index=ALPHA_AXIS.values.index(KERNEL_START_ALPHA if has_gamma else LINEAR_START_ALPHA),
            max_stalled_steps=1
            if estimator.is_probabilistic
            else 2,  # A cost is noisier than a proper score.
            resumes_at_optimum=True,
        )
        search_tol = LIKELIHOOD_SEARCH_TOL if estimator.is_probabilistic else HINGE_SEARCH_TOL
        return SearchSpace(tuple(axes), ALPHA_AXIS, rule, {"tol": max(estimator.effective_tol, search_tol)})

    def advance_fit(self, data: Dataset, context: FitContext, warm_start: ConvexFit | None) -> ConvexFit:
        fit = warm_start
        if fit is None or fit.row_limit != self._row_limit:
            fit = ConvexFit(self._subsample_dataset(data, context.seed), self._row_limit)
        fit.solve(self, context)
        return fit

    def build_classifier(self, fit: ConvexFit, cost: CostLike, priors: Priors | None) -> CostClassifier:
        """A hinge model has been trained with its own cost and priors, and is returned as it is."""
        estimator = fit.estimator
        return estimator.with_cost(cost).with_priors(priors) if estimator.is_probabilistic else estimator

    def make_context(self) -> FitContext:
        return make_fit_context(self.estimator)

    def compute_sampling_fraction(self, row_count: float) -> float:
        return min(self._row_limit / row_count, 1.0)

    def rescale_hyperparameters(
        self, values: Mapping[str, float], sample_fraction: float
    ) -> dict[str, float]:
        # The loss is a mean, so the same penalty per sample is inversely proportional to their number.
        return {name: value * sample_fraction if name == "alpha" else value for name, value in values.items()}

    @property
    def _row_limit(self) -> float:
        """`max_rows`, scaled so that the features have as many entries at any rank."""
        if self.max_rows is None:
            return math.inf
        rank = self.hyperparameters.get("rank")
        base_rank = self.estimator.rank
        return self.max_rows * base_rank / rank if base_rank and isinstance(rank, int) else self.max_rows

    def _subsample_dataset(self, data: Dataset, seed: int) -> Dataset:
        if self.max_rows is None or len(labels := np.asarray(data.y)) <= self._row_limit:
            return data
        fraction = self.compute_sampling_fraction(len(labels))
        generator = np.random.default_rng(seed)
        return data.select_rows(subsample_strata(read_labels(labels).index, fraction, generator))


class PiecewiseBasisLearner(ConvexLearner):
    """Also searches the number of cuts in the `basis` of a `BasisClassifier`."""

    def build_search_space(self, target: Target) -> SearchSpace:
        space = super().build_search_space(target)
        piecewise_bases = [bases.piecewise(count) for count in _list_cut_counts(target)]
        axis = replace(_build_cuts_axis(target), name="basis", values=piecewise_bases)
        return replace(space, outer_axes=(*space.outer_axes, axis))


class ConvexFit(LearnerFit[ConvexClassifier]):
    """The prepared training data and the latest solution."""

    training: TrainingData
    solution: Solution

    def __init__(self, data: Dataset, row_limit: float) -> None:
        self.data = data
        self.row_limit = row_limit  # to which `data` was subsampled
        self._learner: ConvexLearner | None = None  # of `training` and `solution`
        self._default_values: dict[str, float] = {}  # of alpha="auto" and gamma="scale"
        self._resolved: dict[str, float] = {}
        self._preparation_seconds = 0.0
        self._validation: _ValidationCache | None = None

    @property
    def estimator(self) -> ConvexClassifier:
        return self._estimator

    @property
    def resolved_hyperparameters(self) -> Mapping[str, float]:
        return self._resolved

    def solve(self, learner: ConvexLearner, context: FitContext) -> None:
        """Fit `learner`, reusing the training data and the solution of the previous call if they apply."""
        previous = self._learner
        self._learner = None  # If this call raises, the next one reuses nothing.
        self._resolved = {}
        is_on_path = previous is not None and learner.differs_only_in(previous, {"alpha"})
        if not is_on_path:
            self._start_path(learner, previous, context)
        self._resolve_relative_values(learner, context)

        start_time = time.monotonic()
        estimator = learner.build_estimator(n_jobs=context.n_jobs, **self._resolved)
        estimator.validate_parameters()
        self.solution = fit_prepared(estimator, self.training, context, self.solution if is_on_path else None)
        self.status = self.solution.result.status
        self.refit_seconds = self._preparation_seconds + COLD_START_FACTOR * (time.monotonic() - start_time)
        self._estimator = estimator
        self._learner = learner

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        if X is not self.data.X_validation:
            return super().map_scores(X, function)
        if self._validation is None:
            self._validation = _ValidationCache(*self._estimator.validate_features(X), self.training)
        return self._validation.map_scores(self._estimator, function)

    def predict_actions(self, X: MatrixLike, costs: CostTable) -> IndexArray:
        estimator = self._estimator
        policy = estimator.policy
        is_overridden = type(estimator).predict is not CostClassifier.predict  # by a user's subclass
        if is_overridden or policy.costs.columns:
            return super().predict_actions(X, costs)
        actions = self.map_scores(X, policy.select_actions if estimator.is_probabilistic else maximize_score)
        if np.array_equal(policy.costs.actions, costs.actions):
            return actions
        return costs.encode_actions(policy.costs.actions)[actions]

    def _start_path(
        self, learner: ConvexLearner, previous: ConvexLearner | None, context: FitContext
    ) -> None:
        """Discard the defaults and the training data of `previous` that do not apply to `learner`."""
        self._default_values.pop("alpha", None)
        if previous is None or not learner.differs_only_in(previous, SOLVE_PARAMETERS | {"gamma"}):
            self._default_values.pop("gamma", None)
        if previous is None or not learner.differs_only_in(previous, SOLVE_PARAMETERS):
            self._prepare_training_data(learner, context)

    def _prepare_training_data(self, learner: ConvexLearner, context: FitContext) -> None:
        gamma = learner.hyperparameters.get("gamma")
        if not isinstance(gamma, Relative):
            self._build_features(learner, context)
            return
        if "gamma" not in self._default_values:
            self._build_features(learner, context, gamma="scale")
            self._run_pilot_fit(learner, context, gamma="scale")
            if gamma.factor == 1:
                return
        self._build_features(learner, context, gamma=gamma.factor * self._default_values["gamma"])

    def _build_features(self, learner: ConvexLearner, context: FitContext, **overrides: object) -> None:
        # The previous Gram matrix is released before the next is allocated.
        self._validation = None
        vars(self).pop("training", None)
        vars(self).pop("solution", None)
        start_time = time.monotonic()
        data = self.data
        estimator = learner.build_estimator(alpha="auto", n_jobs=context.n_jobs, **overrides)
        self.training = prepare_training_data(
            estimator, data.X, data.y, data.sample_weight, **data.fit_params
        )
        self._preparation_seconds = time.monotonic() - start_time

    def _resolve_relative_values(self, learner: ConvexLearner, context: FitContext) -> None:
        for name in ("gamma", "alpha"):
            if isinstance(value := learner.hyperparameters.get(name), Relative):
                if name not in self._default_values:
                    self._run_pilot_fit(learner, context, **self._resolved)
                self._resolved[name] = value.factor * self._default_values[name]

    def _run_pilot_fit(self, learner: ConvexLearner, context: FitContext, **overrides: object) -> None:
        """Record the default alpha, and the default gamma if it is in use, from a single iteration."""
        estimator = learner.build_estimator(alpha="auto", max_iter=1, verbose=0, **overrides)
        estimator.validate_parameters()
        fit_prepared(estimator, self.training, context)
        self._default_values["alpha"] = float(estimator.alpha_)
        if estimator.gamma == "scale" and "gamma_" in vars(estimator):
            self._default_values["gamma"] = float(estimator.gamma_)


class _ValidationCache:
    """The validated features of the validation samples, and their kernel values with the training samples."""

    def __init__(self, X: Matrix, feature_names: Array | None, training: TrainingData) -> None:
        self._X = X
        self._feature_names = feature_names
        self._training = training
        self._is_reused = False
        self._kernel_values: FloatArray | None = None

    def map_scores(self, estimator: ConvexClassifier, function: ScoreFunction) -> Array:
        # A single fit is cheaper to evaluate through its support vectors alone.
        if self._is_reused and self._kernel_values is None:
            self._kernel_values = self._compute_kernel_values(estimator)
        self._is_reused = True
        predictor = estimator.predictor
        if self._kernel_values is None:
            return evaluate_predictor(predictor, self._X, self._feature_names, function, estimator.n_jobs)
        coefficients = np.zeros((len(estimator.dual_coef_), self._training.blocks.n_rows))
        coefficients[:, estimator.support_] = estimator.dual_coef_
        return map_scores(predictor.output, self._kernel_values @ coefficients.T, function)

    def _compute_kernel_values(self, estimator: ConvexClassifier) -> FloatArray | None:
        """Return them if they take at most half the Gram matrix's memory, and the solution is not sparse."""
        features = self._training.features
        blocks = self._training.blocks
        if not isinstance(features, KernelFeatures) or blocks.design.explicit:
            return None
        if not 2 * self._X.shape[0] <= blocks.n_rows < 4 * len(estimator.support_):
            return None
        return features.compute_cross_kernel(self._X)


def _list_cut_counts(target: Target) -> list[int]:
    return sorted({min(count, len(target.levels)) for count in CUT_COUNTS})


def _build_cuts_axis(target: Target) -> Axis:
    counts = _list_cut_counts(target)
    return Axis("cuts", counts, range(min(3, len(counts))))
