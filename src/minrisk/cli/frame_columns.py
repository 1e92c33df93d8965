"""The schema of a model that was fitted on a data frame without a `TableEncoder`.

Such a model stores no schema. A column that reaches one of scikit-learn's encoders has that encoder's
categories, and any other column in use holds numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from minrisk.preprocessing.categorical import UNSEEN, CategorySchema
from minrisk.preprocessing.numeric import NumberSchema
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import Array, FloatArray

# For each feature, the name of the raw column whose cells it still holds, or None once it is derived.
type Sources = list[str | None]


@dataclass(frozen=True, eq=False)
class FrameColumn:
    """How to parse one column, and to restore the values that the model saw in training."""

    schema: NumberSchema | CategorySchema
    categories: Array | None = None  # those of a `CategorySchema`, with their original types
    missing_value: object = np.nan
    accepts_unseen: bool = True

    def restore_cells(self, values: FloatArray) -> Array:
        """Return the cells that the parsed `values` stand for."""
        if self.categories is None:
            return values
        is_numeric = self.categories.dtype.kind in "iuf"
        # Any value that is not a category stands for an unseen one.
        unseen = self.categories.max(initial=0) + 1 if is_numeric else f"{max(self.categories, default='')}?"
        cells = np.array([*self.categories, self.missing_value, unseen], object)
        cells = cells[np.nan_to_num(values, nan=UNSEEN - 1).astype(np.intp)]
        return np.array(cells.tolist()) if is_numeric else cells


def find_frame_columns(
    transformers: Sequence[BaseEstimator], names: Sequence[str], cost_columns: Sequence[str]
) -> list[FrameColumn]:
    """Return the columns among `names` that `transformers`, the classifier after them or the cost use."""
    columns: dict[str, FrameColumn] = {}
    _add_numbers(_trace_steps(transformers, list(names), columns), columns)
    _add_numbers(list(cost_columns), columns)
    return [columns[name] for name in names if name in columns]


def _trace_steps(
    steps: Sequence[BaseEstimator], sources: Sources, columns: dict[str, FrameColumn]
) -> Sources:
    """Add the columns that `steps` consume to `columns`, and return the sources of their output."""
    for step in steps:
        if any(source is not None for source in sources):
            sources = _trace_step(step, sources, columns)
    return sources


def _trace_step(step: BaseEstimator, sources: Sources, columns: dict[str, FrameColumn]) -> Sources:
    # These are slow to import, and most models have no transformer.
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

    from minrisk.estimators.scikit_learn_steps import find_imputer_outputs, iterate_branches

    if isinstance(step, FunctionTransformer):  # In a model file, it is always "passthrough".
        return sources
    if isinstance(step, TableEncoder):
        raise ValueError("The command line needs the TableEncoder of a pipeline to be its first step.")
    if isinstance(step, ColumnTransformer):
        outputs: Sources = [None] * max(positions.stop for positions in step.output_indices_.values())
        for branch_name, steps, indices in iterate_branches(step):
            branch = _trace_steps(steps, [sources[index] for index in indices], columns)
            start = step.output_indices_[branch_name].start
            outputs[start : start + len(branch)] = branch
        return outputs
    if isinstance(step, SimpleImputer):
        kept, flagged = find_imputer_outputs(step)
        return [*(sources[index] for index in kept), *[None] * len(flagged)]
    if isinstance(step, OneHotEncoder | OrdinalEncoder):
        for name, categories in zip(sources, step.categories_, strict=True):
            if name is not None:
                _add_categories(name, categories, step.handle_unknown != "error", columns)
        return []
    _add_numbers(sources, columns)
    return []


def _add_numbers(sources: Sources, columns: dict[str, FrameColumn]) -> None:
    columns.update({name: FrameColumn(NumberSchema(name)) for name in sources if name is not None})


def _add_categories(
    name: str, categories: Array, accepts_unseen: bool, columns: dict[str, FrameColumn]
) -> None:
    if name in columns:
        return
    is_missing = pd.isna(categories)
    present = categories[~is_missing]
    if all(isinstance(category, int | float) for category in present.tolist()):
        present = np.array(present.tolist()) + 0  # Booleans equal 0 and 1.
    # An integer code is a float where the column had missing cells.
    spellings = [str(each).removesuffix(".0") if isinstance(each, float) else str(each) for each in present]
    missing_value = categories[is_missing][0] if is_missing.any() and present.dtype == object else np.nan
    schema = CategorySchema(name, spellings, is_declared=True)
    columns[name] = FrameColumn(schema, present, missing_value, accepts_unseen)
