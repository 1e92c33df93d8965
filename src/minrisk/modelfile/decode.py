"""Reconstruction of a model from a file's JSON description and arrays. Only the listed kinds are built."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterable
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import minrisk
from minrisk.modelfile.archive import DTYPE_KINDS, NUMBER_KINDS, Archive, Json, ModelFileError
from minrisk.modelfile.kinds import KINDS, find_kind_name
from minrisk.modelfile.kinds.base import EstimatorKind, RecordKind, State
from minrisk.runtime.arrays import Array, SparseMatrix
from minrisk.runtime.messages import validate_choice

if TYPE_CHECKING:
    import pandas as pd


def decode_model(archive: Archive) -> BaseEstimator:
    """Return the fitted model in `archive`."""
    model = _decode(archive.model, archive)
    check_is_fitted(model, msg="its %(name)s is not fitted")
    archive.validate_all_read()
    return model


def _decode(node: Json, archive: Archive) -> object:
    if isinstance(node, list):
        return [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    name = str(node["kind"])
    if name == "array":
        return archive.read_array(str(node["member"]))
    kind = KINDS.get(name)
    if isinstance(kind, EstimatorKind):
        return _decode_estimator(kind, node, archive)
    if isinstance(kind, RecordKind):
        return _decode_record(kind, node, archive)
    _validate_known([name], _VALUE_BUILDERS, "kind", archive)
    arguments = {key: value for key, value in node.items() if key != "kind"}
    return _VALUE_BUILDERS[name](**_decode_state(arguments, archive))


def _decode_state(nodes: Json, archive: Archive) -> State:
    if not isinstance(nodes, dict):
        raise ValueError(f"it has a {type(nodes).__name__} in place of an object")
    return {name: _decode(node, archive) for name, node in nodes.items()}


def _decode_estimator(kind: EstimatorKind, node: dict[str, Json], archive: Archive) -> BaseEstimator:
    estimator_class = kind.load_class()
    parameters = _decode_state(node["parameters"], archive)
    fitted = _decode_state(node["fitted"], archive)
    if archive.version == 1 and "cost_" in fitted:  # The actions of version 1 are the classes.
        fitted["actions_"] = fitted["classes_"]
    if kind.migrate and archive.version == 1:
        parameters, fitted = kind.migrate(parameters, fitted)
    _validate_known(parameters, inspect.signature(estimator_class).parameters, "parameter", archive)
    estimator = estimator_class(**parameters)
    if invalid := [name for name in fitted if not kind.is_stored(name)]:
        raise ValueError(f"{invalid[0]!r} is not a fitted attribute")
    if fitted and kind.validate:
        fitted = kind.validate(estimator.get_params(deep=False), fitted)
    vars(estimator).update(fitted)
    if "output" in node:
        validate_choice("the output container", node["output"], ("default", "pandas", "polars"))
        estimator.set_output(transform=node["output"])
    return estimator


def _decode_record(kind: RecordKind, node: dict[str, Json], archive: Archive) -> object:
    record_class = kind.load_class()
    fields = _decode_state(node["fields"], archive)
    if kind.migrate and archive.version == 1:
        fields = kind.migrate(fields)
    _validate_known(fields, [field.name for field in dataclasses.fields(record_class)], "field", archive)
    if kind.validate:
        kind.validate(fields)
    return record_class(**fields)


def _validate_known(names: Iterable[str], known: Container[str], noun: str, archive: Archive) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ModelFileError(
            f"it holds the {noun} {unknown[0][:80]!r}, which minrisk {minrisk.__version__} does not know. "
            f"It was written by version {archive.written_by[:20]!r}: if that is newer, upgrade minrisk"
        )


def _build_scalar(dtype: str, value: float) -> np.generic:
    if np.dtype(dtype).kind not in NUMBER_KINDS:
        raise ValueError(f"{dtype!r} is not a type of number")
    return np.dtype(dtype).type(value)


def _build_pipeline(steps: list[tuple[str, BaseEstimator]]) -> BaseEstimator:
    from sklearn.pipeline import Pipeline  # It imports scipy.stats, which takes a third of the start-up time.

    for (name, step), (_, next_step) in pairwise(steps):
        # An imputer drops each column whose statistic is NaN.
        if find_kind_name(step) == "simple-imputer" and "statistics_" in vars(step):
            width = len(step.get_feature_names_out())
            if isinstance(next_step, BaseEstimator) and vars(next_step).get("n_features_in_", width) != width:
                raise ValueError(f"the output of the step {name!r} does not match the next step")
    return Pipeline([(name, step) for name, step in steps])


def _build_dtype(name: str) -> np.dtype:
    if np.dtype(name).kind not in DTYPE_KINDS:
        raise ValueError(f"{name!r} is not a type of number or text")
    return np.dtype(name)


def _build_object_array(shape: list[int], items: list[object]) -> Array:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _build_csr_matrix(shape: list[int], data: Array, indices: Array, indptr: Array) -> SparseMatrix:
    matrix = sp.csr_matrix((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)  # Compiled code trusts the indices.
    if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this check where the last row pointer is 0.
        raise ValueError("the rows of a sparse matrix are out of order")
    return matrix


def _build_frame(index: pd.Index, names: pd.Index, columns: list[Array]) -> pd.DataFrame:
    if any(column.shape != (len(index),) for column in columns):
        raise ValueError("the columns of a table differ in length")
    return _import_pandas().DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis="columns")


def _import_pandas() -> ModuleType:
    return import_module("pandas")


_VALUE_BUILDERS: dict[str, Callable[..., object]] = {
    "csr": _build_csr_matrix,
    "dict": lambda items: dict(items),
    "dtype": _build_dtype,
    "float": lambda value: float(value),
    "frame": _build_frame,
    "frozen": lambda estimator: import_module("sklearn.frozen").FrozenEstimator(estimator),
    "index": lambda items, name: _import_pandas().Index(items, name=name),
    "interval": lambda left, right, closed: _import_pandas().Interval(left, right, closed),
    "masked": lambda data, mask: np.ma.MaskedArray(data, mask),
    "na": lambda: _import_pandas().NA,
    "objects": _build_object_array,
    "pipeline": _build_pipeline,
    "scalar": _build_scalar,
    "series": lambda index, values, name: _import_pandas().Series(values, index=index, name=name),
    "slice": lambda start, stop, step: slice(start, stop, step),
    "table": lambda columns: import_module("pyarrow").table(columns),
    "text": lambda utf8: utf8.tobytes().decode(errors="surrogatepass"),
    "tuple": lambda items: tuple(items),
}
