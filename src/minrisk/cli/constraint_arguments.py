"""Parsing of the options that limit decisions: --max-rate, --min-recall and --max-count."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from minrisk.cli.label_arguments import match_keys, parse_label_values
from minrisk.cli.options import ConstraintOptions
from minrisk.decision.constraints import (
    Constraint,
    ConstraintSettings,
    InfeasibleConstraintsError,
    TooFewRowsError,
)
from minrisk.runtime.arrays import Label


def parse_constraints(options: ConstraintOptions) -> ConstraintSettings:
    """Return the validated settings, whose labels are spelled as they were typed."""
    for option, level in [("--confidence", options.confidence), ("--coverage", options.coverage)]:
        if level is not None and not 0 < level < 1:
            raise ValueError(f"{option} must be between 0 and 1, such as 0.9, not {level:g}.")
    if options.confidence is not None and not options.min_recall:
        raise ValueError(
            "--confidence applies to --min-recall, which is not given. For sets, use --coverage."
        )
    return ConstraintSettings(
        _parse_proportions(options.max_rate, "--max-rate", "refer=0.1"),
        _parse_proportions(options.min_recall, "--min-recall", "severe=0.95"),
        options.confidence,
        options.coverage,
    )


def match_constraints(
    settings: ConstraintSettings, levels: Sequence[Label], actions: Sequence[Label]
) -> ConstraintSettings:
    """Return `settings` with the `actions` and `levels` that their keys spell."""
    return settings._replace(
        max_rate=match_keys(settings.max_rate or {}, actions, "--max-rate", "action") or None,
        min_recall=match_keys(settings.min_recall or {}, levels, "--min-recall", "label") or None,
    )


def parse_max_counts(texts: Sequence[str], actions: Sequence[Label]) -> dict[Label, int]:
    """Return the limit that --max-count gives each of some `actions`."""
    counts = parse_label_values(texts, "--max-count", "refer=40")
    for action, count in counts.items():
        if not count.is_integer():
            raise ValueError(f"--max-count needs a number of rows, but {action!r} has {count:g}.")
    return {
        action: int(count) for action, count in match_keys(counts, actions, "--max-count", "action").items()
    }


@contextmanager
def restate_constraint_errors() -> Iterator[None]:
    """Word the block's errors about constraints and coverage with the options of `fit`."""
    try:
        yield
    except InfeasibleConstraintsError as error:
        raise ValueError(error.describe(_format_constraint)) from None
    except TooFewRowsError as error:
        guarantee = error.guarantee
        setting = (
            _format_constraint(guarantee)
            if isinstance(guarantee, Constraint)
            else f"--coverage {guarantee:g}"
        )
        raise ValueError(error.describe(setting, "--confidence", "--time-limit and --time-column")) from None


def _format_constraint(constraint: Constraint) -> str:
    return f"--{constraint.kind.replace('_', '-')} {constraint.label}={constraint.limit:g}"


def _parse_proportions(texts: Sequence[str], option: str, example: str) -> dict[Label, float]:
    proportions = parse_label_values(texts, option, example)
    for label, proportion in proportions.items():
        if proportion > 1:
            raise ValueError(
                f"{option} needs a proportion from 0 to 1, as in {example}, but {label!r} has {proportion:g}."
            )
    return proportions
