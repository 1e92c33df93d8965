"""`minrisk fit`."""

import sys
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import minrisk
from minrisk.auto.families import FAMILY_NAMES
from minrisk.cli.constraint_arguments import restate_constraint_errors
from minrisk.cli.label_arguments import format_order_option
from minrisk.cli.options import FitOptions
from minrisk.cli.parser import ALL_FAMILIES
from minrisk.cli.paths import is_standard_output, validate_output
from minrisk.cli.terminal import print_blocks, print_diagnostic, print_result
from minrisk.cli.training_table import FEATURE_FIX, TrainingTable, read_training_table
from minrisk.decision.validation_set import ValidationSet
from minrisk.modelfile.decision_summary import describe_decisions
from minrisk.modelfile.summary import describe_leaderboard
from minrisk.preprocessing.errors import format_values
from minrisk.runtime.text_blocks import format_number
from minrisk.tables.formats import TABLE_SUFFIXES
from minrisk.tables.row_batch import format_row_count
from minrisk.tables.source import PARQUET_SUFFIXES
from minrisk.targets.errors import ContinuousLabelsError, MissingOrderError
from minrisk.targets.weights import compute_row_weights

if TYPE_CHECKING:
    from minrisk.auto.classifier import AutoClassifier


def run_command(options: FitOptions) -> None:
    """Fit a model, save it, and print the comparison of the candidates."""
    _validate_options(options)
    if options.statistics.formula is not None:
        from minrisk.cli.formula_fit import run_formula_fit

        run_formula_fit(options)
        return
    assert options.output is not None
    connection: AbstractContextManager[None] = nullcontext()
    if options.search.scheduler is not None:
        from minrisk.cli.partitions import connect_to_cluster

        connection = connect_to_cluster(options.search.scheduler)
    with connection:
        table = read_training_table(options)
        for note in table.notes:
            print_diagnostic(note)
        model, row_count = fit_model(table, options)
    minrisk.save(model, options.output)
    for note in model.notes_:
        print_diagnostic(note)
    with redirect_stdout(sys.stderr) if is_standard_output(options.output) else nullcontext():
        print_blocks(describe_leaderboard(model))
        if model.max_rate or model.min_recall:
            cost = format_number(_compute_constrained_cost(model))
            print_result(f"\nThose costs ignore the constraints. Under them, the model chosen costs {cost}.")
        if isinstance(table.cost, pd.DataFrame) or table.constraints.needs_validation_set:
            print_blocks(describe_decisions(model))
        print_result(f"\nSaved {options.output}, fitted on {format_row_count(row_count)}.")


def fit_model(table: TrainingTable, options: FitOptions) -> tuple[AutoClassifier, int]:
    """Return the fitted model, and the number of rows that it was fitted on."""
    model = _build_model(table, options)
    target_name = table.labeled.labels.name
    try:
        with table.file.locate_cell_errors(table.labeled.rows, FEATURE_FIX), restate_constraint_errors():
            if table.is_sample:
                from minrisk.cli.partitions import fit_partitions

                return model, fit_partitions(model, table, on_cluster=options.search.scheduler is not None)
            model.fit(table.features, table.labeled.labels, sample_weight=table.sample_weight)
            return model, len(table.labeled.rows)
    except MissingOrderError:
        # Value labels name numeric codes, which give an order as any other numeric labels do.
        code_order = table.file.get_code_order(table.roles.target)
        if code_order is None or table.order is not None:
            raise ValueError(
                f"This model or cost needs the order of the labels in {target_name!r}.\n"
                f"Rearrange them, lowest first, in {format_order_option(table.labeled.levels)}"
            ) from None
    except ContinuousLabelsError:
        raise ValueError(
            f"Column {target_name!r} has fractional values, such as {format_values(table.labeled.levels, 3)}."
            "\nIf they are levels, list them in --order. If it is a measurement, bin it into levels first."
        ) from None
    order = [label for label in code_order if label in table.labeled.levels]
    print_diagnostic(f"Ordered the labels of {target_name!r} by their codes: {' < '.join(order)}.")
    return fit_model(replace(table, order=list(order)), options)


def _build_model(table: TrainingTable, options: FitOptions) -> AutoClassifier:
    family = _normalize_family(options.search.family)
    names = table.file.names
    roles = table.roles
    kinds: dict[Hashable, str] = {names[index]: "category" for index in roles.categories}
    kinds |= {names[index]: "text" for index in roles.texts}
    kinds |= {names[index]: "ignore" for index in roles.inputs if index not in roles.features}
    return minrisk.AutoClassifier(
        order=table.order,
        cost=table.cost,
        priors=table.priors,
        time_limit=options.search.time_limit,
        models=None if family == ALL_FAMILIES else [family],
        positions=options.labels.positions,
        kinds=kinds or None,
        monotonic_cst=_read_monotonic_signs(table, options) or None,
        group_column=None if roles.group is None else names[roles.group],
        time_column=None if roles.time is None else names[roles.time],
        **table.constraints._asdict(),
    )


def _read_monotonic_signs(table: TrainingTable, options: FitOptions) -> dict[Hashable, int]:
    """Return 1 for each column of --increasing, and -1 for each of --decreasing."""
    signs: dict[Hashable, int] = {}
    columns = options.columns
    for option, names, sign in [
        ("--increasing", columns.increasing, 1),
        ("--decreasing", columns.decreasing, -1),
    ]:
        for index in map(table.file.find_column, names):
            name = table.file.names[index]
            if index not in table.roles.features:
                raise ValueError(f"{option} names {name!r}, which is not a feature.")
            if signs.setdefault(name, sign) != sign:
                raise ValueError(f"--increasing and --decreasing both name {name!r}.")
    return signs


def _compute_constrained_cost(model: AutoClassifier) -> float:
    """Return the mean cost of the constrained actions on the held-out rows."""
    validation: ValidationSet = vars(model)["validation_set_"]
    policy = model.policy
    cost_values = validation.get_cost_values(policy.costs.columns)
    actions = policy.select_actions(validation.log_probabilities, cost_values)
    costs = policy.costs.compute_row_costs(validation.ranks, cost_values)
    weights = compute_row_weights(validation.ranks, validation.sample_weight, policy.priors)
    return float(weights @ costs[np.arange(len(costs)), actions])


def _normalize_family(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _validate_options(options: FitOptions) -> None:
    """Raise for the errors that can be detected before any table is read."""
    search = options.search
    choices = (ALL_FAMILIES, *FAMILY_NAMES)
    if _normalize_family(search.family) not in choices:
        raise ValueError(f"Unknown --model {search.family!r}. Choose among {', '.join(choices)}.")
    if not search.time_limit > 0:
        raise ValueError(f"--time-limit must be a positive number of seconds, not {search.time_limit:g}.")
    if options.output is None:
        return
    validate_output(options.output, [options.data, *options.labels.input_paths])
    if options.output.suffix.lower() in TABLE_SUFFIXES and options.output.exists():
        raise ValueError(
            f"-o names the model file, and would replace the table {options.output}. Choose another name."
        )
    is_parquet = options.data.is_dir() or options.data.suffix.lower() in PARQUET_SUFFIXES
    if search.scheduler is not None and not is_parquet:
        raise ValueError(f"--scheduler needs a Parquet file or a directory of them, not {options.data}.")
