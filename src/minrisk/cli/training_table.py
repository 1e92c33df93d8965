"""Conversion of the options and files of `minrisk fit` to the arguments of an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from minrisk.cli.constraint_arguments import match_constraints, parse_constraints
from minrisk.cli.label_arguments import (
    format_order_option,
    match_priors,
    parse_cost,
    parse_order,
    parse_priors,
)
from minrisk.cli.options import ColumnOptions, FitOptions
from minrisk.decision.constraints import ConstraintSettings
from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.parsing import factorize_text, find_name
from minrisk.preprocessing.raw_table import RawTable
from minrisk.runtime.arrays import FloatArray, Label
from minrisk.tables.cost_file import CostFile
from minrisk.tables.formats import open_table
from minrisk.tables.labeled_rows import LabeledRows, parse_weights, select_labeled_rows, validate_has_labels
from minrisk.tables.labels import convert_to_levels
from minrisk.tables.parquet import ParquetTable
from minrisk.tables.row_batch import RowBatch
from minrisk.tables.sampling import draw_sample, get_sample_size
from minrisk.tables.table_file import TableFile
from minrisk.targets.cost_matrix import CostLike
from minrisk.targets.levels import MAX_LEVELS

LABEL_FIX = "list every label in --order"
FEATURE_FIX = "give the column to --category or --ignore"

# The estimator checks the exact limit, after the spellings of each label are merged.
_MAX_LABEL_SPELLINGS = 2 * MAX_LEVELS
_MIN_ID_COUNT = 21
_MIN_ID_PROPORTION = 0.9


@dataclass(frozen=True)
class ColumnRoles:
    """The indices of the columns of a training file."""

    target: int
    weight: int | None
    features: list[int]
    categories: list[int]  # the features that --category names
    group: int | None = None
    time: int | None = None
    texts: Sequence[int] = ()  # the features that --text names
    costs: Sequence[int] = ()  # the columns that cost expressions name, which may also be features

    @property
    def inputs(self) -> list[int]:
        """The columns that the estimator reads, in the file's order."""
        return sorted(
            index for index in {*self.features, *self.costs, self.group, self.time} if index is not None
        )


@dataclass(frozen=True)
class TrainingTable:
    """The labeled rows of a file, or a sample of them, and what the options state about the labels."""

    file: TableFile
    roles: ColumnRoles
    labeled: LabeledRows
    sample_weight: FloatArray | None
    order: list[Label] | None
    cost: CostLike | None
    priors: dict[Label, float] | None
    constraints: ConstraintSettings
    is_sample: bool
    notes: list[str]

    @property
    def features(self) -> RawTable:
        return self.file.select_columns(self.labeled.rows, self.roles.inputs)


def read_training_table(options: FitOptions) -> TrainingTable:
    """Validate the options, and then read the table and the cost file."""
    cost = parse_cost(options.labels)
    order = None if options.labels.order is None else parse_order(options.labels.order)
    priors = None if options.labels.priors is None else parse_priors(options.labels.priors)
    constraints = parse_constraints(options.constraints)

    file = open_table(options.data, [options.columns.target], options.file)
    roles = _assign_roles(file, options.columns)
    if order is not None:
        file.expect_labels(roles.target, order)
    rows, is_sample = _read_rows(file, roles.target, on_cluster=options.search.scheduler is not None)

    spellings = factorize_text(rows.columns[roles.target])[0]
    _validate_label_count(file.names[roles.target], len(spellings), len(rows), has_order=order is not None)
    order = order or _read_declared_order(file, rows, roles.target)
    mentioned_labels = list(map(str, priors or ()))
    cost_file = None
    if isinstance(cost, Path):
        cost_file = CostFile.open(cost, list(map(str, order or spellings.to_pylist())), options.file)
        mentioned_labels += cost_file.true_labels
        cost = None
    labeled = select_labeled_rows(file, rows, roles.target, order, mentioned_labels, LABEL_FIX)
    validate_has_labels(file, labeled)

    roles = _select_features(file, labeled.rows, roles)
    actions = labeled.levels
    if cost_file is not None:
        content = cost_file.read_costs(labeled.levels, file.names)
        cost = content.table
        actions = content.table.columns.tolist()
        cost_indices = [_locate_cost_column(file, cost_file, name, roles) for name in content.column_names]
        roles = replace(roles, costs=cost_indices)
    notes = [*file.notes, *([] if is_sample else labeled.notes)]
    notes += [
        f"Read {file.names[index]!r} as unordered: {file.source} does not determine its order."
        for index in roles.features
        if file.has_unknown_order(rows, index)
    ]
    return TrainingTable(
        file=file,
        roles=roles,
        labeled=labeled,
        sample_weight=None if roles.weight is None else parse_weights(file, labeled.rows, roles.weight),
        order=order,
        cost=cost,
        priors=None if priors is None else match_priors(priors, labeled.levels),
        constraints=match_constraints(constraints, labeled.levels, actions),
        is_sample=is_sample,
        notes=notes,
    )


