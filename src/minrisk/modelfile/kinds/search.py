"""The stored classes of the searches, and of the models that only a search fits."""

from collections.abc import Mapping

import numpy as np

from minrisk.modelfile.kinds.base import EstimatorKind, Kind, RecordKind, State
from minrisk.modelfile.validation import (
    get_array,
    validate_arrays,
    validate_classifier,
    validate_finite_values,
    validate_present,
)

_AUTO_ATTRIBUTES = ("cost_", "encoder_", "model_", "family_", "leaderboard_", "notes_", "ordered_")
_PRIOR_ATTRIBUTES = ("class_shares_", "priors_")
_TREE = RecordKind("minrisk.predictors.trees.Tree")
_BOOSTED_TREE_ARRAYS = RecordKind("minrisk.predictors.trees.BoostedTreeArrays")


def _validate_auto_classifier(parameters: State, fitted: State) -> State:
    validate_present(fitted, _AUTO_ATTRIBUTES)
    validate_classifier(parameters, fitted)
    model = _validate_same_levels("model_", fitted["model_"], fitted)
    validate_present(fitted, [name for name in _PRIOR_ATTRIBUTES if name in model])
    validate_present(vars(fitted["encoder_"]), ["columns_"])
    if "baseline_" in fitted:
        baseline = get_array(fitted, "baseline_")
        validate_finite_values("baseline_", baseline)
        if baseline.shape != (sum(column.width for column in vars(fitted["encoder_"])["columns_"]),):
            raise ValueError("baseline_ does not match encoder_")
    return fitted


def _migrate_auto_classifier(parameters: State, fitted: State) -> tuple[State, State]:
    """Copy the priors from `model_`, whose decision policy version 1 used."""
    model = vars(fitted["model_"]) if "model_" in fitted else {}
    return parameters, fitted | {name: model[name] for name in _PRIOR_ATTRIBUTES if name in model}


def _validate_path_search(parameters: State, fitted: State) -> State:
    validate_present(fitted, ["cv_results_", "n_splits_"])
    if parameters["refit"]:
        validate_present(fitted, ["best_estimator_", "best_params_"])
    return fitted


def _validate_probability_model(parameters: State, fitted: State) -> None:
    validate_classifier(parameters, fitted)
    validate_present(fitted, ["n_features_in_", "present_", "shares_"])
    validate_arrays(fitted, {"present_": ("present",), "shares_": ("present",)})
    ranks = get_array(fitted, "present_")
    if not np.array_equal(ranks, np.intersect1d(ranks, np.arange(len(get_array(fitted, "order_"))))):
        raise ValueError("present_ does not match the levels")
    if not (get_array(fitted, "shares_") > 0).all():
        raise ValueError("shares_ is not positive")


def _validate_forest(parameters: State, fitted: State) -> State:
    _validate_probability_model(parameters, fitted)
    for tree in _get_list(fitted, "trees_"):
        _validate_trees(tree, _TREE, fitted)
        if vars(tree)["shares"].shape[1] != len(get_array(fitted, "present_")):
            raise ValueError("a tree's shares do not match the levels")
    return fitted


def _validate_boosted_trees(parameters: State, fitted: State) -> State:
    from minrisk.learners.lightgbm import count_outputs

    _validate_probability_model(parameters, fitted)
    validate_present(fitted, ["trees_"])
    _validate_trees(fitted["trees_"], _BOOSTED_TREE_ARRAYS, fitted)
    class_count = len(get_array(fitted, "present_"))
    if vars(fitted["trees_"])["output_count"] != count_outputs(parameters["loss"], class_count):
        raise ValueError("the trees do not match the levels")
    if parameters["starts_from_score"]:
        _validate_shapes(fitted, {"initial_coef_": (2,)})
    if parameters["loss"] == "cumulative":
        _validate_shapes(fitted, {"thresholds_": (class_count - 1,)})
    return fitted


def _migrate_boosted_trees(parameters: State, fitted: State) -> tuple[State, State]:
    """Convert `trees_` from LightGBM's text format to arrays."""
    from minrisk.learners.lightgbm import count_outputs
    from minrisk.learners.lightgbm_text import parse_lightgbm_text

    if not fitted:
        return parameters, fitted
    output_count = count_outputs(parameters["loss"], len(get_array(fitted, "present_")))
    trees = parse_lightgbm_text(str(fitted["trees_"]), int(str(fitted["n_features_in_"])), output_count)
    return parameters, fitted | {"trees_": trees}


def _validate_ensemble(parameters: State, fitted: State) -> State:
    _validate_probability_model(parameters, fitted)
    members = _get_list(fitted, "members_")
    weights = np.asarray(parameters["weights"], np.float64)
    validate_finite_values("weights", weights)
    if weights.shape != (len(members),):
        raise ValueError("weights does not match members_")
    if not 0 <= float(str(parameters["ratio_offset"])) < 1:
        raise ValueError("ratio_offset is not in [0, 1)")
    for member in members:
        if _validate_same_levels("a member", member, fitted)["n_features_in_"] != fitted["n_features_in_"]:
            raise ValueError("a member does not match n_features_in_")
    return fitted


def _validate_text_stack(parameters: State, fitted: State) -> State:
    _validate_probability_model(parameters, fitted)
    validate_present(fitted, ["text_coef_", "model_"])
    coef = get_array(fitted, "text_coef_")
    validate_finite_values("text_coef_", coef)
    final = _validate_same_levels("model_", fitted["model_"], fitted)
    text_start = int(str(parameters["text_start"]))
    shape = (int(str(final["n_features_in_"])) - text_start, int(str(fitted["n_features_in_"])) - text_start)
    if text_start < 0 or coef.shape != shape:
        raise ValueError("text_coef_ does not match the features")
    return fitted


