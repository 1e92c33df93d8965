"""Selects the training rows of a formula model, and reads their weights and survey design."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from minrisk.inference.formula.columns import find_complete_rows, read_row_values
from minrisk.inference.survey import SurveyDesign
from minrisk.inference.weights import validate_frequencies
from minrisk.runtime.arrays import Array, VectorLike
from minrisk.runtime.messages import format_values, validate_choice

# A column's name, or a value for each row.
type RowValues = str | VectorLike | None


class SamplingArguments(NamedTuple):
    """The arguments of `fit` that say how the rows were sampled."""

    frequency_weights: RowValues
    sampling_weights: RowValues
    cluster: RowValues
    strata: RowValues
    population_size: RowValues

    @property
    def is_survey(self) -> bool:
        return any(value is not None for value in self[1:])

    @property
    def weight_column(self) -> str | None:
        return next((value for value in self[:2] if isinstance(value, str)), None)

    def validate(self) -> None:
        if self.frequency_weights is None:
            return
        if self.sampling_weights is not None:
            raise ValueError("Pass frequency_weights or sampling_weights, not both.")
        if self.is_survey and self.cluster is None:
            raise ValueError("With frequency_weights, strata and population_size need cluster.")


class SelectedRows(NamedTuple):
    """The rows that have every value and a positive weight."""

    mask: Array
    weights: Array  # of the selected rows: frequencies, or sampling weights with a mean of 1
    survey: SurveyDesign | None
    dropped_count: int  # of the rows with a missing value


def select_rows(
    frame: pd.DataFrame, model_columns: list[pd.Series], arguments: SamplingArguments, variance: str
) -> SelectedRows:
    arguments.validate()
    validate_choice("variance", variance, ["linearization", "jackknife"])
    if variance == "jackknife" and not arguments.is_survey:
        raise ValueError(
            'variance="jackknife" needs a survey design: pass cluster, strata or sampling_weights.'
        )
    given = {
        name: read_row_values(frame, value, name)
        for name, value in arguments._asdict().items()
        if value is not None
    }
    is_sampled = find_complete_rows(given.values(), len(frame))
    is_complete = is_sampled & find_complete_rows(model_columns, len(frame))
    weight_name = "frequency_weights" if "frequency_weights" in given else "sampling_weights"
    weights = read_weights(given[weight_name], weight_name) if weight_name in given else np.ones(len(frame))
    mask = is_complete & (weights > 0)
    if not mask.any():
        incomplete = [column.name for column in [*model_columns, *given.values()] if column.hasnans]
        detail = f" These columns have missing values: {format_values(incomplete)}." if incomplete else ""
        raise ValueError(f"No row has a value in every column of the model, and a positive weight.{detail}")
    weights = weights[mask]
    if weight_name == "frequency_weights":
        validate_frequencies(weights, "frequency_weights", "sampling_weights")
    else:
        weights = weights / weights.mean()
    survey = None
    if arguments.is_survey:
        cluster, strata, population_size = [
            given[name][is_sampled] if name in given else None
            for name in ("cluster", "strata", "population_size")
        ]
        survey = SurveyDesign.from_columns(
            cluster, strata, population_size, mask[is_sampled], variance == "jackknife"
        )
    return SelectedRows(mask, weights, survey, int(np.count_nonzero(~is_complete)))


def read_weights(column: pd.Series, parameter: str) -> Array:
    """Return the weights as floats, with 0 for a missing one."""
    weights = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_invalid = column.notna().to_numpy() & ~(np.isfinite(weights) & (weights >= 0))
    if is_invalid.any():
        raise ValueError(
            f"{parameter} must be finite numbers and not negative, but holds "
            f"{format_values(column[is_invalid], 3)} "
            f"in the rows {format_values(column.index[is_invalid], 3)}."
        )
    return np.nan_to_num(weights)