def _assign_roles(file: TableFile, options: ColumnOptions) -> ColumnRoles:
    target = file.find_column(options.target)

    def find_other_column(option: str, name: str | None) -> int | None:
        index = None if name is None else file.find_column(name)
        if index == target:
            raise ValueError(f"{option} and --target name the same column.")
        return index

    weight = find_other_column("--weight", options.weight)
    group = find_other_column("--group", options.group)
    time = find_other_column("--time-column", options.time_column)
    ignored = {index for name in options.ignore for index in file.find_columns(name)}
    features = [index for index in range(len(file.names)) if index not in {target, weight, group} | ignored]
    categories = list(map(file.find_column, options.category))
    texts = list(map(file.find_column, options.text))
    if conflicts := [file.names[index] for index in texts if index in categories]:
        raise ValueError(f"--text and --category both name {format_values(conflicts)}.")
    return ColumnRoles(target, weight, features, categories, group, time, texts)


def _locate_cost_column(file: TableFile, cost_file: CostFile, name: str, roles: ColumnRoles) -> int:
    index = find_name(name, file.names)
    statement = f"A cost in {cost_file.file.source} names the column {name!r}"
    if index is None:
        matches = get_close_matches(name, file.names, 1)
        hint = (
            f"Did you mean {matches[0]!r}?"
            if matches
            else f"Its columns are {format_values(file.names, 12)}."
        )
        raise ValueError(
            f"{statement}, which {file.source} lacks. {hint}\n"
            "Each cell of a cost file is a number or an expression, and each heading an action."
        )
    if index == roles.target:
        raise ValueError(f"{statement}, which is the --target and is unknown when a decision is made.")
    return index


def _select_features(file: TableFile, rows: RowBatch, roles: ColumnRoles) -> ColumnRoles:
    """Return `roles` without the columns that are artifacts of the file's format."""
    features = [index for index in roles.features if file.is_feature_candidate(rows, index)]
    if not features:
        raise ValueError(f"{file.source} has no feature column besides {file.names[roles.target]!r}.")
    categories = [index for index in roles.categories if index in features]
    texts = [index for index in roles.texts if index in features]
    return replace(roles, features=features, categories=categories, texts=texts)


def _read_rows(file: TableFile, target_index: int, on_cluster: bool) -> tuple[RowBatch, bool]:
    """Return the rows on which a model is selected, and whether the final fit must read the others."""
    if isinstance(file, ParquetTable):
        is_large = file.source.path.is_dir() and file.row_count > get_sample_size(file)
        if is_large or on_cluster:
            return draw_sample(file, target_index), True
    return file.read_all(), False


def _validate_label_count(name: str, value_count: int, row_count: int, has_order: bool) -> None:
    is_nearly_unique = value_count >= _MIN_ID_COUNT and value_count > _MIN_ID_PROPORTION * row_count
    if value_count > _MAX_LABEL_SPELLINGS or (is_nearly_unique and not has_order):
        raise ValueError(
            f"Column {name!r} has {value_count:,} different values in {row_count:,} rows: is it an id or a "
            f"measurement?\nBin a measurement into levels first. The limit is {MAX_LEVELS:,} labels."
        )


def _read_declared_order(file: TableFile, rows: RowBatch, target_index: int) -> list[Label] | None:
    if file.has_unknown_order(rows, target_index):
        spellings = sorted(factorize_text(rows.columns[target_index])[0].to_pylist())
        raise ValueError(
            f"Column {file.names[target_index]!r} was saved as ordered, but {file.source} does not determine "
            f"the order.\nRearrange the labels, lowest first, in {format_order_option(spellings)}"
        )
    declared_order = file.get_declared_order(rows, target_index)
    return convert_to_levels(declared_order) if declared_order else None
