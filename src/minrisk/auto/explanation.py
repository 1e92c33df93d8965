"""Attributes each decision of an `AutoClassifier` to the raw columns of its row."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from numbers import Integral

import numpy as np
import pandas as pd
import scipy.sparse as sp

from minrisk.auto.cost_columns import parse_cost_columns
from minrisk.decision.bayes import maximize_score
from minrisk.decision.policy import DecisionPolicy
from minrisk.estimators.base import CostClassifier
from minrisk.estimators.convex import ConvexClassifier
from minrisk.predictors.linear import LinearPredictor
from minrisk.preprocessing.feature_matrix import MAX_DENSE_WIDTH, MIN_DENSE_PROPORTION
from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.preprocessing.parsing import convert_to_text, is_mixed
from minrisk.preprocessing.raw_table import RawTable, TableLike
from minrisk.preprocessing.schema import ABSENT
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import Array, FloatArray, IndexArray, Matrix

MAX_BASELINE_ROWS = 10_000
# Temporary arrays have about this many entries.
BATCH_ENTRIES = 2**21
QUADRATURE_NODE_COUNT = 32
DIFFERENCE_STEP = 1e-5
# Shapley values average over at most this many orders of the columns, and over fewer for many columns.
MAX_ORDER_COUNT = 24
MAX_EVALUATIONS_PER_ROW = 256


@dataclass(frozen=True, eq=False)
class Advantage:
    """The advantage of each row's action over its next best one, as a function of the class scores.

    It is a difference of expected costs or, for a model without a `policy`, of scores.
    """

    policy: DecisionPolicy | None
    cost_values: FloatArray | None
    actions: IndexArray
    alternatives: IndexArray

    @classmethod
    def from_scores(
        cls, policy: DecisionPolicy | None, cost_values: FloatArray | None, scores: Array
    ) -> Advantage:
        """Return the advantage of the actions that `scores` give."""
        actions = maximize_score(scores) if policy is None else policy.select_actions(scores, cost_values)
        utilities = _compute_utilities(policy, cost_values, scores).copy()
        utilities[np.arange(len(actions)), actions] = -np.inf
        return cls(policy, cost_values, actions, utilities.argmax(axis=1))

    def evaluate_scores(self, scores: Array, rows: IndexArray) -> FloatArray:
        """Return the advantage under `scores[i]` for the actions and the costs of the row `rows[i]`."""
        cost_values = None if self.cost_values is None else self.cost_values[rows]
        utilities = _compute_utilities(self.policy, cost_values, scores)
        indices = np.arange(len(rows))
        return utilities[indices, self.actions[rows]] - utilities[indices, self.alternatives[rows]]


def compute_baseline(encoder: TableEncoder, table: ParsedTable, weights: FloatArray) -> FloatArray:
    """Return the features of the row of medians, most frequent categories and empty texts."""
    rows = np.flatnonzero(weights)
    rows = rows[:: -(-len(rows) // MAX_BASELINE_ROWS)]
    weights = weights[rows]
    typical = np.full((len(table.columns), 1), np.nan)
    for index, column in enumerate(table.columns):
        values = table.values[index, rows]
        is_present = ~np.isnan(values)
        if not is_present.any():
            continue
        distinct, inverse = np.unique(values[is_present], return_inverse=True)
        totals = np.bincount(inverse, weights[is_present])
        median_index = np.searchsorted(totals.cumsum(), totals.sum() / 2)
        typical[index] = distinct[totals.argmax() if column.kind == "category" else median_index]
    blocks = {index: sp.csr_matrix((1, block.shape[1])) for index, block in table.blocks.items()}
    return _convert_to_dense(encoder.encode(ParsedTable(table.columns, typical, blocks)))[0]


def explain_decisions(
    model: CostClassifier,
    policy: DecisionPolicy | None,
    encoder: TableEncoder,
    baseline: FloatArray | None,
    X: TableLike,
    top_k: int | None,
) -> pd.DataFrame:
    """Return the result of `AutoClassifier.explain`. `model` takes the features, and `policy` its scores."""
    if top_k is not None and (isinstance(top_k, bool) or not isinstance(top_k, Integral) or top_k < 1):
        raise ValueError(f"top_k must be a positive integer, or None for every column, not {top_k!r}.")
    table = RawTable(X)
    parsed = encoder.parse(table)
    features = encoder.encode(parsed)
    if baseline is None:  # A version 1 model file has none. Zeros stand for the means, and for no category.
        baseline = np.zeros(features.shape[1])
    is_sparse_input = encoder.columns_[0].kind == "sparse"
    sources = encoder.input_names_ if is_sparse_input else encoder.sources_
    feature_columns, names = pd.factorize(np.array(sources, object))
    cost_columns = () if policy is None else policy.costs.columns
    cost_values = parse_cost_columns(encoder, parsed, cost_columns) if cost_columns else None

    shape = (len(table), min(top_k or len(names), len(names)))
    columns = np.empty(shape, np.intp)
    contributions = np.empty(shape)
    predictor = model.predictor if isinstance(model, ConvexClassifier) else None
    path_entries = 2 * QUADRATURE_NODE_COUNT * len(model.order_) ** 2
    batch_size = max(BATCH_ENTRIES // max(len(baseline), path_entries), 1)
    for start in range(0, len(table), batch_size):
        rows = slice(start, start + batch_size)
        scores = model.map_scores(features[rows], np.asarray)
        advantage = Advantage.from_scores(policy, None if cost_values is None else cost_values[rows], scores)
        batch = _convert_to_dense(features[rows])
        if isinstance(predictor, LinearPredictor):
            by_column = _attribute_linear(predictor, advantage, batch, baseline, feature_columns)
        else:
            by_column = _attribute_shapley(model, advantage, batch, baseline, feature_columns)
        columns[rows] = np.argsort(-np.abs(by_column), axis=1, kind="stable")[:, : shape[1]]
        contributions[rows] = np.take_along_axis(by_column, columns[rows], axis=1)

    row_indices = np.repeat(np.arange(shape[0]), shape[1])
    table_indices = np.arange(len(names)) if is_sparse_input else encoder.schema_.locate_columns(table)
    return pd.DataFrame(
        {
            "row": row_indices,
            "column": names[columns.ravel()],
            "value": pd.Series(_read_cells(table, row_indices, table_indices[columns.ravel()]), dtype=object),
            "contribution": contributions.ravel(),
        }
    )


def _attribute_linear(
    predictor: LinearPredictor,
    advantage: Advantage,
    X: FloatArray,
    baseline: FloatArray,
    feature_columns: IndexArray,
) -> FloatArray:
    """Return each column's exact change in the raw outputs, times the advantage's mean gradient in them.

    The mean is over the line from the baseline to the row. With one output, it is the secant's slope.
    """
    differences = X - baseline
    start = predictor.coef @ baseline
    changes = differences @ predictor.coef.T
    row_count, output_count = changes.shape

    def evaluate_raw(raw: FloatArray) -> FloatArray:
        scores = predictor.output.compute_scores(raw.reshape(-1, output_count))
        rows = np.tile(np.arange(row_count), len(scores) // row_count)
        return advantage.evaluate_scores(scores, rows).reshape(raw.shape[:-1])

    gradients = np.zeros(changes.shape)
    if output_count > 1:
        nodes, node_weights = np.polynomial.legendre.leggauss(QUADRATURE_NODE_COUNT)
        path = start + (nodes[:, None, None] + 1) / 2 * changes
        for output, step in enumerate(DIFFERENCE_STEP * np.eye(output_count)):
            slopes = (evaluate_raw(path + step) - evaluate_raw(path - step)) / (2 * DIFFERENCE_STEP)
            gradients[:, output] = node_weights @ slopes / 2
    # The component along the line is known exactly, so the contributions have the exact sum.
    totals = evaluate_raw(start + changes) - evaluate_raw(np.broadcast_to(start, changes.shape))
    residuals = totals - (gradients * changes).sum(axis=1)
    squared_norms = np.square(changes).sum(axis=1)
    gradients += changes * (residuals / np.where(squared_norms > 0, squared_norms, 1))[:, None]
    column_starts = np.unique(feature_columns, return_index=True)[1]
    return np.add.reduceat(differences * (gradients @ predictor.coef), column_starts, axis=1)


def _attribute_shapley(
    model: CostClassifier,
    advantage: Advantage,
    X: FloatArray,
    baseline: FloatArray,
    feature_columns: IndexArray,
) -> FloatArray:
    """Return each column's mean effect as the columns change from the baseline to the row, one at a time."""
    contributions = np.zeros((len(X), feature_columns[-1] + 1))
    for row, values in enumerate(X):
        changed = np.unique(feature_columns[values != baseline])
        if not len(changed):
            continue
        change_steps = _list_change_steps(len(changed))
        # Only the features that are ever nonzero are materialized. Any step suits an unchanged one.
        active = np.flatnonzero((values != 0) | (baseline != 0))
        feature_steps = change_steps[:, np.searchsorted(changed, feature_columns[active]) % len(changed)]
        orders, steps = np.indices((len(change_steps), len(changed) + 1)).reshape(2, -1)
        path = []
        for batch in np.array_split(np.arange(len(steps)), -(-len(steps) * len(active) // BATCH_ENTRIES)):
            is_changed = feature_steps[orders[batch]] < steps[batch, None]
            mixed = _expand_features(
                np.where(is_changed, values[active], baseline[active]), active, len(values)
            )
            path.append(
                advantage.evaluate_scores(model.map_scores(mixed, np.asarray), np.full(len(batch), row))
            )
        effects = np.diff(np.concatenate(path).reshape(len(change_steps), -1))
        contributions[row, changed] = np.take_along_axis(effects, change_steps, axis=1).mean(axis=0)
    return contributions


@lru_cache(maxsize=256)
def _list_change_steps(column_count: int) -> IndexArray:
    """Return the step at which each column changes, in every order or in fixed pairs of opposite ones."""
    if math.factorial(min(column_count, MAX_ORDER_COUNT)) <= MAX_ORDER_COUNT:
        return np.array(list(permutations(range(column_count))))
    pair_count = max(min(MAX_ORDER_COUNT, MAX_EVALUATIONS_PER_ROW // column_count) // 2, 1)
    steps = np.random.default_rng(0).random((pair_count, column_count)).argsort(axis=1)
    return np.concatenate([steps, column_count - 1 - steps])


def _expand_features(values: FloatArray, features: IndexArray, width: int) -> Matrix:
    """Return the matrix whose columns `features` are `values`. It is sparse if it is wide and mostly zero."""
    compact = sp.csr_matrix(values)
    matrix = sp.csr_matrix((compact.data, features[compact.indices], compact.indptr), (len(values), width))
    return (
        matrix
        if width > MAX_DENSE_WIDTH and len(features) < MIN_DENSE_PROPORTION * width
        else matrix.toarray()
    )


def _compute_utilities(policy: DecisionPolicy | None, cost_values: FloatArray | None, scores: Array) -> Array:
    return scores if policy is None else -policy.compute_penalized_costs(scores, cost_values)


def _convert_to_dense(matrix: Matrix) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _read_cells(table: RawTable, rows: IndexArray, columns: IndexArray) -> list[object]:
    """Return the cells at the pairs of `rows` and `columns`, with None for an empty one."""
    cells: list[object] = [None] * len(rows)
    for index in np.unique(columns[columns != ABSENT]):
        entries = np.flatnonzero(columns == index)
        column = table.get_column(index).take(rows[entries])
        for entry, cell in zip(
            entries, (convert_to_text(column) if is_mixed(column) else column).to_pylist(), strict=True
        ):
            cells[entry] = cell
    return cells
