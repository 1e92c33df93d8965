"""A formula model's marginal effects by raw variable, and the intervals of its probabilities."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.api.types import is_numeric_dtype
from scipy import special
from scipy.linalg import block_diag

from minrisk.inference.design import Design
from minrisk.inference.effects import Effects, ProbabilitySum, compute_difference, sum_probabilities
from minrisk.inference.formula.expressions import is_continuous
from minrisk.inference.formula.specification import Specification, Variable
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.probabilities import CumulativeProbabilities, iterate_tiles
from minrisk.runtime.arrays import Array

# The half-width of a central difference, in standard deviations of the column.
DIFFERENCE_STEP = 1e-5
# In a positive column, which may pass through a logarithm, the step is at most this proportion of the value.
MAX_RELATIVE_STEP = 1e-4


def compute_variable_effects(
    estimates: FormulaEstimates,
    specification: Specification,
    columns: Mapping[str, pd.Series],
    row_labels: pd.Index,
    weights: Array,
) -> tuple[list[str], Effects]:
    """Return the names and the effects, averaged over the rows and over the random intercepts' distribution.

    The effect of a variable that has no slope, or only aliased coefficients, is NaN.
    """
    model = estimates.probability_model
    covariance = estimates.compute_expanded_covariance()
    new_groups = [np.full(len(row_labels), -1)] * len(specification.groupings)
    fixed = replace(specification, groupings=[])

    weights = weights / weights.sum()
    # Text would be factorized again for every effect.
    columns = {
        name: column if is_numeric_dtype(column) else column.astype("category")
        for name, column in columns.items()
    }

    def sum_with(variable: Variable, values: Array | pd.Index, row_weights: Array) -> ProbabilitySum:
        changed = {**columns, variable.name: pd.Series(values, index=row_labels)}
        return sum_probabilities(
            model, replace(fixed.build_design(changed, row_labels), groups=new_groups), row_weights
        )

    names = []
    effects: list[Effects] = []
    for variable in specification.variables:
        if not any(variable.name in factor.columns for factor in specification.factors):
            continue  # It is only in an offset.
        names += _name_effects(variable)
        if not _has_effect(estimates, specification, variable):
            effects += [Effects(*np.full((2, model.level_count), np.nan))] * (len(names) - len(effects))
            continue
        if variable.levels is None:
            lower, upper = _perturb_values(columns[variable.name].to_numpy(np.float64), variable.spread)
            sums = [sum_with(variable, values, weights / (upper - lower)) for values in (lower, upper)]
        else:
            sums = [
                sum_with(variable, pd.Index([level]).repeat(len(weights)), weights)
                for level in variable.levels
            ]
        effects += [compute_difference(sums[0], other, covariance) for other in sums[1:]]
    return names, Effects(*np.reshape(effects, (len(names), 2, model.level_count)).swapaxes(0, 1))


def compute_probability_intervals(
    estimates: FormulaEstimates, design: Design, critical_value: float
) -> tuple[Array, Array, Array]:
    """Return the probabilities, and their bounds from Wald intervals of their logits."""
    model = estimates.probability_model
    covariance = estimates.compute_expanded_covariance()
    if isinstance(model, CumulativeProbabilities) and design.groups:
        # A known group's mode is uncertain too. It enters as a column whose coefficient has a variance of 1.
        pairs = zip(estimates.mode_variances, design.groups, strict=True)
        mode_errors = np.sqrt(sum(np.where(codes < 0, 0, variances[codes]) for variances, codes in pairs))
        location = sp.hstack([sp.csr_array(mode_errors[:, None]), design.location], format="csr")
        design = replace(design, location=location)
        model = replace(model, location=np.append(0, model.location))
        covariance = block_diag(1, covariance)
    probabilities, errors = np.empty((2, len(design), model.level_count))
    for tile in iterate_tiles(len(design), model.level_count * len(covariance)):
        probabilities[tile] = np.exp(model.compute_log_probabilities(design[tile]))
        jacobian = model.linearize(design[tile], None)[1]
        errors[tile] = np.sqrt((jacobian @ covariance * jacobian).sum(axis=2).clip(0))
    if isinstance(model, CumulativeProbabilities):
        errors[model.find_crossing_rows(design)] = np.nan
    interior = probabilities.clip(1e-300, 1 - 1e-16)
    half_widths = critical_value * errors / (interior * (1 - interior))
    logits = special.logit(interior)
    lower = np.minimum(special.expit(logits - half_widths), probabilities)
    return probabilities, lower, np.maximum(special.expit(logits + half_widths), probabilities)


def _has_effect(estimates: FormulaEstimates, specification: Specification, variable: Variable) -> bool:
    factors = [factor for factor in specification.factors if variable.name in factor.columns]
    has_steps = any(factor.levels is not None or not is_continuous(factor.tree) for factor in factors)
    if variable.levels is None and (has_steps or not variable.spread):
        return False
    factor_names = {factor.name for factor in factors}
    all_terms = [*specification.location, *specification.nominal, *specification.scale]
    terms = {term.name for term in all_terms if factor_names & set(term.factors)}
    pairs = zip(estimates.parameters, estimates.aliased, strict=True)
    return any(parameter.term in terms and not is_aliased for parameter, is_aliased in pairs)


def _name_effects(variable: Variable) -> list[str]:
    if variable.levels is None or (variable.is_numeric and variable.levels == [0, 1]):
        return [variable.name]
    return [f"{variable.name}[T.{level}]" for level in variable.levels[1:]]


def _perturb_values(values: Array, spread: float) -> tuple[Array, Array]:
    """Return the two points of each value's central difference."""
    steps = np.full(len(values), DIFFERENCE_STEP * spread)
    if values.min() > 0:
        steps = np.minimum(steps, MAX_RELATIVE_STEP * values)
    return values - steps, values + steps
