"""The summary of `OrdinalLogistic` and `MultinomialLogistic`, and the parts that formula models share."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from minrisk.inference.estimates import Estimates
from minrisk.inference.table import Table
from minrisk.inference.wald import compute_odds_columns, compute_wald_columns
from minrisk.runtime.arrays import Array, Label
from minrisk.runtime.messages import format_values

# A longer run of thresholds prints only its first and last few rows.
MAX_PRINTED_THRESHOLDS = 12
PRINTED_END_ROWS = 3
THRESHOLD_NOTE = "a|b is the threshold between two levels. A positive coefficient favors higher levels."


def summarize_estimates(
    title: str, estimates: Estimates, robust: bool, confidence: float, *, has_odds: bool
) -> Table:
    values = np.where(estimates.is_estimable, estimates.values, np.nan)
    numbers = compute_wald_columns(values, estimates.compute_standard_errors(robust), confidence)
    is_coefficient = np.arange(len(values)) < estimates.coefficients.size
    if has_odds:
        numbers |= compute_odds_columns(numbers, np.where(is_coefficient, 1, np.nan))
    notes = [
        f"Observations {estimates.observation_count:,.10g}, log-likelihood {estimates.log_likelihood:.4f}, "
        f"AIC {estimates.aic:.3f}, BIC {estimates.bic:.3f}."
    ]
    keys: dict[str, Sequence[Label]]
    if estimates.equations:
        indices = np.arange(len(values))
        order = np.column_stack([indices[~is_coefficient], estimates.select_coefficients(indices)]).ravel()
        numbers = {heading: column[order] for heading, column in numbers.items()}
        terms = ["(intercept)", *estimates.columns]
        levels = [level for level in estimates.equations for _ in terms]
        keys = {"level": levels, "term": terms * len(estimates.equations)}
        notes.append(describe_reference_level(estimates.outcomes[0]))
        collapsed = None
    else:
        keys = {"term": [*estimates.columns, *estimates.constant_names]}
        notes.append(THRESHOLD_NOTE)
        collapsed = find_collapsed_rows(np.where(is_coefficient, np.arange(len(values)), -1))
    return Table(title, keys, numbers, notes + describe_estimates(estimates, robust, confidence), collapsed)


def find_collapsed_rows(run_keys: Array) -> Array:
    """Return a mask of the middle rows of each long run of equal keys."""
    masks = []
    for _, run in groupby(run_keys):
        mask = np.zeros(len(list(run)), dtype=bool)
        mask[PRINTED_END_ROWS:-PRINTED_END_ROWS] = len(mask) > MAX_PRINTED_THRESHOLDS
        masks.append(mask)
    return np.concatenate(masks)


def describe_reference_level(level: Label) -> str:
    return f"Each level is compared with {level!r}."


def describe_interval(confidence: float) -> str:
    return f"low and high bound a {100 * confidence:g}% Wald interval."


def describe_estimates(estimates: Estimates, robust: bool, confidence: float) -> list[str]:
    """Return the notes on the intervals, the weights, and the columns that have no estimate."""
    notes = [describe_interval(confidence)]
    if estimates.weight_type == "sampling":
        notes.append("The weights are sampling weights, so the standard errors are robust (sandwich).")
    elif robust:
        notes.append("The standard errors are robust (sandwich).")
    if aliased := estimates.select_columns(estimates.aliased):
        notes.append(
            f"Aliased, so left out: {format_values(aliased, len(aliased))}. "
            "Each is a linear combination of a constant and earlier columns."
        )
    if estimates.separated.any():
        separated = estimates.get_separated_columns()
        notes.append(
            f"Separation by {format_values(separated, len(separated))}: some levels are predicted perfectly, "
            "so the blank terms have no finite estimate. Drop or merge those columns, or use alpha > 0."
        )
    return notes
