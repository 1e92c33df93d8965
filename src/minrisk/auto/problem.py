"""Validation of the input of `AutoClassifier.fit`, and the defaults that it implies."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from minrisk import costs
from minrisk.auto.cost_columns import parse_cost_columns
from minrisk.auto.holdout import Holdout, describe_holdout, read_holdout, validate_sampled_cv
from minrisk.auto.leakage import describe_suspect_columns, find_copy_groups
from minrisk.auto.monotonic import MonotoneFeatures, locate_monotone_features, read_monotonic_signs
from minrisk.auto.parameters import AutoParameters
from minrisk.auto.portfolio import (
    PORTFOLIO,
    FamilySpec,
    LabelProfile,
    list_default_families,
    read_family_names,
)
from minrisk.preprocessing.errors import CellError
from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.preprocessing.raw_table import RawTable, TableLike
from minrisk.preprocessing.table_encoder import TableEncoder
from minrisk.runtime.arrays import FloatArray, IndexArray, VectorLike
from minrisk.runtime.messages import format_values
from minrisk.targets.cost_columns import validate_cost_column_names
from minrisk.targets.cost_matrix import resolve_cost
from minrisk.targets.errors import RowError
from minrisk.targets.labels import read_labels
from minrisk.targets.target import Target, read_target


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows that have weight. Their weights have a mean of 1, so that the given scale has no effect."""

    encoder: TableEncoder
    table: ParsedTable
    target: Target
    cost_values: FloatArray | None  # of the columns that a cost expression names
    holdout: Holdout
    monotone: MonotoneFeatures
    is_ordered: bool
    families: list[str]
    notes: list[str]  # on what was assumed


def read_time_limit(time_limit: float | None) -> float:
    """Return the time limit in seconds, which is infinite for None."""
    if time_limit is None:
        return math.inf
    if isinstance(time_limit, bool) or not (isinstance(time_limit, Real) and float(time_limit) > 0):
        raise ValueError(f"time_limit must be a positive number of seconds, or None, not {time_limit!r}.")
    return float(time_limit)


def read_problem(
    parameters: AutoParameters,
    X: TableLike,
    y: VectorLike,
    sample_weight: VectorLike | None,
    groups: VectorLike | None,
    *,
    is_sample: bool = False,
) -> Problem:
    """Validate and parse the arguments of `fit`. With `is_sample`, the model will be refitted out of core."""
    parameters.constraint_settings.validate()
    table = RawTable(X)
    requested = read_family_names(parameters.models)
    ordinal_families = [name for name in requested if PORTFOLIO[name].requires_order]
    is_ordered = bool(ordinal_families) or _implies_order(parameters, y)
    target = read_target(
        y,
        sample_weight,
        order=parameters.order,
        positions=parameters.positions,
        cost="zero_one" if parameters.cost is costs.zero_one else resolve_cost(parameters.cost, is_ordered),
        priors=parameters.priors,
        ordered_model=f"The model {ordinal_families[0]!r}" if ordinal_families else "",
    )
    if is_ordered:
        _ = target.levels.positions  # An outlying level raises here, rather than in every family.
    if len(table) != len(target.ranks):
        raise ValueError(f"X has {len(table)} rows, but y has {len(target.ranks)} labels.")
    notes = _describe_assumptions(target, is_ordered, has_cost=parameters.cost is not None)
    monotonic_signs = read_monotonic_signs(parameters.monotonic_cst)
    if monotonic_signs:
        notes += _describe_monotonic_signs(monotonic_signs, target, is_ordered, is_sample)
    families = _select_families(parameters, requested, target, is_ordered, is_sample, notes)
    if is_sample:
        validate_sampled_cv(parameters)
    holdout = read_holdout(parameters, X, table, target, groups)

    rows = np.flatnonzero(target.sample_weight)
    weights = target.sample_weight[rows] / target.sample_weight[rows].mean()
    target = replace(target, ranks=target.ranks[rows], sample_weight=weights, observation_count=len(rows))
    cost_columns = target.cost_table.columns
    validate_cost_column_names(cost_columns, table.names)
    encoder = _build_encoder(parameters)
    with _renumber_row_errors(rows):
        weighted_table = table if len(rows) == len(table) else table.take(rows)
        parsed = encoder.fit_parse(weighted_table, weights, numeric_names=cost_columns)
        cost_values = parse_cost_columns(encoder, parsed, cost_columns) if cost_columns else None
    if cost_columns:
        target = replace(target, row_costs=target.cost_table.compute_row_costs(target.ranks, cost_values))
    if encoder.text_start_ is not None and not requested:
        families = [name for name in families if not PORTFOLIO[name].has_kernel]
    monotone = locate_monotone_features(monotonic_signs, encoder)
    holdout = holdout.select_rows(rows)
    notes += describe_holdout(parameters)
    copy_groups = find_copy_groups(parsed, target.ranks)
    is_unrestricted = holdout.groups is None and holdout.times is None and holdout.folds is None
    if copy_groups is not None and is_unrestricted:
        holdout = replace(holdout, groups=copy_groups)
        copy_count = len(rows) - copy_groups.max() - 1
        notes.append(f"{copy_count:,} rows are copies of others, so equal rows were held out together.")
    notes += encoder.notes_
    notes += describe_suspect_columns(
        parsed, target.ranks, copy_groups, is_ordered=is_ordered, reports_entities=is_unrestricted
    )
    return Problem(encoder, parsed, target, cost_values, holdout, monotone, is_ordered, families, notes)


