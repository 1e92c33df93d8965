"""Permutation importance: the increase in the mean cost when one column is shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, cast

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.report.sampling import NORMAL_QUANTILE_95
from minrisk.runtime.arrays import FloatArray, IndexArray, Matrix, MatrixLike
from minrisk.targets.evaluation import EvaluationSet

# Each column takes one prediction on the sample, so these limits bound the time.
MAX_COLUMNS = 100
MIN_SAMPLE_SIZE = 500
MAX_SAMPLE_SIZE = 5000
MAX_SAMPLE_CELLS = 5_000_000
MAX_DRAWS_PER_ROW = 20
SIGNIFICANCE_LEVEL = 0.05

type Table = nw.DataFrame | Matrix


class ColumnImportance(NamedTuple):
    """The increase in the mean cost when the column `name` is permuted."""

    name: str
    cost_increase: float
    standard_error: float

    @property
    def interval(self) -> tuple[float, float]:
        """The approximate 95% confidence interval of `cost_increase`."""
        margin = NORMAL_QUANTILE_95 * self.standard_error
        return self.cost_increase - margin, self.cost_increase + margin


@dataclass(frozen=True)
class PermutationImportances:
    """The permuted columns, most important first, of a table that has `total_column_count` columns."""

    columns: list[ColumnImportance]
    total_column_count: int

    def select_significant(self) -> list[ColumnImportance]:
        """Return the columns that pass a one-sided test with Bonferroni's correction."""
        critical_value = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / len(self.columns))
        return [
            column for column in self.columns if column.cost_increase > critical_value * column.standard_error
        ]


def is_table(X: MatrixLike | ParsedTable) -> bool:
    """Return whether `X` is two-dimensional, unlike a list of documents or a stack of images."""
    if isinstance(X, ParsedTable):
        return True
    # np.shape reads the `shape` of any frame or matrix, but would convert all of a list.
    shaped = X[:1] if isinstance(X, Sequence) else X
    return len(np.shape(cast(ArrayLike, shaped))) == 2


def compute_permutation_importances(
    model: BaseEstimator,
    X: MatrixLike | ParsedTable,
    evaluation_set: EvaluationSet,
    groups: IndexArray | None = None,
) -> PermutationImportances:
    """Return the importance of each column, or of the `MAX_COLUMNS` most associated with the predictions."""
    table = _to_table(X)
    rows = _sample_rows(evaluation_set, _choose_sample_size(table))
    sample = table[rows]
    row_costs = None if evaluation_set.row_costs is None else evaluation_set.row_costs[rows]
    # A row keeps its true costs when a column that they depend on is permuted.
    sample_set = evaluation_set._replace(ranks=evaluation_set.ranks[rows], row_costs=row_costs)
    units = rows if groups is None else groups[rows]
    _, unit_of_draw, draw_counts = np.unique(units, return_inverse=True, return_counts=True)

    def predict_actions(features: Table) -> IndexArray:
        native = nw.to_native(features, pass_through=True)
        model_input = X.with_values(np.asarray(native).T) if isinstance(X, ParsedTable) else native
        return sample_set.ranks_of(model.predict(model_input))

    baseline_actions = predict_actions(sample)
    baseline_costs = sample_set.get_costs(baseline_actions)
    importances = []
    columns = _screen_columns(sample, baseline_actions)
    for column, permuted_sample in zip(columns, _permute_columns(sample, columns), strict=True):
        name = _get_column_name(X, sample, column)
        increases = sample_set.get_costs(predict_actions(permuted_sample)) - baseline_costs
        # Repeated draws of one row or group are dependent, so their residuals are summed.
        unit_residuals = np.bincount(unit_of_draw, increases) - draw_counts * increases.mean()
        standard_error = np.linalg.norm(unit_residuals) / len(rows)
        importances.append(ColumnImportance(name, float(increases.mean()), float(standard_error)))
    importances.sort(key=lambda importance: -importance.cost_increase)
    return PermutationImportances(importances, table.shape[1])


