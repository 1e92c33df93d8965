"""`minrisk fit --formula`."""

import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace

import pandas as pd

import minrisk
from minrisk.cli.errors import rename_parameters
from minrisk.cli.formula_table import TrainingFrame, read_training_frame
from minrisk.cli.label_arguments import format_order_option
from minrisk.cli.options import FitOptions
from minrisk.cli.paths import is_standard_output
from minrisk.cli.terminal import print_blocks, print_diagnostic, print_result
from minrisk.cli.training_table import TrainingTable, read_training_table
from minrisk.estimators.formula_inference import FormulaModel
from minrisk.inference.formula.builder import SpecificationBuilder
from minrisk.inference.formula.parsing import find_code, parse_formula
from minrisk.inference.validation import describe_code
from minrisk.modelfile.decision_summary import describe_decisions
from minrisk.preprocessing.schema_inference import infer_auxiliary_columns
from minrisk.targets.cost_columns import validate_cost_values
from minrisk.targets.weights import are_integers


def run_formula_fit(options: FitOptions) -> None:
    """Fit the formula, save the model if `-o` was given, and print its summary."""
    stated = options.statistics
    formula = stated.formula or ""
    response = parse_formula(formula).response
    if options.columns.target not in ("", response):
        raise ValueError(
            f"--target is {options.columns.target!r}, but the response of --formula is {response!r}."
        )
    if code := [
        expression for text in (formula, stated.nominal, stated.scale) for expression in find_code(text or "")
    ]:
        raise ValueError(f"In --formula, {describe_code(code)}.")
    table = read_training_table(replace(options, columns=replace(options.columns, target=response)))
    if table.is_sample:
        raise ValueError(f"--formula fits in memory, and {options.data} is too large. Pass one Parquet file.")

    file = table.file
    design = {"cluster": stated.cluster, "strata": stated.strata, "population_size": stated.population_size}
    design_indices = {name: file.find_column(column) for name, column in design.items() if column is not None}
    candidates = [file.names[index] for index in table.roles.features if index not in design_indices.values()]
    builder = SpecificationBuilder.parse(formula, stated.nominal, stated.scale, None, candidates)
    term_columns = [name for factor in [*builder.factors, *builder.offsets] for name in factor.columns]
    group_columns = [name for columns in builder.groupings for name in columns]
    identifiers = [name for name in [*group_columns, stated.cluster, stated.strata] if name is not None]
    category_indices = set(map(file.find_column, identifiers)) - set(map(file.find_column, term_columns))
    design_columns = {name: file.names[index] for name, index in design_indices.items()}
    names = [*term_columns, *group_columns, *design_columns.values()]
    training = read_training_frame(
        file, table.labeled.rows, names, {*category_indices, *table.roles.categories}
    )
    if table.roles.costs:
        _attach_cost_columns(training, table)
    for note in [*table.notes, *training.notes]:
        print_diagnostic(note)

    frame = training.frame
    weights = _attach_weights(frame, table, options)
    model = _build_model(table, options, has_random_intercepts=bool(builder.groupings))
    model.fit(
        frame,
        table.labeled.labels,
        frequency_weights=weights.get("frequency"),
        sampling_weights=weights.get("sampling"),
        cluster=design_columns.get("cluster"),
        strata=design_columns.get("strata"),
        population_size=design_columns.get("population_size"),
        variance=stated.variance,
    )
    model.number_schemas_ = training.number_schemas  # `predict` reads numbers in the same notation.
    summary = rename_parameters(str(model.summary()))
    output = options.output
    if output is not None:
        minrisk.save(model, output)
    with redirect_stdout(sys.stderr) if output and is_standard_output(output) else nullcontext():
        print_result(summary)
        if isinstance(table.cost, pd.DataFrame):
            print_blocks(describe_decisions(model))
        if output is not None:
            print_result(f"\nSaved {output}.")


def _attach_cost_columns(training: TrainingFrame, table: TrainingTable) -> None:
    """Add the columns that the cost reads and the formula does not. A missing amount raises."""
    file = table.file
    rows = table.labeled.rows
    names = [file.names[index] for index in table.roles.costs]
    with file.locate_cell_errors(rows):
        for schema, values in infer_auxiliary_columns(
            file.select_columns(rows, table.roles.costs), names, ()
        ):
            validate_cost_values(values[:, None], [schema.name])
            if schema.name not in training.frame:
                training.frame[schema.name] = values
                training.number_schemas.append(schema)


def _attach_weights(frame: pd.DataFrame, table: TrainingTable, options: FitOptions) -> dict[str, str]:
    """Add the weights to `frame`, and return their column's name under their type."""
    stated = options.statistics
    if table.roles.weight is None or table.sample_weight is None:
        if stated.weight_type is not None:
            raise ValueError("--weight-type needs --weight.")
        return {}
    name = table.file.names[table.roles.weight]
    frame[name] = table.sample_weight
    if stated.weight_type is not None:
        return {stated.weight_type: name}
    if stated.cluster or stated.strata or stated.population_size or not are_integers(table.sample_weight):
        return {"sampling": name}
    if table.sample_weight.max() > 1.5:
        raise ValueError(
            f"The weights in {name!r} are integers, and the standard errors depend on what they mean.\n"
            "Add --weight-type frequency for counts of rows, or --weight-type sampling for a survey."
        )
    return {"frequency": name}


def _build_model(table: TrainingTable, options: FitOptions, *, has_random_intercepts: bool) -> FormulaModel:
    """Return the cumulative link model for labels that have an order, and otherwise the multinomial one."""
    stated = options.statistics
    ordinal = {
        "nominal": stated.nominal,
        "scale": stated.scale,
        "link": stated.link,
        "threshold": stated.threshold,
        "n_agq": stated.n_agq,
    }
    ordinal = {name: value for name, value in ordinal.items() if value is not None}
    shared = {
        "order": table.order,
        "cost": table.cost,
        "priors": table.priors,
        "positions": options.labels.positions,
    }
    formula = stated.formula or ""
    labels = table.labeled.labels
    if stated.unordered:
        if ordinal:
            raise ValueError(
                f"--{next(iter(ordinal)).replace('_', '-')} needs ordered labels, so drop --unordered."
            )
        return minrisk.MultinomialModel(formula).set_params(**shared)
    if table.order is not None or pd.api.types.is_numeric_dtype(labels):
        return minrisk.CumulativeLinkModel(formula).set_params(**shared, **ordinal)
    order_option = format_order_option(table.file.get_code_order(table.roles.target) or table.labeled.levels)
    if ordinal or has_random_intercepts:
        raise ValueError(
            f"This model needs the order of the labels in {labels.name!r}.\n"
            f"Rearrange them, lowest first, in {order_option}"
        )
    print_diagnostic(
        f"The labels in {labels.name!r} have no stated order, so the model is multinomial. "
        f"For an ordinal one, rearrange them, lowest first, in {order_option}"
    )
    return minrisk.MultinomialModel(formula).set_params(**shared)