def _validate_feature_stack(parameters: State, fitted: State) -> State:
    from minrisk.predictors.additive import AdditiveMap, validate_feature_indices
    from minrisk.predictors.derived import PairArithmetic, TargetEncoding

    _validate_probability_model(parameters, fitted)
    validate_present(fitted, ["maps_", "model_"])
    kept_features = get_array(fitted, "kept_features_")
    validate_feature_indices(kept_features)
    if not isinstance(maps := fitted["maps_"], list):
        raise ValueError("maps_ is not a list")
    if not all(isinstance(each, AdditiveMap | PairArithmetic | TargetEncoding) for each in maps):
        raise ValueError("maps_ holds something other than a map of the features")
    required_count = max([kept_features.max(initial=-1) + 1, *(each.required_feature_count for each in maps)])
    if required_count > int(str(fitted["n_features_in_"])):
        raise ValueError("a derived feature reads a feature beyond n_features_in_")
    final = _validate_same_levels("model_", fitted["model_"], fitted)
    if final["n_features_in_"] != len(kept_features) + sum(each.output_count for each in maps):
        raise ValueError("model_ does not match the derived features")
    return fitted


def _validate_gaussian_process(parameters: State, fitted: State) -> State:
    _validate_probability_model(parameters, fitted)
    dimension_count = _count_map_outputs(fitted, "embedding_", int(str(fitted["n_features_in_"])))
    center_count = max(len(get_array(fitted, "centers_")), 1)
    output_count = len(get_array(fitted, "score_means_"))
    shapes = {"centers_": (center_count, dimension_count), "center_coef_": (center_count, output_count)}
    _validate_shapes(fitted, shapes | {"score_means_": (output_count,)})
    if _count_map_outputs(fitted, "link_", output_count) != len(get_array(fitted, "order_")):
        raise ValueError("link_ does not match the levels")
    return fitted


def _count_map_outputs(fitted: State, name: str, input_count: int) -> int:
    """Return the number of outputs of the attribute `name`, which must be an additive map of the inputs."""
    from minrisk.predictors.additive import AdditiveMap

    validate_present(fitted, [name])
    additive_map = fitted[name]
    if not isinstance(additive_map, AdditiveMap) or additive_map.required_feature_count > input_count:
        raise ValueError(f"{name} is not an additive map of {input_count} inputs")
    return additive_map.output_count


def _validate_shapes(fitted: State, shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        array = get_array(fitted, name)
        validate_finite_values(name, array)
        if array.shape != shape:
            raise ValueError(f"{name} does not match the rest of the model")


def _validate_same_levels(description: str, estimator: object, fitted: State) -> State:
    """Return the attributes of a nested estimator, which must be fitted to the levels of its parent."""
    attributes = vars(estimator)
    if not np.array_equal(get_array(attributes, "order_"), get_array(fitted, "order_")):
        raise ValueError(f"{description} does not match the levels")
    return attributes


def _validate_trees(trees: object, kind: RecordKind, fitted: State) -> None:
    from minrisk.predictors.trees import BoostedTreeArrays, Tree

    if not (isinstance(trees, Tree | BoostedTreeArrays) and type(trees) is kind.load_class()):
        raise ValueError(f"trees_ holds a {type(trees).__name__} in place of trees")
    if trees.required_feature_count > int(str(fitted["n_features_in_"])):
        raise ValueError("a tree reads a feature beyond n_features_in_")


def _get_list(fitted: State, name: str) -> list[object]:
    validate_present(fitted, [name])
    if not (isinstance(items := fitted[name], list) and items):
        raise ValueError(f"{name} is empty or is not a list")
    return items


KINDS: dict[str, Kind] = {
    "auto-classifier": EstimatorKind(
        "minrisk.auto.classifier.AutoClassifier", _validate_auto_classifier, _migrate_auto_classifier
    ),
    "blend": EstimatorKind("minrisk.learners.ensemble.LogLinearEnsemble", _validate_ensemble),
    "boosted-trees": EstimatorKind(
        "minrisk.learners.lightgbm.BoostedTrees", _validate_boosted_trees, _migrate_boosted_trees
    ),
    "forest": EstimatorKind("minrisk.learners.forest.Forest", _validate_forest),
    "text-stack": EstimatorKind("minrisk.learners.text_stack.TextStack", _validate_text_stack),
    "feature-stack": EstimatorKind("minrisk.learners.feature_stack.FeatureStack", _validate_feature_stack),
    "gaussian-process": EstimatorKind(
        "minrisk.learners.gaussian_process.GaussianProcess", _validate_gaussian_process
    ),
    "path-search": EstimatorKind("minrisk.tuning.search.PathSearchCV", _validate_path_search),
    "boosted-tree-arrays": _BOOSTED_TREE_ARRAYS,
    "tree": _TREE,
    "additive-map": RecordKind("minrisk.predictors.additive.AdditiveMap"),
    "pair-arithmetic": RecordKind("minrisk.predictors.derived.PairArithmetic"),
    "target-encoding": RecordKind("minrisk.predictors.derived.TargetEncoding"),
    "feature-layout": RecordKind("minrisk.learners.feature_layout.FeatureLayout"),
}
