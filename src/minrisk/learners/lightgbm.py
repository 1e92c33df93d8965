"""Gradient-boosted trees, which LightGBM trains under the softmax or the cumulative link loss."""

import copy
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import logit

from minrisk.estimators.base import replace_fitted_attributes
from minrisk.learners.base import Capabilities, Dataset, LearnerFit, LearnerUnavailableError
from minrisk.learners.lightgbm_text import parse_lightgbm_text
from minrisk.learners.probability_model import (
    ProbabilityLearner,
    ProbabilityModel,
    describe_training_data,
    read_dataset,
)
from minrisk.learners.search_space import Axis, PathRule, SearchSpace
from minrisk.linalg.validation import read_matrix
from minrisk.losses.cumulative import CumulativeLink
from minrisk.losses.links import LINKS
from minrisk.predictors.base import OutputLayer, ScoreFunction, map_scores
from minrisk.predictors.outputs import BasisOutput, CumulativeOutput, SubsetLinkOutput
from minrisk.predictors.trees import BoostedTreeArrays, BoostedTreesPredictor, compute_initial_scores
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix, MatrixLike, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.runtime.messages import validate_choice
from minrisk.runtime.threads import count_threads
from minrisk.targets.target import Target

ROUNDS_PER_INCREMENT = 10
INITIAL_THRESHOLD_STEPS = 8
# A step in the thresholds can take as long as a tree, so after the first rounds it is periodic.
THRESHOLD_WARMUP_ROUNDS = 20
THRESHOLD_UPDATE_ROUNDS = 5
# On fewer rows LightGBM's threads mostly wait for each other, which is many times slower on a busy machine.
MIN_THREADED_ROWS = 500_000
_SUBSAMPLING = {"bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction_bynode": 0.6, "lambda_l2": 2.0}
SMOOTHING_PARAMETERS = {"none": {}, "some": _SUBSAMPLING, "much": _SUBSAMPLING | {"extra_trees": True}}
# With smoothing, each tree takes about this many features, so that the others need no histogram.
FEATURES_PER_TREE = 40
MIN_FEATURE_FRACTION = 0.3
# Boosting starts from this fraction of a score, which leaves the trees room to correct it.
INITIAL_SCORE_SHRINKAGE = 0.75
# The slope of a logistic distribution function that resembles the standard normal one.
LOGIT_PER_DEVIATION = 1.7
MIN_RESIDUAL_FRACTION = 0.15
# These make training reproducible and silent.
FIXED_PARAMETERS = {
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
LEAVES_AXIS = Axis("leaves", (2, 4, 12, 32, 96), range(2, 3))
ROUNDS_AXIS = Axis("n_rounds", (10, 30, 50, 75, 110, 160, 230, 330, 470, 680, 1000, 1400), range(1))
PATH_RULE = PathRule(underfitting_index=8)


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedTrees(ProbabilityModel):
    """Gradient-boosted trees. Only `fit` needs LightGBM.

    With `loss="softmax"` each class has its own trees. With "cumulative" the trees sum to one score, which
    `thresholds_` divide into levels. `smoothing="some"` subsamples the rows and features and shrinks the leaf
    values, and "much" also draws each split's threshold at random. `monotonic_cst` maps a feature's index to
    1 or -1, the sign of its effect on the trees' sums.

    With `starts_from_score`, the last feature is an estimate of the centered rank, from which the trees start
    and on which they do not split. The last `category_count` of the other features are codes from 0 to 62,
    which a split divides into any two subsets.
    """

    loss: str = "softmax"
    n_rounds: int = 100
    learning_rate: float = 0.1
    leaves: int = 8
    smoothing: str = "some"
    monotonic_cst: Mapping[int, int] | None = None
    starts_from_score: bool = False
    category_count: int = 0

    if TYPE_CHECKING:
        trees_: BoostedTreeArrays = NotImplemented
        thresholds_: FloatArray = NotImplemented
        initial_coef_: FloatArray = NotImplemented

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Boost for `n_rounds` rounds."""
        learner = LightGBMLearner(self)
        fit = learner.fit(Dataset(X, y, sample_weight), learner.make_context())
        replace_fitted_attributes(self, dict(vars(fit.estimator)))
        return self

    @property
    def output(self) -> SubsetLinkOutput:
        """The map from the sums of the trees to log probabilities."""
        class_count = len(self.present_)
        link: OutputLayer
        if self.loss == "cumulative":
            link = CumulativeOutput("logit", self.thresholds_)
        else:  # With two classes, the only output is the logit of the second.
            basis = np.eye(class_count)[:, -count_outputs(self.loss, class_count) :]
            link = BasisOutput(basis, np.zeros(class_count))
        return SubsetLinkOutput(link, self.subset_output)

    @property
    def predictor(self) -> BoostedTreesPredictor:
        initial_coef = self.initial_coef_ if self.starts_from_score else None
        return BoostedTreesPredictor(self.trees_, self.output, self.n_jobs, initial_coef)


class LightGBMLearner(ProbabilityLearner[BoostedTrees, "LightGBMFit"]):
    """Continues one booster along the path of `n_rounds`."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(True, benefits_from_bagging=True, warm_start_parameters=frozenset({"n_rounds"}))

    def build_search_space(self, target: Target) -> SearchSpace:
        values = ("much", "some", "none")
        start = values.index(self.estimator.smoothing)
        smoothing_axis = Axis("smoothing", values, range(start, start + 1))
        return SearchSpace((LEAVES_AXIS, smoothing_axis), ROUNDS_AXIS, PATH_RULE)

    def advance_fit(self, data: Dataset, context: FitContext, warm_start: LightGBMFit | None) -> LightGBMFit:
        model = self.build_estimator(n_jobs=context.n_jobs, random_state=context.seed)
        fit = warm_start
        if (
            fit is None
            or not self.differs_only_in(fit.learner, {"n_rounds"})
            or model.n_rounds < fit.round_count
        ):
            fit = LightGBMFit(self, model, data)
        fit.add_rounds(model.n_rounds)
        return fit


class LightGBMFit(LearnerFit[BoostedTrees]):
    """A booster in training, and the running sums of its trees on the validation samples."""

    def __init__(self, learner: LightGBMLearner, model: BoostedTrees, data: Dataset) -> None:
        self._lightgbm = _import_lightgbm()
        start_time = time.monotonic()
        validate_choice("loss", model.loss, ["softmax", "cumulative"])
        validate_choice("smoothing", model.smoothing, SMOOTHING_PARAMETERS)
        X, target = read_dataset(model, data, requires_order=model.loss == "cumulative")
        replace_fitted_attributes(model, describe_training_data(X, target))
        weights = target.weights * len(target.weights)
        self.learner = learner
        self.round_count = 0
        self._model = model
        self._output_count = count_outputs(model.loss, len(target.present))
        self._X_validation = data.X_validation
        self._validation_raw = np.zeros((1, 1))
        self._validation_iteration = 0  # the number of the booster's iterations in `_validation_raw`
        self._thread_count = count_threads(model.n_jobs) if len(weights) >= MIN_THREADED_ROWS else 1
        initial_scores = None
        if model.starts_from_score:
            model.initial_coef_ = _estimate_initial_coef(model.loss, X, target)
            initial_scores = compute_initial_scores(X, model.initial_coef_)[:, 0]
        self._objective = None
        if model.loss == "cumulative":
            self._objective = _CumulativeObjective(len(target.present), target.codes, weights)
            if initial_scores is not None:
                for _ in range(INITIAL_THRESHOLD_STEPS):
                    self._objective.update_thresholds(initial_scores)
        self._run_lightgbm(lambda: self._create_booster(X, target, weights, initial_scores))
        self.refit_seconds = time.monotonic() - start_time

    @property
    def estimator(self) -> BoostedTrees:
        return self.take_snapshot()()

    def take_snapshot(self) -> Callable[[], BoostedTrees]:
        model = copy.copy(self._model)
        iteration_count = self._booster.current_iteration()

        def load_model() -> BoostedTrees:
            text = self._run_lightgbm(lambda: self._booster.model_to_string(iteration_count))
            split_feature_count = model.n_features_in_ - model.starts_from_score
            model.trees_ = parse_lightgbm_text(text, split_feature_count, self._output_count)
            return model

        return load_model

    def add_rounds(self, total_count: int) -> None:
        """Boost for one increment of the rounds that are left of `total_count`."""
        start_time = time.monotonic()
        count = min(total_count - self.round_count, ROUNDS_PER_INCREMENT)
        self._run_lightgbm(lambda: [self._booster.update(fobj=self._objective) for _ in range(count)])
        self.round_count += count
        self._model.n_rounds = total_count
        if self._objective is not None:
            self._model.thresholds_ = -self._objective.intercepts
        self.is_complete = self.round_count == total_count
        self.refit_seconds += time.monotonic() - start_time

    def _compute_validation_raw(self) -> FloatArray:
        assert self._X_validation is not None
        first_iteration = self._validation_iteration
        # A round that finds no split adds no iteration.
        if not first_iteration or self._booster.current_iteration() > first_iteration:
            raw = self._predict_raw(read_matrix(self._X_validation)[0], first_iteration)
            self._validation_raw = self._validation_raw + raw
            self._validation_iteration = self._booster.current_iteration()
        return self._validation_raw

    def map_scores(self, X: MatrixLike, function: ScoreFunction) -> Array:
        if X is not self._X_validation:
            return super().map_scores(X, function)
        return map_scores(self._model.output, self._compute_validation_raw(), function)

    def _predict_raw(self, X: Matrix, first_iteration: int) -> FloatArray:
        """Return the sums of the trees from `first_iteration`. The first includes any initial score."""
        features = self._select_split_features(X)
        raw = self._run_lightgbm(
            lambda: self._booster.predict(
                features, first_iteration, raw_score=True, num_threads=self._thread_count
            )
        ).reshape(X.shape[0], -1)
        if self._model.starts_from_score and not first_iteration:
            raw += compute_initial_scores(X, self._model.initial_coef_)
        return raw

    def _select_split_features(self, X: Matrix) -> Matrix:
        features = sp.csr_matrix(X) if sp.issparse(X) else X
        return features[:, :-1].copy() if self._model.starts_from_score else features

    def _create_booster(
        self, X: Matrix, target: Target, weights: FloatArray, initial_scores: FloatArray | None
    ) -> None:
        X = self._select_split_features(X)
        parameters = _build_parameters(self._model, *X.shape) | {"num_threads": self._thread_count}
        categories = list(range(X.shape[1] - self._model.category_count, X.shape[1]))
        dataset = self._lightgbm.Dataset(
            X,
            target.codes,
            weight=weights,
            init_score=initial_scores,
            categorical_feature=categories,
            params=parameters,
        )
        if self._objective and not any(map(dataset.construct().feature_num_bin, range(X.shape[1]))):
            raise ValueError("No feature varies, so the trees have nothing to split.")
        self._booster = self._lightgbm.Booster(parameters, dataset)

    def _run_lightgbm[Result](self, function: Callable[[], Result]) -> Result:
        """Return `function()`, with LightGBM's errors as `ValueError`."""
        try:
            if self._thread_count == 1:
                return function()
            # OpenMP's pool ends with the thread that starts it. One that is alive at a fork hangs the child.
            with ThreadPoolExecutor(1) as executor:
                return executor.submit(function).result()
        except self._lightgbm.basic.LightGBMError as error:
            raise ValueError(f"LightGBM cannot fit these rows. {str(error).strip()}") from error


class _CumulativeObjective:
    """Returns each sample's gradient and Hessian, and updates the thresholds between trees."""

    def __init__(self, level_count: int, codes: IndexArray, weights: FloatArray) -> None:
        self._loss = CumulativeLink(LINKS["logit"], level_count)
        self._codes = codes
        self._weights = weights
        self._round_count = 0
        self._set_intercepts(self._loss.compute_null_intercepts(np.bincount(codes, weights)))

    def __call__(self, scores: FloatArray, dataset: object) -> tuple[FloatArray, FloatArray]:
        if self._round_count < THRESHOLD_WARMUP_ROUNDS or self._round_count % THRESHOLD_UPDATE_ROUNDS == 0:
            self.update_thresholds(scores)
        self._round_count += 1
        # 2 F - 1 at each sample's two thresholds, in which the logit link's derivatives are polynomials.
        lower, upper = np.tanh((self._bounds - scores) / 2)
        return self._weights * (lower + upper) / -2, self._weights * (2 - lower * lower - upper * upper) / 4

    def update_thresholds(self, scores: FloatArray) -> None:
        """Take a Newton step. The next tree also moves the scores, so it is halved and damped."""
        terms = self._loss.evaluate(scores[None], self.intercepts, self._codes, self._weights)
        hessian = terms.compute_intercept_hessian() + np.eye(len(self.intercepts))
        step = np.linalg.solve(hessian, -terms.intercept_gradient) / 2
        while not self._loss.is_feasible(self.intercepts + step) and np.abs(step).max() > 1e-12:
            step /= 2
        self._set_intercepts(self.intercepts + step)

    def _set_intercepts(self, intercepts: FloatArray) -> None:
        self.intercepts = intercepts
        thresholds = np.concatenate([[-np.inf], -intercepts, [np.inf]])
        self._bounds = thresholds[self._codes + np.array([[0], [1]])]


def count_outputs(loss: object, class_count: int) -> int:
    """Return the number of trees in each boosting round."""
    return class_count if loss == "softmax" and class_count > 2 else 1


def _estimate_initial_coef(loss: str, X: Matrix, target: Target) -> FloatArray:
    """Return the slope and the intercept that convert the last feature to the scale of the trees."""
    if count_outputs(loss, len(target.present)) > 1:
        raise ValueError("starts_from_score needs one score, but the softmax loss has one for each class.")
    mean = target.weights @ target.ranks
    residuals = target.ranks - compute_initial_scores(X, np.array([1.0, mean]))[:, 0]
    min_variance = MIN_RESIDUAL_FRACTION**2 * (target.weights @ np.square(target.ranks - mean))
    deviation = np.sqrt(max(target.weights @ np.square(residuals), min_variance))
    intercept = 0.0 if loss == "cumulative" else logit(target.weights @ target.codes)
    return np.array([INITIAL_SCORE_SHRINKAGE * LOGIT_PER_DEVIATION / deviation, intercept])


def _build_parameters(model: BoostedTrees, row_count: int, feature_count: int) -> dict[str, object]:
    parameters: dict[str, object] = {
        **FIXED_PARAMETERS,
        **SMOOTHING_PARAMETERS[model.smoothing],
        "learning_rate": model.learning_rate,
        "num_leaves": model.leaves,
        "min_data_in_leaf": int(np.clip(row_count // 50, 1, 10)),
        "min_data_in_bin": 1,
        "min_data_per_group": 10,
        "cat_smooth": 5,
        "max_bin": int(np.clip(row_count // 20, 32, 255)),
        "seed": model.random_state,
    }
    if model.smoothing != "none":
        parameters["feature_fraction"] = np.clip(FEATURES_PER_TREE / feature_count, MIN_FEATURE_FRACTION, 1)
    if signs := model.monotonic_cst:
        parameters["monotone_constraints"] = [signs.get(index, 0) for index in range(feature_count)]
    if model.loss == "cumulative":
        return parameters | {"objective": "none"}
    if len(model.present_) == 2:
        return parameters | {"objective": "binary"}
    return parameters | {"objective": "multiclass", "num_class": len(model.present_)}


def _import_lightgbm() -> ModuleType:
    try:
        return import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise LearnerUnavailableError(
            f"LightGBM cannot be loaded ({error}). On macOS it needs OpenMP: brew install libomp."
        ) from error
