"""Validation of stored arrays. Compiled code reads them without bounds checks."""

from collections.abc import Iterable, Mapping

import numpy as np
import scipy.sparse as sp

from minrisk.runtime.arrays import Array

# An estimator's parameters or fitted attributes, or a record's fields, by name.
type State = dict[str, object]

LEVEL_ATTRIBUTES = ("classes_", "order_", "class_ranks_")
# The size of each axis has a name, and must be the same wherever that name occurs.
ARRAY_AXES = {
    "classes_": ("levels",),
    "order_": ("levels",),
    "class_ranks_": ("levels",),
    "actions_": ("actions",),
    "action_ranks_": ("actions",),
    "cost_": ("levels", "actions"),
    "cost_coefficients_": ("cost columns", "levels", "actions"),
    "class_shares_": ("levels",),
    "priors_": ("levels",),
    "intercept_": ("scores",),
    "basis_": ("scores", "projections"),
    "coef_": ("projections", "features"),
    "dual_coef_": ("projections", "support"),
    "support_": ("support",),
    "support_vectors_": ("support", "features"),
    "column_centre_": ("features",),
    "column_factor_": ("features",),
    "feature_names_in_": ("features",),
}


def validate_present(state: State, names: Iterable[str]) -> None:
    """Raise unless `state` has all of `names`."""
    if missing := [name for name in names if name not in state]:
        raise ValueError(f"it lacks {missing[0]!r}")


def get_array(state: State, name: str) -> Array:
    """Return the dense array `state[name]`, or raise."""
    validate_present(state, [name])
    if not isinstance(array := state[name], np.ndarray):
        raise ValueError(f"{name} is not an array")
    return array


def validate_arrays(state: State, axes_by_name: Mapping[str, tuple[str, ...]] = ARRAY_AXES) -> None:
    """Raise unless those of the named arrays that `state` has are finite and have consistent shapes."""
    sizes = {"features": state["n_features_in_"]} if "n_features_in_" in state else {}
    for name in [name for name in axes_by_name if name in state]:
        array, axes = state[name], axes_by_name[name]
        if not isinstance(array, np.ndarray | sp.sparray | sp.spmatrix) or array.ndim != len(axes):
            raise ValueError(f"{name} is not an array with {len(axes)} axes")
        if any(sizes.setdefault(axis, size) != size for axis, size in zip(axes, array.shape, strict=True)):
            raise ValueError(f"the shape of {name}, {array.shape}, does not match the rest of the model")
        validate_finite_values(name, array if isinstance(array, np.ndarray) else array.data)


def validate_finite_values(name: str, values: object) -> None:
    """Raise if a float or an array of floats is NaN or infinite."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")


def validate_classifier(parameters: State, fitted: State) -> State:
    """Validate the attributes that every classifier has, and any others in `ARRAY_AXES`."""
    validate_present(fitted, LEVEL_ATTRIBUTES)
    validate_arrays(fitted)
    order, class_ranks, classes = (get_array(fitted, name) for name in ("order_", "class_ranks_", "classes_"))
    if not np.array_equal(order[class_ranks], classes):
        raise ValueError("class_ranks_ does not match the levels")
    if "class_shares_" in fitted or "priors_" in fitted:
        validate_present(fitted, ["class_shares_", "priors_"])
    if "cost_" in fitted:
        _validate_policy(parameters, fitted)
    return fitted


def _validate_policy(parameters: State, fitted: State) -> None:
    actions = get_array(fitted, "actions_")
    if "action_ranks_" not in fitted and not np.array_equal(actions, get_array(fitted, "classes_")):
        raise ValueError("actions_ does not match the levels")
    score_labels = get_array(fitted, "classes_") if "class_shares_" in fitted else actions
    if "intercept_" in fitted and len(get_array(fitted, "intercept_")) != len(score_labels):
        raise ValueError("the shape of intercept_ does not match the rest of the model")
    if "cost_columns_" in fitted or "cost_coefficients_" in fitted:
        validate_present(fitted, ["cost_columns_", "cost_coefficients_"])
    if parameters.get("max_rate") or parameters.get("min_recall"):
        validate_present(fitted, ["penalties_", "validation_set_"])
    if parameters.get("coverage") is not None:
        validate_present(fitted, ["set_threshold_", "validation_set_"])
        validate_finite_values("set_threshold_", fitted["set_threshold_"])
