"""The cost of each action for each true class, which may be linear in some columns of the row."""

from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real

import narwhals as nw
import numpy as np
from narwhals.typing import IntoDataFrame

from minrisk.runtime.arrays import Array, CostLike, Label, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.cost_expression import LinearForm, parse_cost_expression
from minrisk.targets.cost_matrix import build_cost_matrix, compute_row_regret
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels
from minrisk.targets.per_level import list_spellings, locate_levels, split_row_labels


@dataclass(frozen=True, eq=False)
class CostTable:
    """cost[class, action] = constant + sum_c values[c] * coefficients[c], with the classes in rank order.

    If the actions are exactly the classes, they are in rank order too. Otherwise, in the user's order.
    """

    actions: Array
    action_ranks: Array  # the rank of the class that each action names, or -1
    constant: Array  # (n_classes, n_actions)
    columns: tuple[str, ...] = ()
    coefficients: Array | None = None  # (n_columns, n_classes, n_actions)

    @classmethod
    def from_matrix(cls, matrix: Array, order: Array) -> CostTable:
        """Return the table whose actions are the classes `order`."""
        return cls(order, np.arange(len(order)), matrix)

    @property
    def predicts_classes(self) -> bool:
        """Whether the actions are exactly the classes."""
        return len(self.actions) == len(self.constant) and self.action_ranks.min() >= 0

    def find_action(self, label: Label, name: str) -> int:
        """Return the index of the action `label`, which the parameter `name` holds."""
        actions = self.actions.tolist()
        if label not in actions:
            raise ValueError(
                f"{name} holds {label!r}, which is not among the actions {format_values(actions)}."
            )
        return actions.index(label)

    def encode_actions(self, predicted: VectorLike, name: str = "predicted") -> Array:
        """Return the index of each row's action."""
        labels = read_labels(predicted, name, allow_mixed=True)
        indices = [self.find_action(label, name) for label in labels.distinct.tolist()]
        return np.array(indices, dtype=np.intp).take(labels.index)

    def compute_row_costs(self, ranks: Array, values: Array | None) -> Array:
        """Return each row's cost of each action, from its true class and its values of `columns`."""
        costs = self.constant[ranks]
        for column_values, coefficients in self._pair_terms(values):
            costs += column_values[:, None] * coefficients[ranks]
        return costs

    def compute_expected_costs(self, probabilities: Array, values: Array | None) -> Array:
        """Return each row's expected cost of each action, as a column-major array."""
        costs = self.constant.T @ probabilities.T
        for column_values, coefficients in self._pair_terms(values):
            costs += column_values * (coefficients.T @ probabilities.T)
        return costs.T

    def _pair_terms(self, values: Array | None) -> list[tuple[Array, Array]]:
        if self.coefficients is None:
            return []
        if values is None:
            raise ValueError(f"The cost depends on the columns {format_values(self.columns)}, so it needs X.")
        return list(zip(values.T, self.coefficients, strict=True))


def average_costs_by_level(row_costs: Array, ranks: Array, weights: Array, level_count: int) -> Array:
    """Return each level's weighted mean of `row_costs`, which is 0 for a level with no weight."""
    totals = np.column_stack([np.bincount(ranks, weights * costs, level_count) for costs in row_costs.T])
    level_weights = np.bincount(ranks, weights, level_count)
    return totals / np.where(level_weights > 0, level_weights, 1)[:, None]


