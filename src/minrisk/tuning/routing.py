"""Assigns the metadata of `PathSearchCV.fit` to the pipeline's steps, the scorer and the splitter."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from minrisk.runtime.arrays import IndexArray

type Metadata = dict[str, ArrayLike]


@dataclass(frozen=True)
class RoutedMetadata:
    """The keyword arguments of each call that a search makes."""

    estimator_fit: Metadata  # of the whole estimator, which may be a pipeline
    transformers_fit: Metadata  # of a pipeline without its final step
    transformers_transform: Metadata
    model_fit: Metadata  # of the final step
    score: Metadata
    split: Metadata


def is_routing_enabled() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def get_final_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """Return the prefix of the final step's parameters, and that step. A plain estimator has no prefix."""
    if isinstance(estimator, Pipeline):
        name, model = estimator.steps[-1]
        return f"{name}__", model
    return "", estimator


def get_transformers(estimator: BaseEstimator) -> Pipeline | None:
    """Return the steps before the final one, if there are any."""
    return estimator[:-1] if isinstance(estimator, Pipeline) and len(estimator) > 1 else None


def route_by_request(
    search: BaseEstimator, estimator: BaseEstimator, metadata: Metadata, *, uses_model_score: bool
) -> RoutedMetadata:
    """Route as scikit-learn does with `enable_metadata_routing=True`: by each consumer's requests."""
    routed = process_routing(search, "fit", **metadata)
    estimator_fit = dict(routed.estimator.fit)
    model_fit = _route_to_final_step(estimator, "fit", estimator_fit)
    score = dict(routed.scorer.score)
    if uses_model_score:
        score = _route_to_final_step(estimator, "score", score)
    transformers = get_transformers(estimator)

    def select_consumed(method: str) -> Metadata:
        names = (
            ()
            if transformers is None
            else get_routing_for_object(transformers).consumes(method, estimator_fit)
        )
        return {name: estimator_fit[name] for name in names}

    return RoutedMetadata(
        estimator_fit,
        select_consumed("fit_transform"),
        select_consumed("transform"),
        model_fit,
        score,
        dict(routed.splitter.split),
    )


def route_by_name(estimator: BaseEstimator, metadata: Metadata) -> RoutedMetadata:
    """Route without requests: `step__name` goes to that step, and any other name to the final step.

    `sample_weight` also goes to every earlier step that accepts it, and the final step's to the scorer.
    """
    prefix = get_final_step(estimator)[0]
    transformers = get_transformers(estimator)
    transformers_fit: Metadata = {}
    if transformers is not None and "sample_weight" in metadata:
        transformers_fit = dict.fromkeys(_list_weight_parameters(transformers), metadata["sample_weight"])
    model_fit: Metadata = {}
    for name, value in metadata.items():
        if prefix and "__" in name and not name.startswith(prefix):
            if transformers is None:
                raise ValueError(f"{name} does not name a step of the pipeline.")
            transformers_fit[name] = value
        elif name != "groups":
            model_fit[name.removeprefix(prefix)] = value
    return RoutedMetadata(
        estimator_fit=transformers_fit | {prefix + name: value for name, value in model_fit.items()},
        transformers_fit=transformers_fit,
        transformers_transform={},
        model_fit=model_fit,
        score={name: value for name, value in model_fit.items() if name == "sample_weight"},
        split={name: value for name, value in metadata.items() if name == "groups"},
    )


def select_samples(metadata: Mapping[str, ArrayLike], indices: IndexArray, sample_count: int) -> Metadata:
    """Return the metadata of the samples `indices`. A value without an entry for each sample is unchanged."""
    return {
        name: _safe_indexing(indexable(value)[0], indices) if _has_length(value, sample_count) else value
        for name, value in metadata.items()
    }


def _route_to_final_step(estimator: BaseEstimator, method: str, metadata: Metadata) -> Metadata:
    """Return the arguments that the final step's `method` requests, under its own names for them."""
    if not isinstance(estimator, Pipeline):
        return metadata
    return dict(process_routing(estimator, method, **metadata)[estimator.steps[-1][0]][method])


def _has_length(value: ArrayLike, length: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == length
    shape = np.shape(value) if sp.issparse(value) else np.asarray(value).shape
    return shape[:1] == (length,)


def _list_weight_parameters(pipeline: Pipeline) -> list[str]:
    """Return `step__sample_weight` for each step that accepts weights, in nested pipelines too."""
    names = []
    for step_name, step in pipeline.steps:
        if isinstance(step, Pipeline):
            names += [f"{step_name}__{name}" for name in _list_weight_parameters(step)]
        elif has_fit_parameter(step, "sample_weight"):
            names.append(f"{step_name}__sample_weight")
    return names
