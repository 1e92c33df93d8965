"""The stored classes of the models that give standard errors."""

import numpy as np

from minrisk.modelfile.kinds.base import EstimatorKind, Kind, RecordKind, State
from minrisk.modelfile.kinds.estimators import validate_likelihood
from minrisk.modelfile.validation import (
    get_array,
    validate_arrays,
    validate_classifier,
    validate_finite_values,
    validate_present,
)

_ESTIMATE_AXES = {
    "values": ("parameters",),
    "inverse_information": ("parameters", "parameters"),
    "sandwich": ("parameters", "parameters"),
    "separated": ("parameters",),
    "aliased": ("columns",),
    "has_binary_moments": ("columns",),
}
_FORMULA_ESTIMATE_AXES = {
    "values": ("parameters",),
    "aliased": ("parameters",),
    "separated": ("parameters",),
    "covariance": ("all parameters", "all parameters"),
    "deviations": ("groupings",),
    "label_weights": ("levels",),
}
_FORMULA_ATTRIBUTES = (
    "specification_",
    "estimates_",
    "result_",
    "cost_",
    "class_shares_",
    "n_dropped_",
    "weight_column_",
    "feature_names_in_",
)
_RENAMED_ESTIMATE_FIELDS = {
    "covariance": "inverse_information",
    "robust_covariance": "sandwich",
    "total_weight": "observation_count",
}


def _migrate_likelihood(parameters: State, fitted: State) -> tuple[State, State]:
    """Drop `standard_errors_`, which is now computed from `estimates_`."""
    return parameters, {name: value for name, value in fitted.items() if name != "standard_errors_"}


def _migrate_estimates(fields: State) -> State:
    """Version 1 read integer weights as frequencies, and counted the parameters in every AIC."""
    migrated = {_RENAMED_ESTIMATE_FIELDS.get(name, name): value for name, value in fields.items()}
    migrated["weight_type"] = "frequency" if migrated.pop("weights_are_counts") else "sampling"
    aliased = get_array(fields, "aliased")
    equation_count = max(len(_get_list(fields, "equations")), 1)
    migrated["effective_parameter_count"] = float(
        len(get_array(fields, "values")) - equation_count * aliased.sum()
    )
    migrated["has_binary_moments"] = np.ones(len(aliased), dtype=bool)  # The rows of each call then decide.
    return migrated


def _validate_estimates(fields: State) -> None:
    validate_arrays(fields, _ESTIMATE_AXES)
    if fields["weight_type"] not in ("frequency", "sampling", "ambiguous"):
        raise ValueError("weight_type is not a type of weights")


def _validate_formula_model(parameters: State, fitted: State) -> State:
    from minrisk.inference.formula.specification import Specification
    from minrisk.inference.formula_estimates import FormulaEstimates
    from minrisk.inference.validation import validate_declarative, validate_fit

    validate_present(fitted, _FORMULA_ATTRIBUTES)
    validate_classifier(parameters, fitted)
    specification = fitted["specification_"]
    estimates = fitted["estimates_"]
    if not (isinstance(specification, Specification) and isinstance(estimates, FormulaEstimates)):
        raise ValueError("specification_ or estimates_ has the wrong type")
    validate_declarative([parameters.get(name) for name in ("formula", "nominal", "scale")], specification)
    validate_fit(specification, estimates, int(np.count_nonzero(get_array(fitted, "class_shares_"))))
    return fitted


def _validate_formula_estimates(fields: State) -> None:
    validate_arrays(fields, _FORMULA_ESTIMATE_AXES)
    for name in ("modes", "mode_variances"):
        for values in _get_list(fields, name):
            validate_finite_values(name, values)


def _validate_coding(fields: State) -> None:
    validate_arrays(fields, {"matrix": ("levels", "columns")})


def _get_list(state: State, name: str) -> list[object]:
    if not isinstance(items := state[name], list):
        raise ValueError(f"{name} is not a list")
    return items


KINDS: dict[str, Kind] = {
    "cumulative-link-model": EstimatorKind(
        "minrisk.estimators.cumulative_link_model.CumulativeLinkModel", _validate_formula_model
    ),
    "multinomial-model": EstimatorKind(
        "minrisk.estimators.multinomial_model.MultinomialModel", _validate_formula_model
    ),
    "cumulative-family": RecordKind("minrisk.inference.families.CumulativeFamily"),
    "multinomial-family": RecordKind("minrisk.inference.families.MultinomialFamily"),
    "formula-coding": RecordKind("minrisk.inference.formula.terms.Coding", _validate_coding),
    "formula-estimates": RecordKind(
        "minrisk.inference.formula_estimates.FormulaEstimates", _validate_formula_estimates
    ),
    "formula-factor": RecordKind("minrisk.inference.formula.terms.Factor"),
    "formula-grouping": RecordKind("minrisk.inference.formula.specification.Grouping"),
    "formula-parameter": RecordKind("minrisk.inference.families.Parameter"),
    "formula-specification": RecordKind("minrisk.inference.formula.specification.Specification"),
    "formula-term": RecordKind("minrisk.inference.formula.terms.Term"),
    "formula-variable": RecordKind("minrisk.inference.formula.specification.Variable"),
    "multinomial-logistic": EstimatorKind(
        "minrisk.estimators.multinomial_logistic.MultinomialLogistic",
        validate_likelihood,
        _migrate_likelihood,
    ),
    "ordinal-logistic": EstimatorKind(
        "minrisk.estimators.ordinal_logistic.OrdinalLogistic", validate_likelihood, _migrate_likelihood
    ),
    "estimates": RecordKind("minrisk.inference.estimates.Estimates", _validate_estimates, _migrate_estimates),
}
