"""The summary of a formula model, and the diagnostics that its fit also issues as warnings."""

from collections.abc import Iterator

import numpy as np

from minrisk.inference.families import CumulativeFamily, Parameter
from minrisk.inference.formula.specification import Specification
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.summary import (
    THRESHOLD_NOTE,
    describe_interval,
    describe_reference_level,
    find_collapsed_rows,
)
from minrisk.inference.table import Table
from minrisk.inference.wald import compute_odds_columns, compute_wald_columns
from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import format_values

FEW_DESIGN_DF = 30


def summarize_formula_fit(
    formula: str,
    estimates: FormulaEstimates,
    specification: Specification,
    dropped_count: int,
    confidence: float,
) -> Table:
    family = estimates.family
    numbers = compute_wald_columns(
        estimates.reported_values, estimates.standard_errors, confidence, estimates.design_df
    )
    odds_signs = _get_odds_signs(estimates)
    if not np.isnan(odds_signs).all():
        numbers |= compute_odds_columns(numbers, odds_signs)
    notes = [*_describe_fit(estimates, specification, dropped_count)]
    collapsed = None
    if isinstance(family, CumulativeFamily):
        notes += _describe_cumulative_terms(family, specification, "odds_ratio" in numbers)
        collapsed = find_collapsed_rows(np.array([parameter.column for parameter in estimates.parameters]))
    else:
        notes.append(describe_reference_level(family.labels[0]))
    notes += [describe_interval(confidence), *list_diagnostics(estimates, specification)]
    if estimates.separated.any():
        notes.append(describe_separation(estimates))
    return Table(f"{family.description}: {formula}", {"term": estimates.names}, numbers, notes, collapsed)


def list_diagnostics(estimates: FormulaEstimates, specification: Specification) -> Iterator[str]:
    """Yield a message for aliased terms, variances of zero and crossing curves."""
    nominal_factors = [set(term.factors) for term in specification.nominal]
    repeated = [term.name for term in specification.location if set(term.factors) in nominal_factors]
    if repeated:
        yield (
            f"{format_values(repeated)} are both location and nominal terms. A nominal effect includes the "
            "location effect, so the location coefficients are left out."
        )
    aliased = [
        parameter.name
        for parameter in _select(estimates.parameters, estimates.aliased)
        if parameter.term_label not in repeated
    ]
    if aliased:
        yield (
            f"Aliased, so left out: {format_values(aliased)}. Each column is a linear combination of "
            "a constant, nominal columns and earlier columns."
        )
    for grouping, deviation in zip(specification.groupings, estimates.deviations, strict=True):
        if not deviation:
            yield (
                f"The variance of (1 | {grouping.name}) is estimated as zero: its groups differ no more than "
                "chance explains. The other estimates equal those of the model without it."
            )
    if estimates.crossing_count:
        yield describe_crossing(specification, f"{estimates.crossing_count:,} training rows")


def describe_separation(estimates: FormulaEstimates) -> str:
    names = [parameter.name for parameter in _select(estimates.parameters, estimates.separated)]
    return (
        f"Separation: {format_values(names)} have no finite, unique estimate. Either some levels are "
        "predicted perfectly, or the data do not identify them. Drop those terms, or merge rare levels."
    )


def describe_crossing(specification: Specification, rows: str) -> str:
    return (
        f"The nominal effects of {format_values(term.name for term in specification.nominal)} make the "
        f"cumulative curves cross in {rows}, where the model is not valid. Their thresholds are sorted, "
        "so that no probability is negative."
    )


def _select(parameters: list[Parameter], mask: Array) -> list[Parameter]:
    return [parameters[index] for index in np.flatnonzero(mask)]


def _get_odds_signs(estimates: FormulaEstimates) -> Array:
    """Return s such that exp(s * estimate) is an odds ratio in favor of higher levels, or NaN."""
    family = estimates.family
    parts = [parameter.part for parameter in estimates.parameters]
    signs = {"location": 1.0}
    if isinstance(family, CumulativeFamily):
        if family.link != "logit" or "scale" in parts:
            signs = {}
        elif family.threshold == "flexible":
            signs["nominal"] = -1.0
    return np.array([signs.get(part, np.nan) for part in parts])


def _describe_fit(
    estimates: FormulaEstimates, specification: Specification, dropped_count: int
) -> Iterator[str]:
    observations = f"Observations {estimates.observation_count:,}"
    if estimates.is_survey:
        method = "the jackknife" if estimates.uses_jackknife else "linearization"
        yield (
            f"{observations}, pseudo-log-likelihood {estimates.log_likelihood:.4f}, "
            f"design-based AIC {estimates.aic:.3f}."
        )
        yield (
            f"Survey design: clusters {estimates.cluster_count:,}, strata {estimates.stratum_count:,}, "
            f"degrees of freedom {estimates.design_df:,}. Standard errors are by {method}."
        )
        if estimates.design_df < FEW_DESIGN_DF and not estimates.uses_jackknife:
            yield 'With so few clusters, linearized intervals are too narrow. Use variance="jackknife".'
    else:
        yield (
            f"{observations}, log-likelihood {estimates.log_likelihood:.4f}, AIC {estimates.aic:.3f}, "
            f"BIC {estimates.bic:.3f}."
        )
    if dropped_count:
        yield f"Rows dropped for a missing value: {dropped_count:,}."
    for grouping, deviation, modes in zip(
        specification.groupings, estimates.deviations, estimates.modes, strict=True
    ):
        yield (
            f"(1 | {grouping.name}): {len(modes):,} groups, variance {deviation**2:.6g}, "
            f"standard deviation {deviation:.6g}."
        )


def _describe_cumulative_terms(
    family: CumulativeFamily, specification: Specification, has_odds: bool
) -> Iterator[str]:
    if specification.groupings:
        method = (
            "the Laplace approximation"
            if family.node_count == 1
            else f"adaptive quadrature with {family.node_count} nodes"
        )
        yield f"The likelihood is by {method}. Coefficients compare rows within a group."
    if family.threshold == "flexible":
        yield THRESHOLD_NOTE
    else:
        yield f"The thresholds are {family.threshold}. A positive coefficient favors higher levels."
    if specification.nominal:
        odds = (
            " Its odds ratio, for the levels above, is exp(-estimate)."
            if has_odds and family.threshold == "flexible"
            else ""
        )
        yield f"A nominal coefficient is added to its threshold, so a positive one favors lower levels.{odds}"
    if specification.scale:
        yield "A scale coefficient is added to the logarithm of the latent standard deviation."