@contextmanager
def _renumber_row_errors(rows: IndexArray) -> Iterator[None]:
    """Make an error about the subset `rows` of a table name the rows of the whole table."""
    try:
        yield
    except CellError as error:
        row_indices = rows[list(error.row_indices)].tolist()
        raise type(error)(error.column_name, error.expected, row_indices, error.cells, error.option) from None
    except RowError as error:
        raise error.with_row(int(rows[error.row])) from None


def _select_families(
    parameters: AutoParameters,
    requested: list[str],
    target: Target,
    is_ordered: bool,
    is_sample: bool,
    notes: list[str],
) -> list[str]:
    """Return the families that can solve the problem, and add a note for each requested one that cannot."""
    names = requested or list_default_families(LabelProfile(is_ordered, len(target.levels)))
    if is_sample and not requested:
        specs = {name: PORTFOLIO[name] for name in names}
        names = [
            name
            for name, spec in specs.items()
            if spec.capabilities.supports_out_of_core and not spec.has_kernel
        ]
    reasons = {name: _find_exclusion_reason(PORTFOLIO[name], parameters, target, is_sample) for name in names}
    exclusions = [f"Left out {name}: {reason}." for name, reason in reasons.items() if reason]
    if len(exclusions) == len(names):
        raise ValueError(f"No family in models applies. {' '.join(exclusions)}")
    if requested:
        notes += exclusions
    return [name for name in names if not reasons[name]]


def _find_exclusion_reason(
    spec: FamilySpec, parameters: AutoParameters, target: Target, is_sample: bool
) -> str:
    capabilities = spec.capabilities
    if not (target.cost_table.predicts_classes or capabilities.supports_actions):
        return "it predicts only classes, and cost has other actions"
    if read_monotonic_signs(parameters.monotonic_cst) and not spec.supports_monotonic_cst(len(target.levels)):
        return "it cannot guarantee monotonic_cst"
    if not capabilities.has_probabilities:
        if parameters.constraint_settings.needs_validation_set:
            return "it has no probabilities, which max_rate, min_recall and coverage need"
        if is_sample and target.cost_table.columns:
            return "it cannot be trained out of core on a cost that depends on the row"
    return ""


def _describe_monotonic_signs(
    signs: dict[Hashable, int], target: Target, is_ordered: bool, is_sample: bool
) -> list[str]:
    """Return a note on each direction. Raise if the labels or the table do not admit the constraints."""
    order = target.levels.order.tolist()
    if not is_ordered and len(order) > 2:
        raise ValueError("A monotonic constraint needs ordered labels, or two classes. Give their order.")
    if is_sample:
        raise ValueError("A monotonic constraint needs all the rows in memory. Fit it to a smaller table.")
    event = repr(order[1]) if len(order) == 2 else "any level or a higher one"
    return [
        f"As any of {format_values(labels)} rises, the probability of {event} never {verb}."
        for direction, verb in [(1, "falls"), (-1, "rises")]
        if (labels := [label for label, sign in signs.items() if sign == direction])
    ]


def _build_encoder(parameters: AutoParameters) -> TableEncoder:
    kinds = dict(parameters.kinds or {})
    if parameters.group_column is not None:
        kinds[parameters.group_column] = "ignore"
    return TableEncoder(kinds=kinds or None, decimal=parameters.decimal, day_first=parameters.day_first)


def _implies_order(parameters: AutoParameters, y: VectorLike) -> bool:
    cost = parameters.cost
    if isinstance(cost, str):
        depends_on_distance = cost in ("absolute", "squared")
    else:
        depends_on_distance = callable(cost) and cost is not costs.zero_one
    return depends_on_distance or parameters.order is not None or bool(read_labels(y).declared_order)


def _describe_assumptions(target: Target, is_ordered: bool, *, has_cost: bool) -> list[str]:
    order = target.levels.order
    if is_ordered:
        notes = [f"Treated the labels as ordered, lowest first: {format_values(order)}."]
    else:
        advice = " If they have an order, give it." if len(order) > 2 else ""
        notes = [f"Treated the labels {format_values(order)} as unordered.{advice}"]
    if not has_cost:
        default_cost = "the distance between the true and the predicted level" if is_ordered else "1"
        notes.append(f"No cost was given, so a mistake costs {default_cost}.")
    if len(absent := np.setdiff1d(np.arange(len(order)), target.present)):
        notes.append(f"No row with weight has the labels {format_values(order[absent])}.")
    return notes
