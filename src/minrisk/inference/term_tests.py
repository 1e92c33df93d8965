"""Tests of whole terms: by likelihood ratio, or by Wald's statistic, which a survey design requires."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from minrisk.inference.families import CumulativeFamily
from minrisk.inference.fitting import LikelihoodProblem, SeparationError
from minrisk.inference.formula.specification import Specification
from minrisk.inference.formula_estimates import FormulaEstimates
from minrisk.inference.likelihood.newton import Minimum
from minrisk.inference.likelihood.thresholds import build_threshold_structure
from minrisk.inference.table import Table
from minrisk.inference.training import TrainingSet
from minrisk.inference.wald import compute_test_columns, compute_wald_statistic
from minrisk.runtime.arrays import Array
from minrisk.runtime.messages import format_values
from minrisk.solvers.problem import SolverStatus


def run_wald_test(
    estimates: FormulaEstimates, specification: Specification, terms: str | Sequence[str]
) -> Table:
    """Return the joint test that every coefficient of `terms`, or every named parameter, is zero."""
    terms = [terms] if isinstance(terms, str) else list(terms)
    if not terms:
        raise ValueError("terms is empty.")
    is_tested = np.any([select_parameters(estimates, specification, term) for term in terms], axis=0)
    statistic = _compute_joint_statistic(estimates, is_tested)
    return _tabulate("Wald test", [" + ".join(terms)], [statistic], [int(is_tested.sum())], estimates, [])


def select_parameters(estimates: FormulaEstimates, specification: Specification, name: str) -> Array:
    """Return a mask of the parameters that `name`, a term or one parameter, stands for."""
    labels = [label for label, _, _ in _list_terms(specification)]
    # A term matches whatever its spacing and quotes, and the order of its factors.
    normalized = {_normalize_term(label): label for label in labels}
    for candidate in (name, f"nominal:{name}"):
        if label := candidate if candidate in labels else normalized.get(_normalize_term(candidate)):
            is_selected = estimates.select_terms([label])
            if is_selected.any():
                return is_selected
    if name in labels or name in estimates.names:
        return (np.array(estimates.names) == name) & ~estimates.aliased
    raise ValueError(
        f"The model has no term or parameter {name!r}. Its terms are {format_values(labels, 30)}."
    )


def run_anova(
    estimates: FormulaEstimates, specification: Specification, training: TrainingSet | None
) -> Table:
    """Return type II tests: by likelihood ratio if `training` is given, and otherwise Wald's.

    Each term is tested in the model without the interactions that contain it.
    """
    terms = _list_terms(specification)
    problem = None if training is None else LikelihoodProblem(training)
    cache = {np.zeros(len(estimates.values), dtype=bool).tobytes(): 0.0}

    def compute_statistic(is_dropped: Array) -> float:
        key = is_dropped.tobytes()
        if key not in cache and problem is None:
            cache[key] = _compute_joint_statistic(estimates, is_dropped)
        elif key not in cache and problem is not None:
            minimum = problem.minimize_without(is_dropped, estimates.deviations)
            cache[key] = 2 * (estimates.log_likelihood + _get_converged_value(minimum))
        return cache[key]

    statistics = []
    counts = []
    for label, part, factors in terms:
        interactions = [
            other for other, other_part, others in terms if other_part == part and others > factors
        ]
        is_tested = estimates.select_terms([label])
        is_interaction = estimates.select_terms(interactions)
        statistics.append(compute_statistic(is_tested | is_interaction) - compute_statistic(is_interaction))
        counts.append(is_tested.sum())
    title = (
        "Wald tests of terms (type II)" if training is None else "Likelihood-ratio tests of terms (type II)"
    )
    notes = ["Each term is tested without the interactions that contain it."]
    return _tabulate(title, [label for label, _, _ in terms], statistics, counts, estimates, notes)


def run_extension_tests(
    estimates: FormulaEstimates, specification: Specification, training: TrainingSet, part: str
) -> Table:
    """Return, for each location term, the test of also making it a term of `part`: "nominal" or "scale"."""
    present = {column.term for column in training.columns if column.part == part}
    candidates = [term for term in specification.location if term.name not in present]
    statistics = []
    counts = []
    for term in candidates:
        # An interaction brings the terms that it contains, so that the reference levels do not matter.
        added = [other.name for other in candidates if set(other.factors) <= set(term.factors)]
        problem = LikelihoodProblem(training.copy_terms(added, part))
        counts.append(int(problem.is_free.sum()) - estimates.parameter_count)
        statistics.append(_test_extension(estimates, problem, [f"{part}:{name}" for name in added], part))
    method = "Wald" if estimates.is_survey else "Likelihood-ratio"
    note = {
        "nominal": "A small p-value says that the term's effect differs between thresholds.",
        "scale": "A small p-value says that the term changes the scale of the latent variable.",
    }[part]
    labels = [term.name for term in candidates]
    return _tabulate(f"{method} tests of {part} effects", labels, statistics, counts, estimates, [note])


def _test_extension(
    estimates: FormulaEstimates, problem: LikelihoodProblem, labels: list[str], part: str
) -> float:
    try:
        extended, minimum = problem.fit()
    except SeparationError:
        return math.nan
    if extended.crossing_count and extended.separated.any():  # Its likelihood grows as the curves cross.
        return math.nan
    if not estimates.is_survey:
        return 2 * (-_get_converged_value(minimum) - estimates.log_likelihood)
    is_added = extended.select_terms(labels)
    if part == "scale":
        return _compute_joint_statistic(extended, is_added)
    if minimum.status != SolverStatus.OPTIMAL:
        return math.nan
    # Under the null hypothesis, each added column shifts all the thresholds equally.
    family = extended.family
    assert isinstance(family, CumulativeFamily)
    shift = build_threshold_structure(family.threshold, family.labels).shift
    contrasts = np.kron(np.eye(is_added.sum() // len(shift)), null_space(shift[None]).T)
    covariance = extended.covariance[np.ix_(is_added, is_added)]
    return compute_wald_statistic(contrasts @ extended.values[is_added], contrasts @ covariance @ contrasts.T)


def _list_terms(specification: Specification) -> list[tuple[str, str, set[str]]]:
    """Return each term's label, part and factors."""
    parts = {"": specification.location, "nominal:": specification.nominal, "scale:": specification.scale}
    return [
        (prefix + term.name, prefix, set(term.factors)) for prefix, terms in parts.items() for term in terms
    ]


