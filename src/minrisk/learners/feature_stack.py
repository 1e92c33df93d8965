"""Trees on derived features: target encodings, an additive score, and arithmetic on pairs of numbers."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg as sl

from minrisk.learners.additive import AdditiveFit, fit_additive_model, select_numbers
from minrisk.learners.base import Dataset
from minrisk.learners.feature_layout import FeatureLayout, count_nonzeros, extend_layout
from minrisk.learners.probability_model import describe_training_data, read_dataset
from minrisk.learners.regression import CrossFitting, RegressionData
from minrisk.learners.search_space import Hyperparameters
from minrisk.learners.stacked import SharedResults, Stack, StackedDataset
from minrisk.learners.target_encoding import (
    build_category_factor,
    build_pair_factors,
    fit_target_encoding,
)
from minrisk.linalg.validation import read_matrix
from minrisk.predictors.additive import AdditiveMap, take_features
from minrisk.predictors.derived import DerivedPredictor, FeatureMap, PairArithmetic, derive_features
from minrisk.predictors.trees import SUBSET_CODE_COUNT
from minrisk.runtime.arrays import FloatArray, IndexArray
from minrisk.runtime.messages import validate_choice

FEATURE_SETS = ("categories", "residual", "interactions")
# A category with this many levels is target-encoded, and keeps only the indicators of its frequent levels.
MIN_ENCODED_LEVELS = 5
MIN_KEPT_LEVEL_FRACTION = 0.03
MAX_RESPONSES = 12
# Beside an additive score, the trees take at most this many numbers. Binning thousands takes seconds.
MAX_KEPT_NUMBERS = 256
# The numbers of the strongest columns whose pairs are combined, and whose pairs are target-encoded.
ARITHMETIC_COLUMN_COUNT = 6
PAIRED_COLUMN_COUNT = 5
MAX_PAIR_FEATURES = 16
# Fewer columns are combined if the results would have more entries than this.
MAX_ARITHMETIC_ENTRIES = 20_000_000
# Two numbers are added in their own units if their standard deviations are within this ratio.
MAX_COMMON_UNIT_RATIO = 4.0
# The least value of an operand, in standard deviations, unless all its values are positive.
MIN_OPERAND = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class FeatureStack(Stack):
    """`model` takes target encodings instead of the rare levels of the categories in `layout`.

    With `features="residual"`, it is a `BoostedTrees` that starts from the score of an additive model. With
    "interactions" it also takes that score, the sum, difference, product and ratio of each pair of the
    strongest numbers, and the target encoding of each pair of the strongest columns. With
    `subset_splits`, it is a `BoostedTrees` that also splits the codes of the encoded categories into subsets.
    """

    features: str = "interactions"
    subset_splits: bool = False
    layout: FeatureLayout | None = None

    if TYPE_CHECKING:
        kept_features_: IndexArray = NotImplemented
        maps_: list[FeatureMap] = NotImplemented

    @property
    def predictor(self) -> DerivedPredictor:
        return DerivedPredictor(self.kept_features_, self.maps_, self.model_.predictor)

    def get_model_overrides(self) -> Hyperparameters:
        overrides: dict[str, object] = {"starts_from_score": True} if self.features == "residual" else {}
        if self.subset_splits and self.layout is not None:
            overrides["category_count"] = len(list_encoded_categories(self.layout))
        return overrides

    def stack_dataset(self, data: Dataset, shared: SharedResults) -> StackedDataset:
        validate_choice("features", self.features, FEATURE_SETS)
        X, target = read_dataset(self, data, requires_order=False)
        regression = RegressionData.from_target(X, target, is_ordered=self.ordered).limit_responses(
            MAX_RESPONSES
        )
        layout = extend_layout(self.layout, X.shape[1])
        cross_fitting = CrossFitting.from_dataset(data, self.random_state)
        level_counts = count_nonzeros(X)
        categories = list_encoded_categories(layout)
        factors = list(map(build_category_factor, categories))
        is_kept = np.ones(X.shape[1], bool)
        for levels in categories:
            is_kept[levels] = level_counts[levels] >= MIN_KEPT_LEVEL_FRACTION * X.shape[0]
        kept_features = np.flatnonzero(is_kept)
        outputs: dict[FeatureMap, FloatArray] = {}
        if self.features != "categories":
            numbers = select_numbers(regression, layout, MAX_KEPT_NUMBERS)
            kept_features = np.union1d(kept_features[layout.is_level[kept_features]], numbers)
            additive = shared.get_or_compute(
                AdditiveFit, lambda: fit_additive_model(regression, layout, cross_fitting)
            )
            if self.features == "interactions" and len(additive.score.features):
                columns = _select_paired_columns(additive, regression.responses.shape[1])
                factors += build_pair_factors(regression, layout, columns, level_counts)
                if arithmetic := _build_arithmetic(additive, layout, X.shape[0]):
                    outputs[arithmetic] = arithmetic.transform(X)
                outputs[additive.score] = additive.predict_out_of_fold(X, cross_fitting.folds)
        if factors:
            outputs = dict([fit_target_encoding(regression, factors, cross_fitting)]) | outputs
        if self.subset_splits and categories:
            codes = _build_code_map(categories, level_counts)
            outputs[codes] = codes.transform(X)
        if self.features == "residual":  # It is in sample, so that the trees do not fit what it already has.
            outputs[additive.score] = additive.score.transform(X)

        maps = list(outputs)
        stacked = replace(data, X=np.hstack([take_features(X, kept_features), *outputs.values()]))
        if data.X_validation is not None:
            validation = derive_features(read_matrix(data.X_validation)[0], kept_features, maps)
            stacked = replace(stacked, X_validation=validation)
        attributes = describe_training_data(X, target) | {"kept_features_": kept_features, "maps_": maps}
        return StackedDataset(stacked, attributes)


def list_encoded_categories(layout: FeatureLayout) -> list[IndexArray]:
    """Return the indicator features of each category with many levels."""
    columns = np.flatnonzero(np.bincount(layout.columns) >= MIN_ENCODED_LEVELS)
    return [np.flatnonzero(layout.columns == column) for column in columns]


def _build_code_map(categories: list[IndexArray], level_counts: IndexArray) -> AdditiveMap:
    """Return the map that numbers each category's most frequent levels from 1. Any other level is 0."""
    frequent = [
        levels[np.argsort(-level_counts[levels], kind="stable")[: SUBSET_CODE_COUNT - 1]]
        for levels in categories
    ]
    coef = sl.block_diag(*(np.arange(1.0, len(levels) + 1)[:, None] for levels in frequent))
    bounds = np.zeros(len(coef)), np.ones(len(coef))
    return AdditiveMap(np.concatenate(frequent), *bounds, coef, np.zeros(len(categories)))