def build_cost_table(cost: CostLike, levels: Levels) -> CostTable:
    """Validate any form of `cost`. Only a data frame can have other actions or expressions."""
    frame = None
    if not (isinstance(cost, str | np.ndarray) or callable(cost)):
        frame = nw.from_native(cost, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return CostTable.from_matrix(build_cost_matrix(cost, levels), levels.order)
    row_labels, frame = split_row_labels(frame, levels)
    if row_labels is None:
        row_labels = list(frame.columns)  # The rows of a square table with no index follow its columns.
        if len(frame) != len(row_labels):
            raise ValueError("cost must have the true labels in its index or its first column.")
    rows = locate_levels(row_labels, levels, "The rows of cost")
    columns, action_ranks = _select_actions(list(frame.columns), row_labels, levels)
    actions = _label_actions([frame.columns[column] for column in columns], action_ranks, levels)
    forms = _parse_cells(frame, rows, columns, levels)
    names = tuple(dict.fromkeys(name for form in forms for name in form if name is not None))
    terms = np.array([[form.get(name, 0.0) for form in forms] for name in (None, *names)])
    terms = terms.reshape(len(names) + 1, len(rows), len(columns))
    table = CostTable(actions, action_ranks, terms[0], names, terms[1:] if names else None)
    if table.predicts_classes and not names:
        compute_row_regret(table.constant, np.arange(len(levels)), levels, "cost")
    elif (terms == terms[..., :1]).all():
        raise ValueError("cost is the same for every action, so there is nothing to decide.")
    return table


def _select_actions(
    headings: list[Label], row_labels: list[Label], levels: Levels
) -> tuple[list[int], Array]:
    """Return the indices of the columns that are actions, and the rank of the class that each names."""
    if len(set(headings)) < len(headings):
        raise ValueError(f"The columns of cost repeat a label: {format_values(headings)}.")
    rank_by_spelling = {
        key: rank for label, rank in levels.rank_by_label.items() for key in list_spellings(label)
    }
    row_spellings = {key for label in row_labels for key in list_spellings(label)}
    # A label that has a row and a column but is not a level belongs to a larger table.
    columns = [
        index for index, name in enumerate(headings) if name in rank_by_spelling or name not in row_spellings
    ]
    ranks = np.array([rank_by_spelling.get(headings[column], -1) for column in columns], dtype=np.intp)
    if not (ranks < 0).any():
        return locate_levels(headings, levels, "The columns of cost"), np.arange(len(levels))
    other_actions = [headings[column] for column, rank in zip(columns, ranks, strict=True) if rank < 0]
    _validate_action_names(
        other_actions, np.delete(levels.order, ranks[ranks >= 0]).tolist(), bool((ranks >= 0).any())
    )
    return columns, ranks


def _validate_action_names(actions: list[Label], missing_labels: list[Label], names_a_class: bool) -> None:
    """Raise if a heading is probably a misspelled class or a default column number, and not an action."""
    label_by_text = {str(label).strip().casefold(): label for label in missing_labels}
    for action in actions:
        if not isinstance(action, str):
            raise ValueError(
                f"cost has the column {action!r}, which is not a class. Other actions need text names."
            )
        # Where no heading is a class, similar names such as "approve" and "approved" are intended.
        matches = get_close_matches(action.strip().casefold(), label_by_text, 1, 0.75 if names_a_class else 1)
        if matches:
            raise ValueError(
                f"cost has the column {action!r}, and none for the class {label_by_text[matches[0]]!r}. "
                "Spell the class exactly, or give the action a distinct name."
            )


def _label_actions(headings: list[Label], action_ranks: Array, levels: Levels) -> Array:
    if action_ranks.min() >= 0:
        return levels.order
    labels = levels.order.tolist()
    actions = [
        heading if rank < 0 else labels[rank] for heading, rank in zip(headings, action_ranks, strict=True)
    ]
    return np.array(actions, dtype=object)


def _parse_cells(
    frame: nw.DataFrame[IntoDataFrame], rows: list[int], columns: list[int], levels: Levels
) -> list[LinearForm]:
    """Return the selected cells, row by row."""
    cells = frame.rows()
    forms: list[LinearForm] = []
    for label, row in zip(levels.order.tolist(), rows, strict=True):
        for column in columns:
            cell = cells[row][column]
            if isinstance(cell, Real) and np.isfinite(float(cell)):
                forms.append({None: float(cell)})
                continue
            location = f"in row {label!r}, column {frame.columns[column]!r}"
            if cell is None or isinstance(cell, Real):
                raise ValueError(f"cost holds NaN or infinity, {location}.")
            try:
                forms.append(parse_cost_expression(str(cell)))
            except ValueError as error:
                raise ValueError(f"cost holds {str(cell)[:80]!r} {location}, but {error}.") from None
    return forms
