"""Extremely randomized trees, which scikit-learn grows and `ForestPredictor` evaluates."""

import copy
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.sparse as sp

from minrisk.estimators.base import replace_fitted_attributes
from minrisk.learners.base import Capabilities, Dataset, LearnerFit
from minrisk.learners.probability_model import (
    ProbabilityLearner,
    ProbabilityModel,
    describe_training_data,
    read_dataset,
)
from minrisk.learners.search_space import Axis, SearchSpace
from minrisk.predictors.trees import ForestPredictor, Tree
from minrisk.runtime.arrays import MatrixLike, VectorLike
from minrisk.runtime.context import FitContext
from minrisk.targets.target import Target

if TYPE_CHECKING:
    from sklearn.tree import ExtraTreeRegressor

# These bound the training time and the size of the model.
MAX_ROWS_PER_TREE = 20_000
MAX_FEATURES_PER_SPLIT = 64
# One increment of a fit grows trees on about this many entries of X, up to a number of trees.
ENTRIES_PER_INCREMENT = 1e6
MAX_TREES_PER_INCREMENT = 10
# The small forest gives a result early, in case the search runs out of time.
TREE_COUNT_AXIS = Axis("n_trees", (40, 100), range(1))
MIN_SPLIT_AXIS = Axis("min_split", (2, 4, 8, 16, 32, 64, 128), range(1))


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(ProbabilityModel):
    """The mean of the class proportions in the leaves of extremely randomized trees.

    With `ordered`, splits separate low levels from high ones, rather than each class from the others.
    `column_share` is the proportion of the features that each split considers.
    """

    ordered: bool = False
    n_trees: int = 100
    min_split: int = 2
    column_share: float = 0.4

    if TYPE_CHECKING:
        trees_: list[Tree] = NotImplemented

    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Grow `n_trees` trees."""
        learner = ForestLearner(self)
        fit = learner.fit(Dataset(X, y, sample_weight), learner.make_context())
        replace_fitted_attributes(self, dict(vars(fit.estimator)))
        return self

    @property
    def predictor(self) -> ForestPredictor:
        return ForestPredictor(self.trees_, self.shares_, self.min_split, self.subset_output, self.n_jobs)


class ForestLearner(ProbabilityLearner[Forest, "ForestFit"]):
    """Grows each tree once, and evaluates a larger `min_split` by pruning it at prediction."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(True, warm_start_parameters=frozenset({"n_trees", "min_split"}))

    def build_search_space(self, target: Target) -> SearchSpace:
        return SearchSpace((TREE_COUNT_AXIS,), MIN_SPLIT_AXIS)

    def advance_fit(self, data: Dataset, context: FitContext, warm_start: ForestFit | None) -> ForestFit:
        model = self.build_estimator(n_jobs=context.n_jobs, random_state=context.seed)
        fit = warm_start
        if (
            fit is None
            or not self.differs_only_in(fit.learner, self.capabilities.warm_start_parameters)
            or model.min_split < fit.growth_min_split
        ):
            fit = ForestFit(self, model, data)
        fit.grow_trees(model)
        return fit


class ForestFit(LearnerFit[Forest]):
    """The trees grown so far, and the random generator that continues them."""

    def __init__(self, learner: ForestLearner, model: Forest, data: Dataset) -> None:
        X, target = read_dataset(model, data, requires_order=model.ordered)
        self.learner = learner
        self.growth_min_split = model.min_split
        self._model = model
        self._X = X.astype(np.float32)
        self._weights = target.sample_weight / target.sample_weight.mean()
        self._attributes = describe_training_data(X, target)
        codes = target.codes[:, None]
        classes = np.arange(len(target.present))
        self._indicators = codes <= classes if model.ordered else codes == classes
        self._generator = np.random.default_rng(model.random_state)
        self._trees: list[Tree] = []

    @property
    def estimator(self) -> Forest:
        model = copy.copy(self._model)
        replace_fitted_attributes(model, self._attributes | {"trees_": self._trees[: model.n_trees]})
        return model

    def grow_trees(self, model: Forest) -> None:
        """Adopt the parameters of `model`, and grow one increment of the trees that it lacks."""
        self._model = model
        if (missing_count := model.n_trees - len(self._trees)) > 0:
            self._grow_increment(missing_count)
        self.is_complete = len(self._trees) >= model.n_trees

    def _grow_increment(self, max_tree_count: int) -> None:
        from sklearn.ensemble import ExtraTreesRegressor  # Prediction does not need this slow import.

        start_time = time.monotonic()
        rows = np.flatnonzero(self._weights)
        if len(rows) > MAX_ROWS_PER_TREE:
            rows = self._generator.choice(rows, MAX_ROWS_PER_TREE, replace=False)
        feature_count = self._X.shape[1]
        candidate_count = max(self._model.column_share * feature_count, feature_count**0.5)
        max_features = int(min(candidate_count, MAX_FEATURES_PER_SPLIT))
        tree_count = min(ENTRIES_PER_INCREMENT / (len(rows) * max_features), MAX_TREES_PER_INCREMENT)
        regressor = ExtraTreesRegressor(
            min(max(int(tree_count), 1), max_tree_count),
            min_samples_split=self.growth_min_split,
            max_features=max_features,
            n_jobs=self._model.n_jobs,
            random_state=int(self._generator.integers(2**31)),
        )
        regressor.fit(self._X[rows], self._indicators[rows], self._weights[rows])
        self._trees += [_convert_tree(tree, self._model.ordered) for tree in regressor.estimators_]
        self.refit_seconds += time.monotonic() - start_time


def _convert_tree(regressor: ExtraTreeRegressor, is_cumulative: bool) -> Tree:
    nodes = regressor.tree_
    means = nodes.value[:, :, 0]
    proportions = np.diff(means, prepend=0.0).clip(0) if is_cumulative else means
    return Tree(
        children=np.column_stack([nodes.children_left, nodes.children_right]).astype(np.int32),
        columns=nodes.feature.clip(0).astype(np.int32),
        thresholds=nodes.threshold.copy(),
        sizes=nodes.n_node_samples.astype(np.int32),
        shares=sp.csr_matrix(proportions.astype(np.float32)),
    )