def _to_table(X: MatrixLike | ParsedTable) -> Table:
    """Return `X` in a form that supports indexing by row and by column."""
    if isinstance(X, ParsedTable):
        return X.values.T
    if isinstance(X, sp.sparray | sp.spmatrix):
        return X.tocsr()
    if isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else np.asarray(X)


def _choose_sample_size(table: Table) -> int:
    row_count, cells_per_row = table.shape
    if not isinstance(table, nw.DataFrame | np.ndarray):
        cells_per_row = table.nnz // row_count + 1
    size_for_cell_limit = max(MAX_SAMPLE_CELLS // cells_per_row, MIN_SAMPLE_SIZE)
    return min(MAX_SAMPLE_SIZE, MAX_DRAWS_PER_ROW * row_count, size_for_cell_limit)


def _sample_rows(evaluation_set: EvaluationSet, sample_size: int) -> IndexArray:
    """Return a systematic sample of row indices, proportional to weight and stratified by true level."""
    rows_by_level = evaluation_set.ranks.argsort(kind="stable")
    cumulative_weights = evaluation_set.weights[rows_by_level].cumsum()
    return rows_by_level[np.searchsorted(cumulative_weights, (np.arange(sample_size) + 0.5) / sample_size)]


def _permute_columns(sample: Table, columns: list[int]) -> Iterator[Table]:
    """Yield, for each of `columns`, a copy of `sample` in which that column is permuted."""
    shuffled = sample[np.random.default_rng(0).permutation(sample.shape[0])]
    for column in columns:
        if isinstance(sample, nw.DataFrame):
            yield sample.with_columns(shuffled[:, column])
        else:
            blocks = [sample[:, :column], shuffled[:, [column]], sample[:, column + 1 :]]
            yield sp.hstack(blocks, format="csr") if sp.issparse(sample) else np.hstack(blocks)


def _get_column_name(X: MatrixLike | ParsedTable, table: Table, index: int) -> str:
    if isinstance(X, ParsedTable):
        return X.columns[index].name
    return str(table.columns[index]) if isinstance(table, nw.DataFrame) else f"Column {index + 1}"


def _screen_columns(sample: Table, predicted_ranks: IndexArray) -> list[int]:
    """Return the indices of at most `MAX_COLUMNS` columns. Those that are not numeric have priority."""
    column_count = sample.shape[1]
    if column_count <= MAX_COLUMNS:
        return list(range(column_count))
    associations = np.full(column_count, np.inf)
    if isinstance(sample, nw.DataFrame):
        numeric_columns = [index for index, dtype in enumerate(sample.schema.values()) if dtype.is_numeric()]
        if numeric_columns:
            values = sample[:, numeric_columns].select(nw.all().cast(nw.Float64)).to_numpy()
            associations[numeric_columns] = _compute_eta_squared(values, predicted_ranks)
    elif sample.dtype.kind in "biuf":
        associations[:] = _compute_eta_squared(sample.astype(np.float64), predicted_ranks)
    return np.argsort(-associations, kind="stable")[:MAX_COLUMNS].tolist()


def _compute_eta_squared(values: Matrix, groups: IndexArray) -> FloatArray:
    """Return the proportion of each column's variance that is between the `groups` of rows."""
    if isinstance(values, np.ndarray):  # Centering avoids cancellation in the sums of squares.
        is_finite = np.isfinite(values)
        means = values.sum(axis=0, where=is_finite) / np.maximum(is_finite.sum(axis=0), 1)
        values = np.where(is_finite, values - means, 0.0)
    matrix = sp.csr_array(values)
    row_count = len(groups)
    indicators = sp.csr_array((np.bincount(groups)[groups] ** -0.5, (groups, np.arange(row_count))))
    mean_correction = matrix.sum(axis=0) ** 2 / row_count
    between_groups = (indicators @ matrix).power(2).sum(axis=0) - mean_correction
    total = matrix.power(2).sum(axis=0) - mean_correction
    return np.divide(between_groups, total, out=np.zeros_like(total), where=total > 0)
