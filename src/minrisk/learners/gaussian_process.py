"""Gaussian process regression of the label, with a learned length scale for each column."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.linalg as sl

from minrisk.estimators.base import replace_fitted_attributes
from minrisk.learners.base import Capabilities, Dataset, LearnerFit
from minrisk.learners.feature_layout import FeatureLayout, extend_layout
from minrisk.learners.kernel_metric import KernelMetric, fit_kernel_metric
from minrisk.learners.probability_model import (
    ProbabilityLearner,
    ProbabilityModel,
    describe_training_data,
    read_dataset,
)
from minrisk.learners.regression import RegressionData
from minrisk.learners.score_link import fit_score_link
from minrisk.learners.search_space import Axis, PathRule, SearchSpace
from minrisk.linalg.validation import read_matrix
from minrisk.predictors.additive import AdditiveMap, SplineOutput
from minrisk.predictors.base import ScoreFunction, map_scores
from minrisk.predictors.gaussian_process import GaussianProcessPredictor, compute_kernel, predict_scores
from minrisk.predictors.outputs import SubsetLinkOutput
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix, MatrixLike, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.messages import validate_choice
from minrisk.runtime.threads import serial_blas
from minrisk.targets.target import Target

# One increment of a fit computes about this many kernel values.
ENTRIES_PER_INCREMENT = 2**21
# Added to the diagonal of the normal equations, relative to its mean, since centers may coincide.
RELATIVE_JITTER = 1e-11
NOISE_AXIS = Axis("noise", (40.0, 16.0, 6.0, 2.5, 1.0, 0.4, 0.16, 0.06, 0.02), range(4, 5))
SHARPNESS_AXIS = Axis("sharpness", (0.25, 0.5, 1.0, 2.0, 4.0, 8.0), range(2, 3))
# A search tries the lower neighbors first, and the other metric is the most promising one.
METRICS = ("full", "diagonal")
METRIC_AXIS = Axis("metric", METRICS, range(1, 2))
# The number of samples from which each higher rank is searched.
MIN_SAMPLES_BY_RANK = {512: 0, 1024: 1000, 2048: 10_000}


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianProcess(ProbabilityModel):
    """Regression with a Matern 3/2 kernel that is centered on up to `rank` of the training samples.

    With `ordered` it regresses the level's rank, and otherwise an indicator of each class. A "diagonal"
    `metric` has a length scale for each column, and a "full" one also mixes the columns. `sharpness` divides
    the learned length scales, and `noise` multiplies the learned noise variance. `link` maps the scores to
    log probabilities. If it is None, it is fitted to the training scores.
    """

    ordered: bool = False
    metric: str = "diagonal"
    rank: int = 512
    sharpness: float = 1.0
    noise: float = 1.0
    link: AdditiveMap | None = None
    layout: FeatureLayout | None = None

    if TYPE_CHECKING:
        embedding_: AdditiveMap = NotImplemented
        centers_: FloatArray = NotImplemented
        center_coef_: FloatArray = NotImplemented
        score_means_: FloatArray = NotImplemented
        link_: AdditiveMap = NotImplemented

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Learn the length scales, and then the coefficients."""
        learner = GaussianProcessLearner(self)
        fit = learner.fit(Dataset(X, y, sample_weight), learner.make_context())
        replace_fitted_attributes(self, dict(vars(fit.estimator)))
        return self

    @property
    def predictor(self) -> GaussianProcessPredictor:
        link = self.link_
        spline = replace(link, coef=link.coef[:, self.present_], intercept=link.intercept[self.present_])
        output = SubsetLinkOutput(SplineOutput(spline), self.subset_output)
        return GaussianProcessPredictor(
            self.embedding_, self.centers_, self.center_coef_, self.score_means_, output
        )


