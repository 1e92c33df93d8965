"""The typed options of each subcommand, and their defaults.

A field has the name of the parser's destination. A field that is itself a dataclass groups other options.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from minrisk.cli.formula_arguments import FormulaOptions
from minrisk.cli.parser import ALL_FAMILIES, DEFAULT_TIME_LIMIT
from minrisk.tables.options import FileOptions

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True)
class CostOptions:
    """The costs and priors of the labels, as they were typed."""

    cost: str | None = None
    over: float | None = None
    under: float | None = None
    priors: str | None = None

    @property
    def input_paths(self) -> list[Path]:
        """The file that `cost` may name, which no output may replace."""
        return [] if self.cost is None else [Path(self.cost)]


@dataclass(frozen=True)
class LabelOptions(CostOptions):
    """The order of the labels in training, with their costs and priors."""

    order: str | None = None
    positions: str = "auto"


@dataclass(frozen=True)
class ConstraintOptions:
    """The constraints on decisions and the coverage of prediction sets, as they were typed."""

    max_rate: Sequence[str] = ()
    min_recall: Sequence[str] = ()
    confidence: float | None = None
    coverage: float | None = None


@dataclass(frozen=True)
class ColumnOptions:
    """The roles of the columns of a training table, by name."""

    target: str = ""  # With --formula, its response.
    weight: str | None = None
    group: str | None = None
    time_column: str | None = None
    ignore: Sequence[str] = ()
    category: Sequence[str] = ()
    text: Sequence[str] = ()
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()


@dataclass(frozen=True)
class SearchOptions:
    """The model families to compare, and the resources for doing so."""

    family: str = ALL_FAMILIES
    time_limit: float = DEFAULT_TIME_LIMIT
    scheduler: str | None = None


@dataclass(frozen=True)
class FitOptions:
    """The options of `minrisk fit`."""

    data: Path
    output: Path | None = None  # It may be absent only with --formula.
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    statistics: FormulaOptions = field(default_factory=FormulaOptions, kw_only=True)
    labels: LabelOptions = field(default_factory=LabelOptions)
    constraints: ConstraintOptions = field(default_factory=ConstraintOptions, kw_only=True)
    search: SearchOptions = field(default_factory=SearchOptions)
    file: FileOptions = field(default_factory=FileOptions)


@dataclass(frozen=True)
class PredictOptions:
    """The options of `minrisk predict`."""

    model: Path
    data: Path
    output: Path | None = None
    details: bool = False
    verbatim: bool = False
    reasons: int | None = None
    max_count: Sequence[str] = ()
    costs: CostOptions = field(default_factory=CostOptions)
    file: FileOptions = field(default_factory=FileOptions)


@dataclass(frozen=True)
class EvaluateOptions:
    """The options of `minrisk evaluate`."""

    model: Path
    data: Path
    target: str | None = None
    weight: str | None = None
    json: bool = False
    report: Path | None = None
    group: str | None = None
    no_group: bool = False
    baseline: str | None = None
    by: str | None = None
    title: str | None = None
    unit: str | None = None
    costs: CostOptions = field(default_factory=CostOptions, kw_only=True)
    file: FileOptions = field(default_factory=FileOptions)


@dataclass(frozen=True)
class DriftOptions:
    """The options of `minrisk drift`."""

    model: Path
    data: Path
    json: bool = False
    file: FileOptions = field(default_factory=FileOptions)


@dataclass(frozen=True)
class ShowOptions:
    """The options of `minrisk show`."""

    model: Path


@dataclass(frozen=True)
class ExportOptions:
    """The options of `minrisk export`."""

    model: Path
    format: str
    output: Path
    table: str | None = None
    schema: str | None = None
    dialect: str | None = None


@dataclass(frozen=True)
class DemoOptions:
    """`minrisk demo` has no options."""


OPTIONS_BY_COMMAND: dict[str, type[DataclassInstance]] = {
    "fit": FitOptions,
    "predict": PredictOptions,
    "evaluate": EvaluateOptions,
    "drift": DriftOptions,
    "show": ShowOptions,
    "export": ExportOptions,
    "demo": DemoOptions,
}


def build_options[Options: DataclassInstance](
    options_type: type[Options], values: Mapping[str, object]
) -> Options:
    """Return an `options_type` whose fields, and those of its groups, come from `values` or the defaults."""
    arguments: dict[str, object] = {}
    for option in fields(options_type):
        if isinstance(option.type, type) and is_dataclass(option.type):
            arguments[option.name] = build_options(option.type, values)
        elif option.name in values:
            arguments[option.name] = values[option.name]
    return options_type(**arguments)
