"""The columns that a cost expression names, parsed under the table's schema."""

from collections.abc import Sequence

import numpy as np

from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.preprocessing.raw_table import TableLike
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import FloatArray
from minrisk.targets.cost_columns import validate_cost_values


def parse_cost_columns(encoder: TableEncoder, X: TableLike | ParsedTable, names: Sequence[str]) -> FloatArray:
    """Return the unscaled values of the columns `names`: (n_samples, n_columns). A missing value raises."""
    return validate_cost_values(np.column_stack([encoder.parse_numbers(X, name) for name in names]), names)
