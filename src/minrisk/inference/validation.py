"""What a model file requires of a formula model: no code, and parts that match each other."""

import math
from collections.abc import Iterable

import numpy as np

from minrisk.inference.formula.expressions import is_declarative, list_stateful_calls
from minrisk.inference.formula.parsing import find_code
from minrisk.inference.formula.specification import Specification
from minrisk.inference.formula.terms import Factor
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.runtime.messages import format_values


def validate_declarative(formulas: Iterable[object], specification: Specification) -> None:
    """Raise if a prediction, or a refit of `formulas`, would run Python code."""
    code = [
        factor.name
        for factor in [*specification.factors, *specification.offsets]
        if not is_declarative(factor.tree)
    ]
    code = code or [
        expression for text in formulas if isinstance(text, str) for expression in find_code(text)
    ]
    if code:
        raise ValueError(describe_code(code))


def describe_code(expressions: list[str]) -> str:
    return (
        f"the terms {format_values(expressions)} need Python code, and a model file holds none. "
        "Compute them as columns of the data"
    )


def validate_fit(specification: Specification, estimates: FormulaEstimates, level_count: int) -> None:
    """Raise unless the estimates belong to the terms. `level_count` counts the levels that had rows."""
    for factor in [*specification.factors, *specification.offsets]:
        _validate_state(factor)
    levels = {factor.name: factor.levels for factor in specification.factors}
    for term in [*specification.location, *specification.nominal, *specification.scale]:
        column_count = sum(
            math.prod(coding.matrix.shape[1] for coding in product) for product in term.products
        )
        codings = [(coding.matrix, levels[coding.factor]) for product in term.products for coding in product]
        has_levels = all(labels is None or len(labels) == matrix.shape[0] for matrix, labels in codings)
        if column_count != len(term.columns) or not has_levels:
            raise ValueError(f"the coding of the term {term.name!r} does not match its columns")
    family = estimates.family
    group_counts = [grouping.groups.shape[1] for grouping in specification.groupings]
    is_consistent = (
        len(family.labels) == level_count
        and estimates.parameters == family.list_parameters(specification.list_design_columns())
        and len(estimates.values) == len(estimates.parameters)
        and len(estimates.deviations) == len(group_counts)
        and len(estimates.covariance) == len(estimates.values) + len(group_counts)
        and list(map(len, estimates.modes)) == list(map(len, estimates.mode_variances)) == group_counts
        and estimates.probability_model.level_count == level_count
    )
    if not is_consistent:
        raise ValueError("the estimates do not match the terms")


def _validate_state(factor: Factor) -> None:
    """A transform without its state would learn another one from the rows of each prediction."""
    for call in list_stateful_calls(factor.tree):
        if call not in factor.state:
            raise ValueError(f"the term {factor.name!r} lacks its fitted state")
        for value in factor.state[call].values():
            array = np.asarray(list(value.values()) if isinstance(value, dict) else value)
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"the state of the term {factor.name!r} holds NaN or infinity")