def _select_paired_columns(additive: AdditiveFit, response_count: int) -> IndexArray:
    count = min(PAIRED_COLUMN_COUNT, int(np.count_nonzero(additive.importances)))
    while count * (count - 1) // 2 * response_count > MAX_PAIR_FEATURES:
        count -= 1
    return np.argsort(-additive.importances, kind="stable")[:count]


def _build_arithmetic(additive: AdditiveFit, layout: FeatureLayout, row_count: int) -> PairArithmetic | None:
    """Return the arithmetic on the strongest numbers, within their outer knots, if there are two."""
    score = additive.score
    features, first_ramps, ramp_counts = np.unique(score.features, return_index=True, return_counts=True)
    numbers = np.flatnonzero(ramp_counts > 1)
    count = ARITHMETIC_COLUMN_COUNT
    while 2 * count * (count - 1) * row_count > MAX_ARITHMETIC_ENTRIES:
        count -= 1
    strengths = additive.importances[layout.columns[features[numbers]]]
    numbers = numbers[np.argsort(-strengths, kind="stable")[:count]]
    if len(numbers) < 2:
        return None
    features = features[numbers]
    lower = score.lower[first_ramps[numbers]]
    upper = score.upper[first_ramps[numbers] + ramp_counts[numbers] - 1]
    origins = layout.origins[features]
    shifts = np.where(lower + origins > 1e-6, origins, MIN_OPERAND - lower)
    first, second = np.triu_indices(len(features), 1)
    log_scales = np.log(layout.scales[features])
    log_ratios = log_scales[second] - log_scales[first]
    pair_weights = np.exp(np.where(np.abs(log_ratios) < np.log(MAX_COMMON_UNIT_RATIO), log_ratios, 0))
    return PairArithmetic(features, lower, upper, shifts, pair_weights)
