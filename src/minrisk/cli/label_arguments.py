"""Parsing of the options that describe the labels: --order, --priors, --cost, --over and --under."""

import csv
import io
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from minrisk import costs
from minrisk.cli.options import CostOptions
from minrisk.preprocessing.errors import format_values
from minrisk.preprocessing.numeric import parse_numbers
from minrisk.runtime.arrays import Label
from minrisk.tables.labels import NO_MATCH, convert_to_levels, match_labels
from minrisk.targets.cost_matrix import NAMED_COSTS, CostLike

_MAX_SUGGESTED_LABELS = 30


def parse_cost(options: CostOptions) -> CostLike | Path | None:
    """Return the stated cost: a name, a function, or the path of a cost file."""
    if options.over is not None or options.under is not None:
        if options.cost is not None:
            raise ValueError("Give either --cost, or --over and --under, not both.")
        over = 1.0 if options.over is None else options.over
        under = 1.0 if options.under is None else options.under
        return costs.asymmetric(over, under)
    if options.cost is None:
        return None
    path = Path(options.cost)
    if path.is_file() or path.is_fifo():
        return path
    if (name := options.cost.lower().replace("-", "_")) not in NAMED_COSTS:
        raise ValueError(f"--cost {options.cost!r} is neither a file nor one of {', '.join(NAMED_COSTS)}.")
    return name


def parse_order(text: str) -> list[Label]:
    """Return the levels that --order lists."""
    _validate_is_list(text, "--order")
    spellings = _split_list(text)
    levels = convert_to_levels(spellings)
    if len(set(levels)) < len(levels):
        raise ValueError(f"--order lists a label twice: {format_values(spellings)}.")
    return levels


def format_order_option(labels: Sequence[Label]) -> str:
    """Return an --order option that lists `labels`, quoted for a shell."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(labels[:_MAX_SUGGESTED_LABELS])
    return f"--order {shlex.quote(line.getvalue())}"


def parse_priors(text: str) -> dict[Label, float]:
    """Return the proportion that --priors gives each label, by the label's spelling."""
    _validate_is_list(text, "--priors")
    return parse_label_values([text], "--priors", "good=0.8,bad=0.2")


def match_priors(priors: Mapping[Label, float], levels: Sequence[Label]) -> dict[Label, float]:
    """Return `priors` keyed by the `levels` that their keys spell."""
    return match_keys(priors, levels, "--priors", "label")


def parse_label_values(texts: Sequence[str], option: str, example: str) -> dict[Label, float]:
    """Return the non-negative numbers in lists of LABEL=NUMBER, by the label's spelling."""
    values: dict[Label, float] = {}
    for item in (item for text in texts for item in _split_list(text) or [text]):
        label, _, number = (part.strip() for part in item.rpartition("="))
        value = float(parse_numbers(pa.array([number], pa.large_string()))[0])
        if not (label and value >= 0):
            raise ValueError(f'{option} should read like "{example}", but has {item!r}.')
        if label in values:
            raise ValueError(f"{option} gives {label!r} twice.")
        values[label] = value
    return values


def match_keys(
    values: Mapping[Label, float], choices: Sequence[Label], option: str, noun: str
) -> dict[Label, float]:
    """Return the `values` of `option`, keyed by the `choices` that their keys spell."""
    indices = dict(zip(values, match_labels(list(map(str, values)), choices), strict=True))
    if unknown_keys := [key for key, index in indices.items() if index == NO_MATCH]:
        raise ValueError(
            f"{option} names {format_values(unknown_keys)}, but the {noun}s are {format_values(choices)}."
        )
    if len(set(indices.values())) < len(indices):
        raise ValueError(f"{option} gives the same {noun} twice: {format_values(values)}.")
    return {choices[index]: values[key] for key, index in indices.items()}


def _split_list(text: str) -> list[str]:
    """Return the items between commas. As in CSV, quotes protect a comma."""
    cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _validate_is_list(text: str, option: str) -> None:
    if len(_split_list(text)) < 2:
        raise ValueError(f"{option} needs two or more items with commas between them, not {text!r}.")
