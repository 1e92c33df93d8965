"""`minrisk evaluate`."""

import json
from dataclasses import dataclass, replace

import pandas as pd

from minrisk.cli.cost_override import override_costs
from minrisk.cli.evaluation_output import collect_figures, print_assessment
from minrisk.cli.options import EvaluateOptions
from minrisk.cli.paths import validate_output
from minrisk.cli.saved_model import SavedModel, load_model, open_model_input
from minrisk.cli.terminal import print_diagnostic, print_result
from minrisk.estimators.base import CostClassifier
from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsed_table import ParsedTable
from minrisk.preprocessing.parsing import Column, factorize_text, find_name, is_missing_token
from minrisk.preprocessing.raw_table import RawTable
from minrisk.report import Assessment, assess
from minrisk.report.columns import ColumnLike, GroupsLike, get_column_name, is_date_feature, resolve_groups
from minrisk.runtime.arrays import FloatArray, Label
from minrisk.tables.header import get_spelling_key
from minrisk.tables.labeled_rows import parse_weights, select_labeled_rows, validate_has_labels
from minrisk.tables.labels import NO_MATCH, convert_to_levels, match_labels
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.table_file import TableFile


@dataclass(frozen=True)
class EvaluationTable:
    """The labeled rows of a file, parsed with a model's schema."""

    file: TableFile
    rows: RowBatch
    features: ParsedTable | pd.DataFrame
    labels: pd.Series
    sample_weight: FloatArray | None
    unlabeled_row_count: int
    notes: list[str]

    def select_column(self, name: str) -> RawTable:
        """Return the unparsed column `name` of the labeled rows."""
        return self.file.select_columns(self.rows, [self.file.find_column(name)])


def run_command(options: EvaluateOptions) -> None:
    """Print the mean cost of the model's predictions, beside that of the best constant prediction."""
    if options.report is not None:
        validate_output(options.report, [options.model, options.data, *options.costs.input_paths])
    model = load_model(options.model)
    override_costs(model.classifier, options.costs, options.file)
    table = read_evaluation_table(model, options)
    for note in table.notes:
        print_diagnostic(note)
    with table.file.locate_cell_errors(table.rows):
        assessment = _assess_table(model, table, options)
    if options.json:
        figures = collect_figures(assessment) | {"rows_without_label": table.unlabeled_row_count}
        print_result(json.dumps(figures, indent=2))
        return
    if options.title:
        print_result(options.title)
    print_assessment(assessment, options.by, options.unit)


def _assess_table(model: SavedModel, table: EvaluationTable, options: EvaluateOptions) -> Assessment:
    estimator = model.estimator
    groups = _select_groups(model, table, options)
    baseline = None if options.baseline is None else table.select_column(options.baseline)
    by: ColumnLike | None = options.by
    if options.by is not None and not is_date_feature(estimator, options.by):
        by = table.select_column(options.by)
    if options.report is None:
        predicted = estimator.predict(table.features)
        return assess(
            estimator,
            table.labels,
            predicted,
            table.sample_weight,
            X=table.features,
            groups=groups,
            baseline=baseline,
            by=by,
        )
    from minrisk.report import write_report  # Only the page needs Jinja2.

    assessment = write_report(
        estimator,
        table.features,
        table.labels,
        options.report,
        table.sample_weight,
        groups=groups,
        baseline=baseline,
        by=by,
        title=options.title,
        unit=options.unit,
    )
    print_diagnostic(f"Wrote {options.report}.")
    return assessment


def _select_groups(model: SavedModel, table: EvaluationTable, options: EvaluateOptions) -> GroupsLike:
    name = get_column_name(resolve_groups(model.classifier, options.group))
    if name is None or options.no_group:
        return False
    if options.group is None and find_name(name, table.file.names) is None:
        raise ValueError(
            f"{table.file.source} lacks the model's group column {name!r}, which the intervals need. "
            "Name another with --group, or pass --no-group if the rows are independent."
        )
    return table.select_column(name)


def read_evaluation_table(model: SavedModel, options: EvaluateOptions) -> EvaluationTable:
    """Read the table, whose labels are by default in the column that the model was fitted to."""
    target_name = options.target or model.target_name
    if target_name is None:
        raise ValueError("The model does not know the name of its label column. Give it with --target.")
    model_input = open_model_input(model, options.data, options.file, [str(target_name)])
    file = model_input.file
    target_index = file.find_column(str(target_name))
    weight_index = None if options.weight is None else file.find_column(options.weight)
    levels = model.classifier.order_.tolist()
    file.expect_labels(target_index, levels)

    rows = file.read_all()
    new_labels = _find_new_labels(model.classifier, rows.columns[target_index])
    labeled = select_labeled_rows(file, rows, target_index, [*levels, *new_labels])
    validate_has_labels(file, labeled)
    parsed = model_input.parse_features(labeled.rows)
    unlabeled_row_count = len(rows) - len(labeled.rows)
    features, is_usable = model_input.select_usable_rows(parsed, labeled.rows)
    if is_usable is not None:
        labeled = replace(labeled, rows=labeled.rows.filter(is_usable), labels=labeled.labels[is_usable])
    weights = None if weight_index is None else parse_weights(file, labeled.rows, weight_index)
    notes = [*labeled.notes, *model_input.describe_rows(model_input.count_rows(parsed))]
    if not len(features):
        raise ValueError(f"No row of {file.source} can be evaluated.\n{notes[-1]}")
    if new_labels:
        notes.append(f"Training had no label {format_values(new_labels)}, so every such row is mispredicted.")
    return EvaluationTable(file, labeled.rows, features, labeled.labels, weights, unlabeled_row_count, notes)


def _find_new_labels(model: CostClassifier, column: Column) -> list[Label]:
    """Return the labels that training lacked, unless the model's order, priors or costs exclude them."""
    if model.order is not None or model.priors is not None or isinstance(model.cost, pd.DataFrame):
        return []
    text, _ = factorize_text(column)
    spellings = text.filter(~is_missing_token(text)).to_pylist()
    level_indices = match_labels(spellings, model.order_.tolist())
    new_spellings = {
        get_spelling_key(spelling): spelling
        for spelling, index in zip(spellings, level_indices, strict=True)
        if index == NO_MATCH
    }
    if model.order_.dtype.kind in "iuf":
        return convert_to_levels([each for key, each in new_spellings.items() if isinstance(key, float)])
    # A new word has no rank, and a column with no known label is the wrong column.
    if model.has_ordered_levels or all(index == NO_MATCH for index in level_indices):
        return []
    return list(new_spellings.values())
