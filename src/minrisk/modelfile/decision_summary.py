"""The actions, costs and constraints of a fitted classifier, as `fit` and `show` print them."""

from collections.abc import Iterator

from minrisk.estimators.base import CostClassifier
from minrisk.runtime.text_blocks import Block, TextTable, format_number, tabulate_matrix
from minrisk.targets.cost_table import CostTable
from minrisk.targets.cost_text import format_linear_form


def describe_decisions(model: CostClassifier) -> Iterator[Block]:
    """Yield the actions that are not the classes, the cost table, the constraints and the coverage."""
    costs = model.policy.costs
    actions = costs.actions.tolist()
    if not costs.predicts_classes:
        yield f"\nActions: {', '.join(map(str, actions))}"
    cells = [
        [_format_cost(costs, rank, index) for index in range(len(actions))]
        for rank in range(len(model.order_))
    ]
    yield from tabulate_matrix(
        "Costs", model.order_.tolist(), cells, None if costs.predicts_classes else actions
    )
    yield from _describe_constraints(model)
    if (coverage := model.constraint_settings.coverage) is not None:
        output = "interval from `lower` to `upper`" if model.has_ordered_levels else "`prediction_set`"
        yield (f"\nThe {output} holds the true label in {_format_percent(coverage)} of new rows or more.")


def _format_cost(costs: CostTable, rank: int, action_index: int) -> float | str:
    constant = float(costs.constant[rank, action_index])
    if costs.coefficients is None or not costs.coefficients[:, rank, action_index].any():
        return constant
    coefficients = costs.coefficients[:, rank, action_index].tolist()
    return format_linear_form({**dict(zip(costs.columns, coefficients, strict=True)), None: constant})


def _describe_constraints(model: CostClassifier) -> Iterator[Block]:
    settings = model.constraint_settings
    if not (settings.max_rate or settings.min_recall):
        return
    rows = [("constraint", "on held-out rows", "adds to the mean cost")]
    for constraint in vars(model)["constraints_"].itertuples():
        limit = _format_percent(constraint.limit)
        if constraint.constraint == "max_rate":
            statement = f"rate of {constraint.label} at most {limit}"
        else:
            has_higher_levels = model.has_ordered_levels and constraint.label != model.order_[-1]
            statement = f"recall of {constraint.label}{' or higher' * has_higher_levels} at least {limit}"
        rows.append((statement, f"{constraint.achieved:.1%}", format_number(constraint.added_cost)))
    yield ""
    yield TextTable(rows, right_aligned=[1, 2])
    if settings.confidence is not None:
        yield f"Each recall holds on new rows with {_format_percent(settings.confidence)} confidence."
    elif settings.min_recall:
        yield "On new rows, a recall that binds is as likely to fall short as not. See --confidence."


def _format_percent(proportion: float) -> str:
    return f"{100 * proportion:.10g}%"
