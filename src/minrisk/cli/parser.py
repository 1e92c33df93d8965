"""The syntax and the help of the subcommands.

To add a subcommand, declare it in `build_parser`, give it a dataclass in `options.OPTIONS_BY_COMMAND`, and
write `run_command` in the module of its name. An option that is not given takes the dataclass's default.
"""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from minrisk import __version__
from minrisk.auto.families import FAMILY_NAMES
from minrisk.cli.errors import UsageError
from minrisk.cli.formula_arguments import add_formula_arguments, validate_fit_arguments

ALL_FAMILIES = "auto"
DEFAULT_TIME_LIMIT = 60.0

_OVERVIEW = """Say what each mistake costs, and get the classifier that costs least.

  minrisk fit past.csv --target grade --order "C,B,A" --over 3 -o my.model
  minrisk evaluate my.model held-out.csv
  minrisk predict my.model new.csv -o graded.csv"""
_FIT_DETAILS = """Every column but the target and the weights is a feature, except ids.

  minrisk fit loans.csv --target outcome --cost costs.csv -o loans.model"""
_PREDICT_DETAILS = "Rows keep their order and cells their spelling. Columns are matched by name."
_EVALUATE_DETAILS = "Use rows that the model was not fitted on. By default, its own costs and priors apply."
_OVERRIDE_TITLE = "costs and priors in place of the model's, with no refit"
_DRIFT_DETAILS = "It needs no labels. On rows like those of training, at most 5% of reports show drift."
# The value of these options is a list of labels, the first of which may be a negative number.
_LABEL_LIST_OPTIONS = ("--order", "--priors", "--max-rate", "--min-recall", "--max-count")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[:1].upper()}{message[1:]}.\nSee `{self.prog} --help`.")


def parse_arguments(arguments: Sequence[str]) -> dict[str, object]:
    """Return the values that `arguments` give, with the subcommand's name as "command"."""
    values = vars(build_parser().parse_args(_join_label_lists(arguments) or ["--help"]))
    if values["command"] == "fit":
        validate_fit_arguments(values)
    return values


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the `minrisk` command."""
    formatter = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog="minrisk", description=_OVERVIEW, formatter_class=formatter, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"minrisk {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, usage: str, summary: str, details: str = "") -> argparse.ArgumentParser:
        return subparsers.add_parser(
            name,
            help=summary,
            usage=f"%(prog)s {usage}",
            description=f"{summary.capitalize()}.\n\n{details}",
            formatter_class=formatter,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )

    fit_usage = "DATA (--target COL -o MODEL | --formula FORMULA) [options]"
    model_usage = "MODEL DATA [options]"
    _add_fit_arguments(add_command("fit", fit_usage, "fit a model to a table", _FIT_DETAILS))
    _add_predict_arguments(
        add_command("predict", model_usage, "print a table with a `prediction` column", _PREDICT_DETAILS)
    )
    _add_evaluate_arguments(
        add_command("evaluate", model_usage, "measure the cost of a model's predictions", _EVALUATE_DETAILS)
    )
    _add_drift_arguments(
        add_command("drift", model_usage, "report how a table differs from the training rows", _DRIFT_DETAILS)
    )
    _add_model_argument(add_command("show", "MODEL", "describe a model: labels, costs, columns and weights"))
    _add_export_arguments(
        add_command("export", "MODEL --format onnx|sql -o FILE [options]", "write a model as ONNX or SQL")
    )
    add_command("demo", "", "fit, save and evaluate a model on real patients' data")
    return parser


def parse_proportion(text: str) -> float:
    """Return the value of a number or a percentage."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a proportion such as 0.9 or 90%") from None


