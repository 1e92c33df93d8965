"""New rows in the form in which a model profiled its training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from minrisk.auto.classifier import AutoClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.estimators.feature import Feature
from minrisk.estimators.feature_trace import trace_features
from minrisk.estimators.steps import apply_transformers, is_formula_model, list_steps
from minrisk.preprocessing.column_encoders import get_categories_by_index
from minrisk.preprocessing.table_encoder import NUMERIC_KINDS, TableEncoder
from minrisk.report.shift_tests import (
    Shift,
    combine_shifts,
    compare_categories,
    compare_missing_rates,
    compare_numbers,
    count_tails,
)
from minrisk.runtime.arrays import FloatArray, MatrixLike
from minrisk.targets.training_profile import ColumnProfile

# A shift is gross if it is significant at this level, and moves either this proportion of the values across
# a quantile, or this proportion beyond the outermost quantiles.
GROSS_SIGNIFICANCE = 1e-4
MIN_GROSS_ROWS = 3
MIN_GROSS_INCREASE = 0.5
MIN_GROSS_OUTLIER_RATE = 0.15


@dataclass(frozen=True, eq=False)
class ProfiledColumns:
    """The `values` of new rows, of shape (n_columns, n_rows), beside the `profile` of the training rows."""

    profile: ColumnProfile
    names: Sequence[str]
    kinds: Sequence[str]
    values: FloatArray
    labels: Mapping[int, Sequence[str]]  # the categories that the values index, by column index
    features: Sequence[Feature] = ()  # how the values derive from raw columns, if transformers came first

    def compare_column(self, index: int) -> Shift:
        """Return the most significant shift of the column at `index`."""
        values = self.values[index]
        shifts = [compare_missing_rates(self.profile, index, values)]
        if index in self.profile.categories:
            shifts += compare_categories(self.profile.categories[index], self.labels[index], values)
        elif self.kinds[index] in NUMERIC_KINDS:
            shifts.append(compare_numbers(self.profile, index, values, partial(self._format_value, index)))
        return combine_shifts(shifts)

    def describe_gross_shifts(self) -> list[str]:
        """Return a sentence on each numeric column whose values are far from those in training."""
        sentences = []
        for index, (name, kind) in enumerate(zip(self.names, self.kinds, strict=True)):
            # Dates move on with time, so only numbers count.
            if kind == "number" and self._is_far(index):
                shift = compare_numbers(
                    self.profile, index, self.values[index], partial(self._format_value, index)
                )
                if shift.p_value < GROSS_SIGNIFICANCE:
                    sentences.append(
                        f"Column {name!r} is {shift.event} in {shift.rate:.0%} of the rows, against "
                        f"{shift.training_rate:.0%} in training. Check its unit, or run `minrisk drift`."
                    )
        return sentences

    def _format_value(self, index: int, value: float) -> str:
        if self.features:
            feature = self.features[index]
            # Rounding removes the residue of scaling, as at an indicator's 0.
            value = round(value + feature.center / feature.scale, 5) * feature.scale + 0.0
        if self.kinds[index] == "date":
            return str(np.datetime64(int(value), "D"))
        return f"{value:.5g}" if self.kinds[index] == "number" else f"{value:,.0f} s"

    def _is_far(self, index: int) -> bool:
        training_counts, training_total, counts, total = count_tails(self.profile, index, self.values[index])
        if not training_total or total < MIN_GROSS_ROWS:
            return False
        increases = counts / total - training_counts / training_total
        return increases.max() >= MIN_GROSS_INCREASE or max(increases[[0, -1]]) >= MIN_GROSS_OUTLIER_RATE


def read_profiled_columns(estimator: BaseEstimator, X: MatrixLike) -> ProfiledColumns | None:
    """Return `X` as the first step with a profile receives it, or None if no profile applies."""
    steps = list_steps(estimator)
    for index, step in enumerate(steps):
        owner = step.encoder_ if isinstance(step, AutoClassifier) else step
        if (profile := vars(owner).get("column_profile_")) is None:
            continue
        rows = apply_transformers(steps[:index], X)
        if isinstance(owner, TableEncoder):
            return read_encoder_columns(owner, rows)
        if isinstance(owner, ConvexClassifier):
            # A transformer such as PCA gives its training rows another distribution than new rows.
            if (features := trace_features(steps[: index + 1])) is None:
                return None
            matrix, _ = owner.validate_features(rows)
            names = [feature.name for feature in features]
            values = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
            return ProfiledColumns(profile, names, ["number"] * len(names), values.T, {}, features)
        from minrisk.inference.formula.columns import read_frame

        assert is_formula_model(owner)
        values, labels = owner.specification_.encode_variables(
            owner.specification_.select_variables(read_frame(rows))
        )
        names = [variable.name for variable in owner.specification_.variables]
        kinds = ["category" if column in labels else "number" for column in range(len(names))]
        return ProfiledColumns(profile, names, kinds, values, labels)
    return None


def read_encoder_columns(encoder: TableEncoder, X: MatrixLike) -> ProfiledColumns:
    """Return the columns of a raw table that `encoder` uses."""
    names = [column.name for column in encoder.columns_]
    kinds = [column.kind for column in encoder.columns_]
    values = encoder.parse(X).values[: len(names)]
    return ProfiledColumns(
        encoder.column_profile_, names, kinds, values, get_categories_by_index(encoder.columns_)
    )
