"""The stored classes of the convex estimators and of `MinimumCost`."""

from dataclasses import replace
from functools import partial

import numpy as np

from minrisk.modelfile.kinds.base import EstimatorKind, Kind, RecordKind, State
from minrisk.modelfile.validation import (
    get_array,
    validate_arrays,
    validate_classifier,
    validate_finite_values,
    validate_present,
)
from minrisk.solvers.problem import Result
from minrisk.targets.training_profile import QUANTILE_LEVELS

_SCORE_ATTRIBUTES = ("n_features_in_", "cost_", "basis_", "intercept_", "alpha_", "result_")
_NAMED_KERNEL_ATTRIBUTES = ("support_vectors_", "gamma_", "column_centre_", "column_factor_")


def validate_convex(parameters: State, fitted: State, *, is_probabilistic: bool = False) -> State:
    """Validate a linear or kernel model. `parameters` includes the defaults."""
    validate_present(fitted, _SCORE_ATTRIBUTES)
    if parameters["kernel"] == "linear":
        validate_present(fitted, ["coef_"])
    else:
        validate_present(fitted, ["dual_coef_", "support_"])
    if parameters["kernel"] in ("rbf", "poly", "laplacian"):
        validate_present(fitted, _NAMED_KERNEL_ATTRIBUTES)
        validate_finite_values("gamma_", fitted["gamma_"])
    if is_probabilistic or parameters.get("loss") == "logistic":
        validate_present(fitted, ["class_shares_"])
    validate_classifier(parameters, fitted)
    if "link" in parameters or "thresholds_" in fitted:
        thresholds = get_array(fitted, "thresholds_")
        if thresholds.shape != (len(get_array(fitted, "order_")) - 1,) or np.isnan(thresholds).any():
            raise ValueError("thresholds_ holds NaN, or does not match the levels")
    result = fitted["result_"]
    if fitted.get("rank_") is not None and isinstance(result, Result):
        # The results in version 1 files do not record that their features are approximate.
        return fitted | {"result_": replace(result, features="approximate")}
    return fitted


def _validate_result(fields: State) -> None:
    if fields.get("features", "exact") not in ("exact", "approximate"):
        raise ValueError(f"the features of result_ are {fields['features']!r}")
    exact_gap = fields.get("exact_gap")
    if exact_gap is not None and not (isinstance(exact_gap, float) and 0 <= exact_gap <= 1):
        raise ValueError(f"the exact_gap of result_ is {exact_gap!r}")


def _validate_minimum_cost(parameters: State, fitted: State) -> State:
    validate_present(fitted, ["estimator_", "cost_", "columns_", "ordered_"])
    if parameters["calibration"] is not None:
        validate_present(fitted, ["calibrator_", "calibrated_ranks_"])
    if parameters["priors"] is not None:
        validate_present(fitted, ["priors_"])
    return validate_classifier(parameters, fitted)


def _validate_lbp_pyramid(parameters: State, fitted: State) -> State:
    validate_present(fitted, ["image_shape_", "n_levels_", "n_features_in_"])
    return fitted


def _validate_finite_fields(fields: State) -> None:
    for name, value in fields.items():
        for values in value if isinstance(value, list) else [value]:
            validate_finite_values(name, values)
    validate_arrays(fields, {"slopes": ("levels",), "intercepts": ("levels",)})


def _validate_training_sketch(fields: State) -> None:
    hashes, ranks = get_array(fields, "hashes"), get_array(fields, "ranks")
    if (
        hashes.dtype != np.uint32
        or ranks.dtype != np.int16
        or hashes.ndim != 1
        or hashes.shape != ranks.shape
    ):
        raise ValueError("the hashes of training_sketch_ do not match its ranks")
    for name, minimum in [("row_count", max(len(hashes), 1)), ("column_step", 1)]:
        if not (isinstance(value := fields[name], int) and value >= minimum):
            raise ValueError(f"the {name} of training_sketch_ is {value!r}")


def _validate_column_profile(fields: State) -> None:
    shape = (len(get_array(fields, "present_counts")), len(QUANTILE_LEVELS))
    for name in ("quantiles", "below_counts", "at_most_counts"):
        if get_array(fields, name).shape != shape:
            raise ValueError(f"the shape of {name} does not match the rest of column_profile_")


def _validate_prediction_profile(fields: State) -> None:
    counts = get_array(fields, "action_counts")
    if counts.ndim != 1 or counts.dtype.kind != "i" or counts.min() < 0 or not counts.any():
        raise ValueError("prediction_profile_ does not hold counts")


validate_likelihood = partial(validate_convex, is_probabilistic=True)

KINDS: dict[str, Kind] = {
    "basis-classifier": EstimatorKind("minrisk.estimators.basis.BasisClassifier", validate_convex),
    "crammer-singer": EstimatorKind("minrisk.estimators.crammer_singer.CrammerSinger", validate_convex),
    "margin-classifier": EstimatorKind("minrisk.estimators.margin.MarginClassifier", validate_convex),
    "minimum-cost": EstimatorKind("minrisk.estimators.minimum_cost.MinimumCost", _validate_minimum_cost),
    "mord": EstimatorKind("minrisk.estimators.mord.MORD", validate_convex),
    "msvm": EstimatorKind("minrisk.estimators.msvm.MSVM", validate_convex),
    "piecewise-mord": EstimatorKind("minrisk.estimators.piecewise_mord.PiecewiseMORD", validate_convex),
    "rounded-regression": EstimatorKind(
        "minrisk.estimators.rounded_regression.RoundedRegression", validate_convex
    ),
    "svor": EstimatorKind("minrisk.estimators.svor.SVOR", validate_convex),
    "lbp-pyramid": EstimatorKind("minrisk.image.lbp.LBPPyramid", _validate_lbp_pyramid),
    "asymmetric-cost": RecordKind("minrisk.costs.Asymmetric"),
    "category-profile": RecordKind("minrisk.targets.training_profile.CategoryProfile"),
    "column-profile": RecordKind("minrisk.targets.training_profile.ColumnProfile", _validate_column_profile),
    "prediction-profile": RecordKind(
        "minrisk.targets.training_profile.PredictionProfile", _validate_prediction_profile
    ),
    "constraint-penalty": RecordKind("minrisk.decision.policy.ConstraintPenalty", _validate_finite_fields),
    "validation-set": RecordKind("minrisk.decision.validation_set.ValidationSet"),
    "training-sketch": RecordKind(
        "minrisk.targets.training_sketch.TrainingSketch", _validate_training_sketch
    ),
    "isotonic-calibrator": RecordKind(
        "minrisk.decision.calibration.IsotonicCalibrator", _validate_finite_fields
    ),
    "not-stored": RecordKind("minrisk.modelfile.placeholder.NotStored"),
    "piecewise-basis": RecordKind("minrisk.bases.Piecewise"),
    "result": RecordKind("minrisk.solvers.problem.Result", _validate_result),
    "sigmoid-calibrator": RecordKind(
        "minrisk.decision.calibration.SigmoidCalibrator", _validate_finite_fields
    ),
    "temperature-calibrator": RecordKind(
        "minrisk.decision.calibration.TemperatureCalibrator", _validate_finite_fields
    ),
}