def _normalize_term(label: str) -> tuple[str, ...]:
    return tuple(sorted(label.translate(str.maketrans('"', "'", " `")).split(":")))


def _compute_joint_statistic(estimates: FormulaEstimates, is_tested: Array) -> float:
    if estimates.separated[is_tested].any():
        return math.nan
    indices = np.flatnonzero(is_tested)
    return compute_wald_statistic(estimates.values[indices], estimates.covariance[np.ix_(indices, indices)])


def _get_converged_value(minimum: Minimum) -> float:
    """Return the minimum, or the infimum under separation, or NaN if the search did not reach it."""
    return minimum.value if minimum.status in (SolverStatus.OPTIMAL, SolverStatus.SEPARABLE) else math.nan


def _tabulate(
    title: str,
    labels: list[str],
    statistics: list[float],
    counts: list[int],
    estimates: FormulaEstimates,
    notes: list[str],
) -> Table:
    numbers = compute_test_columns(np.maximum(statistics, 0), counts, estimates.design_df)
    if estimates.is_survey:
        notes = [
            *notes,
            f"F is the adjusted Wald statistic, on {estimates.design_df} design degrees of freedom.",
        ]
    if untested := [
        label for label, p_value in zip(labels, numbers["p_value"], strict=True) if np.isnan(p_value)
    ]:
        notes = [
            *notes,
            f"{format_values(untested)} have no test, because of aliasing, separation, crossing curves or "
            "too few clusters.",
        ]
    return Table(title, {"term": labels}, numbers, notes)
