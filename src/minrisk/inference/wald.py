"""Wald intervals and tests. Under a survey design they use its degrees of freedom, and otherwise infinity."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from scipy import special

from minrisk.runtime.arrays import Array

# A contrast whose variance is below this proportion of the largest is a combination of the others.
RANK_TOLERANCE = 1e-10


def compute_critical_value(confidence: float, df: float = math.inf) -> float:
    """Return the half-width of a two-sided interval, in standard errors."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, not {confidence!r}.")
    return float(special.stdtrit(df, (1 + confidence) / 2))


def compute_wald_columns(
    values: Array, errors: Array, confidence: float, df: float = math.inf
) -> dict[str, Array]:
    """Return the columns of a table of estimates."""
    half_widths = compute_critical_value(confidence, df) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = values / errors
    return {
        "estimate": values,
        "std_error": errors,
        "z" if math.isinf(df) else "t": statistics,
        "p_value": 2 * special.stdtr(df, -np.abs(statistics)),
        "low": values - half_widths,
        "high": values + half_widths,
    }


def compute_odds_columns(wald_columns: dict[str, Array], signs: Array) -> dict[str, Array]:
    """Return exp(signs * estimate) with its interval. A sign of NaN marks a row that has no odds ratio."""
    with np.errstate(over="ignore"):
        ratios, *bounds = (np.exp(signs * wald_columns[name]) for name in ("estimate", "low", "high"))
    return {"odds_ratio": ratios, "odds_low": np.minimum(*bounds), "odds_high": np.maximum(*bounds)}


def compute_wald_statistic(values: Array, covariance: Array) -> float:
    """Return the chi-squared statistic of `values == 0`, or NaN if `covariance` is singular."""
    if not len(values):
        return 0.0
    scale = np.sqrt(covariance.diagonal().clip(np.finfo(float).tiny))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / scale / scale[:, None])
    if eigenvalues[0] <= RANK_TOLERANCE * eigenvalues[-1]:
        return math.nan
    return float((np.square(values / scale @ eigenvectors) / eigenvalues).sum())


def compute_test_columns(
    statistics: Sequence[float] | Array, counts: Sequence[int] | Array, design_df: float = math.inf
) -> dict[str, Array]:
    """Return the columns of a table of chi-squared tests, each of `counts` restrictions.

    Under a survey design the p-value is that of the adjusted Wald F statistic (Korn and Graubard, 1990).
    """
    df = np.asarray(counts)
    chi_squared = np.where(df > 0, statistics, np.nan)
    if math.isinf(design_df):
        return {"chi_squared": chi_squared, "df": df, "p_value": special.chdtrc(df, chi_squared)}
    denominator_df = np.where(df <= design_df, design_df - df + 1, np.nan)
    f_statistic = chi_squared * denominator_df / (design_df * df.clip(1))
    return {
        "chi_squared": chi_squared,
        "F": f_statistic,
        "df": df,
        "denominator_df": denominator_df,
        "p_value": special.fdtrc(df, denominator_df, f_statistic),
    }