class GaussianProcessLearner(ProbabilityLearner[GaussianProcess, "GaussianProcessFit"]):
    """Learns each metric once, and accumulates the normal equations once for each path of `noise`."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(True, warm_start_parameters=frozenset({"noise"}))

    def build_search_space(self, target: Target) -> SearchSpace:
        ranks = [rank for rank, count in MIN_SAMPLES_BY_RANK.items() if len(target.ranks) >= count]
        rule = PathRule(start_index=NOISE_AXIS.start_index)
        return SearchSpace((METRIC_AXIS, SHARPNESS_AXIS, Axis("rank", ranks, range(1))), NOISE_AXIS, rule)

    def advance_fit(
        self, data: Dataset, context: FitContext, warm_start: GaussianProcessFit | None
    ) -> GaussianProcessFit:
        model = self.build_estimator(random_state=context.seed)
        with serial_blas:  # The steps alternate between NumPy's BLAS and SciPy's, whose pools would compete.
            fit = warm_start or GaussianProcessFit(model, data)
            fit.add_samples(model)
        return fit

    def calibrate_fits(
        self, fits: Sequence[GaussianProcessFit], ranks: IndexArray, weights: FloatArray
    ) -> Self:
        scores = np.concatenate([fit.compute_validation_scores() for fit in fits])
        link = fit_score_link(scores, ranks, weights, len(fits[0].target.levels))
        for fit in fits:
            fit.link = link
        return self.with_hyperparameters({"link": link})


class GaussianProcessFit(LearnerFit[GaussianProcess]):
    """The metric, and the normal equations of the samples that have been added so far."""

    def __init__(self, model: GaussianProcess, data: Dataset) -> None:
        X, self.target = read_dataset(model, data, requires_order=False)
        self._data = RegressionData.from_target(X, self.target, is_ordered=model.ordered)
        self._X_validation = data.X_validation
        self._attributes = describe_training_data(X, self.target) | {"score_means_": self._data.means}
        self._groups = data.groups
        self._rows = np.random.default_rng(model.random_state).permutation(np.flatnonzero(self._data.weights))
        self._metrics: dict[str, tuple[KernelMetric, float]] = {}  # each with the seconds that it took
        self._start_equations(model)

    def _start_equations(self, model: GaussianProcess) -> None:
        metric, self.refit_seconds = self._load_metric(model)
        learned = metric.embedding
        # A wider kernel varies less between samples, so it needs less noise for the same smoothing.
        self._noise_ratio = metric.noise_ratio * model.sharpness**2
        self._model = model
        self._embedding = replace(
            learned, coef=model.sharpness * learned.coef, intercept=model.sharpness * learned.intercept
        )
        # Of a few discrete columns, many rows are equal.
        candidates = self._embedding.transform(self._data.X[self._rows[: 4 * model.rank]])
        first_rows = np.unique(candidates.round(9), axis=0, return_index=True)[1]
        self._centers = candidates[np.sort(first_rows)[: model.rank]]
        self._center_kernel = compute_kernel(self._centers, self._centers)
        self._gram = np.zeros(self._center_kernel.shape)
        self._moment = np.zeros((len(self._centers), len(self._data.means)))
        self._row_count = 0

    def _load_metric(self, model: GaussianProcess) -> tuple[KernelMetric, float]:
        if model.metric not in self._metrics:
            validate_choice("metric", model.metric, METRICS)
            start_time = time.monotonic()
            layout = extend_layout(model.layout, self._data.X.shape[1])
            metric = fit_kernel_metric(
                self._data, layout, self._groups, model.random_state, is_full=model.metric == "full"
            )
            self._metrics[model.metric] = metric, time.monotonic() - start_time
        return self._metrics[model.metric]

    def add_samples(self, model: GaussianProcess) -> None:
        """Adopt the parameters of `model`, add one increment of the samples, and solve the equations."""
        previous = self._model
        if (model.metric, model.rank, model.sharpness) != (
            previous.metric,
            previous.rank,
            previous.sharpness,
        ):
            self._start_equations(model)
        start_time = time.monotonic()
        self._model = model
        self.link: AdditiveMap | None = model.link
        self._validation_scores: FloatArray | None = None
        data = self._data
        if len(rows := self._rows[self._row_count :][: ENTRIES_PER_INCREMENT // len(self._centers)]):
            roots = np.sqrt(data.weights[rows])[:, None]
            design = compute_kernel(self._embedding.transform(data.X[rows]), self._centers)
            design *= roots
            self._gram += design.T @ design
            self._moment += design.T @ (roots * data.responses[rows])
            self._row_count += len(rows)
        system = self._gram + model.noise * self._noise_ratio * self._center_kernel
        system[np.diag_indices_from(system)] += RELATIVE_JITTER * system.diagonal().mean()
        self._coef = sl.cho_solve(sl.cho_factor(system, overwrite_a=True, check_finite=False), self._moment)
        self.is_complete = self._row_count == len(self._rows)
        if len(rows):
            self.refit_seconds += time.monotonic() - start_time

    @property
    def estimator(self) -> GaussianProcess:
        model = copy.copy(self._model)
        if self.link is None:
            target = self.target
            with serial_blas:
                scores = self._predict_scores(self._data.X)
                self.link = fit_score_link(scores, target.ranks, target.sample_weight, len(target.levels))
        fitted = {"embedding_": self._embedding, "centers_": self._centers, "center_coef_": self._coef}
        replace_fitted_attributes(model, self._attributes | fitted | {"link_": self.link})
        return model

    def compute_validation_scores(self) -> FloatArray:
        """Return the regression scores of the validation samples."""
        assert self._X_validation is not None
        if self._validation_scores is None:
            self._validation_scores = self._predict_scores(read_matrix(self._X_validation)[0])
        return self._validation_scores

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        if X is not self._X_validation:
            return super().map_scores(X, function)
        return map_scores(self.estimator.predictor.output, self.compute_validation_scores(), function)

    def _predict_scores(self, X: Matrix) -> FloatArray:
        return predict_scores(X, self._embedding, self._centers, self._coef) + self._data.means