def _join_label_lists(arguments: Sequence[str]) -> list[str]:
    """Rewrite `--order -1,0,1` as `--order=-1,0,1`, so that argparse does not read the list as an option."""
    joined: list[str] = []
    for argument in arguments:
        if joined and joined[-1] in _LABEL_LIST_OPTIONS and re.match(r"-[\d.]|.*,", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COL", help="the column of labels")
    add("-o", "--output", metavar="MODEL", type=Path, help="where to save the model")

    add = parser.add_argument_group("labels and costs").add_argument
    add("--order", metavar="A,B,C", help="all the labels, lowest first; an order is never guessed")
    _add_cost_arguments(add)
    add("--positions", choices=["auto", "value", "rank"], help="space numeric labels by value or evenly")

    add = parser.add_argument_group("constraints and prediction sets").add_argument
    add(
        "--max-rate",
        metavar="ACTION=0.1",
        action="append",
        help="limit an action's proportion of the rows (repeatable)",
    )
    add(
        "--min-recall",
        metavar="LABEL=0.95",
        action="append",
        help="the least recall of a label, or of it and higher levels if they are ordered (repeatable)",
    )
    add(
        "--confidence",
        metavar="0.9",
        type=parse_proportion,
        help="the probability that --min-recall holds on new rows",
    )
    add(
        "--coverage",
        metavar="0.9",
        type=parse_proportion,
        help="`predict` adds a set that holds the true label this often",
    )

    add = parser.add_argument_group("columns").add_argument
    add("--weight", metavar="COL", help="a column of row weights: 2 counts a row twice")
    add("--group", metavar="COL", help="rows with the same value, such as a patient's, are held out together")
    add("--time-column", metavar="COL", help="validate on rows that are later than the training rows")
    add("--ignore", metavar="COL", action="append", help="a column that is not a feature (repeatable)")
    add("--category", metavar="COL", action="append", help="a column whose numbers are codes (repeatable)")
    add("--text", metavar="COL", action="append", help="a column of free text, if undetected (repeatable)")
    add(
        "--increasing",
        metavar="COL",
        action="append",
        help="as it rises, higher labels never get less likely (repeatable)",
    )
    add(
        "--decreasing",
        metavar="COL",
        action="append",
        help="as it rises, higher labels never get more likely (repeatable)",
    )

    add = parser.add_argument_group("search").add_argument
    add(
        "--model",
        dest="family",
        metavar="NAME",
        help=f"{ALL_FAMILIES} (the default) compares the families; or one of {', '.join(FAMILY_NAMES)}",
    )
    add(
        "--time-limit",
        metavar="SECONDS",
        type=float,
        help=f"for the search and the final fit (default: {DEFAULT_TIME_LIMIT:g})",
    )
    add("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster, whose workers can read DATA")
    add_formula_arguments(parser)
    _add_data_arguments(parser)


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        help="a .csv, .tsv, .csv.gz, .jsonl, .parquet or .xlsx file",
    )
    add("--details", action="store_true", help="add each label's probability and each action's expected cost")
    add(
        "--reasons", metavar="COUNT", type=int, help="add the columns that contribute most to each prediction"
    )
    add("--verbatim", action="store_true", help="put no ' before text that a spreadsheet would evaluate")
    add(
        "--max-count",
        metavar="ACTION=40",
        action="append",
        help="the most rows of DATA that may get an action, at the minimum total cost (repeatable)",
    )
    _add_cost_arguments(parser.add_argument_group(_OVERRIDE_TITLE).add_argument)
    _add_data_arguments(parser)


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    add = parser.add_argument
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", metavar="OUT.html", type=Path, help="also write a page with plots")
    add("--title", metavar="TEXT", help="the heading of the output and the page")
    add("--unit", metavar="TEXT", help="the unit of the costs, such as $ or minutes")
    add("--baseline", metavar="COL", help="a column of today's decisions, to compare the model with")
    add("--by", metavar="COL", help="break the cost down by this column; dates give months")
    add_grouping = parser.add_mutually_exclusive_group().add_argument
    add_grouping(
        "--group", metavar="COL", help="rows with the same value are dependent (default: as in `fit`)"
    )
    add_grouping("--no-group", action="store_true", help="treat the rows as independent")
    add("--target", metavar="COL", help="the column of labels, if it is not named as in `fit`")
    add("--weight", metavar="COL", help="a column of row weights: 2 counts a row twice")
    _add_cost_arguments(parser.add_argument_group(_OVERRIDE_TITLE).add_argument)
    _add_data_arguments(parser)


def _add_cost_arguments(add: Callable[..., argparse.Action]) -> None:
    add(
        "--cost",
        metavar="FILE|NAME",
        help="absolute, squared, zero_one, or a table with a row for each true label and a column for each "
        "prediction or action, whose cells may be expressions such as 0.6*Amount + 50",
    )
    add("--over", metavar="COST", type=float, help="the cost of each level too high (default: 1)")
    add("--under", metavar="COST", type=float, help="the cost of each level too low (default: 1)")
    add("--priors", metavar="A=0.8,B=0.2", help="each label's proportion where the model will be used")


def _add_drift_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    _add_data_arguments(parser)


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    _add_model_argument(parser)
    add = parser.add_argument
    add("--format", choices=["onnx", "sql"], required=True, help="a graph, or a query for a linear model")
    add("-o", "--output", metavar="FILE", type=Path, required=True, help="the file to write")
    add = parser.add_argument_group("with --format sql").add_argument
    add("--table", metavar="NAME", help="the table or view that the query reads (required)")
    add("--schema", metavar="NAME", help="the schema that holds the table")
    add("--dialect", metavar="NAME", help="sqlite (the default), duckdb or postgres")


def _add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="a file from `minrisk fit` or `minrisk.save`"
    )


def _add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        help="a CSV, TSV, JSON Lines, Parquet, Excel, SPSS, Stata or SAS file, a directory of Parquet files, "
        "or - for standard input",
    )
    add = parser.add_argument_group("if the file is ambiguous").add_argument
    add("--encoding", metavar="NAME", help="the encoding of the text, such as cp1252 (default: utf-8)")
    add("--sheet", metavar="NAME", help="the workbook's sheet, if several have the columns")
    add("--decimal", metavar="MARK", choices=[".", ","], help="the decimal mark: . or ,")
    add("--day-first", action="store_true", help="01/02/2024 is 1 February")
    add("--month-first", action="store_false", dest="day_first", help="01/02/2024 is 2 January")
    add("--literal-quotes", action="store_true", help='" is an ordinary character, and quotes no cell')
