"""Given predictions and costs as an evaluation set, where there is no fitted model to supply the actions."""

from collections.abc import Sequence

import narwhals as nw
import numpy as np

from minrisk.runtime.arrays import CostLike, Label, LabelOrder, MatrixLike, Priors, VectorLike
from minrisk.targets.cost_columns import read_cost_columns
from minrisk.targets.cost_table import CostTable, build_cost_table
from minrisk.targets.evaluation import EvaluationSet, align_sample_cost
from minrisk.targets.labels import read_labels
from minrisk.targets.levels import Levels, find_levels
from minrisk.targets.per_level import list_spellings, split_row_labels
from minrisk.targets.weights import LabelMapping, compute_evaluation_weights


def read_predictions(
    y_true: VectorLike,
    y_pred: VectorLike,
    cost: CostLike,
    *,
    X: MatrixLike | None,
    sample_cost: MatrixLike | None,
    sample_weight: VectorLike | None,
    order: LabelOrder | None,
    positions: str,
    priors: Priors | None,
) -> EvaluationSet:
    """Return the rows under `cost`, or under `sample_cost` if it is given.

    Without an order, the levels are the classes that occur in either column or in `priors`.
    """
    true = read_labels(y_true, "y_true")
    cost_frame, sample_frame = (
        table
        if isinstance(table := nw.from_native(each, eager_only=True, pass_through=True), nw.DataFrame)
        else None
        for each in (cost, sample_cost)
    )
    has_actions = cost_frame is not None or sample_frame is not None
    predicted = read_labels(y_pred, "y_pred", allow_mixed=has_actions)
    row_count = len(true.index)
    if row_count != len(predicted.index) or not row_count:
        raise ValueError(f"There are {row_count} true labels and {len(predicted.index)} predictions.")

    columns = [true]
    if isinstance(priors, LabelMapping):
        columns.append(read_labels([label for label, _ in priors.items()]))
    if not has_actions:
        columns.insert(1, predicted)
    elif cost_frame is not None:
        row_labels = split_row_labels(cost_frame, find_levels(columns, order, positions))[0]
        names = set(cost_frame.columns if row_labels is None else row_labels)
        if classes := [
            each for each in predicted.distinct.tolist() if names.intersection(list_spellings(each))
        ]:
            columns.append(read_labels(classes, "y_pred"))
    levels = find_levels(columns, order, positions)
    ranks = levels.encode(true, "y_true")
    if not has_actions:
        levels.get_ranks(predicted.distinct.tolist(), "y_pred")

    if sample_frame is not None and cost_frame is None:
        table = _list_actions(sample_frame.columns, levels, predicted.distinct.tolist())
    else:
        table = build_cost_table("zero_one" if sample_cost is not None and not has_actions else cost, levels)
    row_costs = None
    if sample_cost is not None:
        row_costs = align_sample_cost(sample_cost, table, levels, row_count)
    elif table.columns:
        values = None if X is None else read_cost_columns(X, table.columns)
        if values is not None and len(values) != row_count:
            raise ValueError(f"X has {len(values)} rows, but y_true has {row_count} labels.")
        row_costs = table.compute_row_costs(ranks, values)
    weights = compute_evaluation_weights(levels, ranks, sample_weight, priors)
    return EvaluationSet(levels, table, ranks, weights, priors is not None, levels.declared, row_costs)


def _list_actions(headings: Sequence[Label], levels: Levels, predicted_labels: list[Label]) -> CostTable:
    """Return a table of zeros whose actions are the `headings` of `sample_cost`."""
    labels = [*predicted_labels, *levels.order.tolist()]
    label_by_spelling = {key: label for label in labels for key in list_spellings(label)}
    actions = [label_by_spelling.get(heading, heading) for heading in headings]
    action_ranks = np.array([levels.rank_by_label.get(action, -1) for action in actions])
    zeros = np.zeros((len(levels), len(actions)))
    table = CostTable(np.array(actions, dtype=object), action_ranks, zeros)
    return CostTable.from_matrix(zeros, levels.order) if table.predicts_classes else table
