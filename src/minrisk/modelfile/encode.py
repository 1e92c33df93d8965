"""Conversion of a fitted model to a JSON description and its arrays.

None, booleans, numbers, strings and lists are stored as they are. Any other value is an object with a "kind".
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeGuard, cast

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from minrisk.estimators.base import CostClassifier
from minrisk.estimators.inspection import resolve_fitted, unwrap_estimator
from minrisk.modelfile.archive import DTYPE_KINDS, NUMBER_KINDS, Json, ModelFileError
from minrisk.modelfile.kinds import KINDS, find_kind_name
from minrisk.modelfile.kinds.base import EstimatorKind, State
from minrisk.modelfile.placeholder import NotStored
from minrisk.runtime.arrays import Array
from minrisk.targets.cost_matrix import build_cost_matrix

# No prediction depends on these parameters, so a value that cannot be stored does not prevent saving.
FIT_ONLY_PARAMETERS = ("cv", "random_state", "refit", "scoring", "transformers")
# Longer strings, such as boosted trees, are stored as arrays, whose size limit is higher.
MAX_INLINE_TEXT = 1000


class Location(NamedTuple):
    """The position of a value in the model."""

    path: str
    name: str = ""  # of the nearest parameter, attribute or key
    classifier: CostClassifier | None = None  # the nearest fitted one, which defines the levels

    def join(self, name: object) -> Location:
        return self._replace(path=f"{self.path}.{name}", name=str(name))

    def is_parameter(self, *names: str) -> bool:
        """Return whether the value is one of `names`, or a search's `estimator__cost` or `param_cost`."""
        return self.name.removeprefix("param_").rpartition("__")[2] in names


def encode_model(model: BaseEstimator) -> tuple[Json, dict[str, Array]]:
    """Return the description of a fitted model, and its arrays by member name."""
    class_name = type(model).__name__
    kind = KINDS.get(find_kind_name(model) or "")
    is_own_estimator = isinstance(kind, EstimatorKind) and kind.class_path.startswith("minrisk.")
    if not is_own_estimator and type(model) is not Pipeline:
        raise ModelFileError(
            f"Cannot save a {class_name}: a model file holds only minrisk's estimators and pipelines of "
            "them. The call is save(model, path). For other objects, use pickle."
        )
    message = "This %(name)s is not fitted yet. Call fit before save."
    with suppress(NotFittedError):
        model = resolve_fitted(model)
    check_is_fitted(model, msg=message)
    encoder = _Encoder()
    return encoder.encode(model, Location(class_name)), encoder.arrays


class _Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def encode(self, value: object, location: Location) -> Json:
        if isinstance(value, np.generic) and value.dtype.kind in NUMBER_KINDS:
            # NumPy's scalars have other promotion rules than Python's, which could change the last digits.
            return self._encode_node("scalar", location, dtype=value.dtype.name, value=value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"kind": "float", "value": str(value)}
        if isinstance(value, str) and len(value) > MAX_INLINE_TEXT:
            utf8 = np.frombuffer(value.encode(errors="surrogatepass"), np.uint8)
            return self._encode_node("text", location, utf8=utf8)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range):
            return [self.encode(item, location) for item in value]
        if isinstance(value, tuple):
            return self._encode_node("tuple", location, items=list(value))
        if isinstance(value, slice):
            return self._encode_node("slice", location, start=value.start, stop=value.stop, step=value.step)
        if _is_stored_dtype(value):
            return {"kind": "dtype", "name": np.dtype(value).str}
        if isinstance(value, Mapping):
            items: list[Json] = [
                [self.encode(key, location), self.encode(item, location.join(key))]
                for key, item in value.items()
            ]
            return {"kind": "dict", "items": items}
        if isinstance(value, np.ndarray):
            return self._encode_array(value, location)
        if isinstance(value, sp.sparray | sp.spmatrix):
            csr = value.tocsr()
            shape = [int(size) for size in csr.shape]
            return self._encode_node(
                "csr", location, shape=shape, data=csr.data, indices=csr.indices, indptr=csr.indptr
            )
        return self._encode_object(value, location)

    def _encode_object(self, value: object, location: Location) -> Json:
        name = find_kind_name(value)
        if name and isinstance(kind := KINDS[name], EstimatorKind):
            return self._encode_estimator(name, kind, value, location)
        if name and dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"kind": name, "fields": self._encode_state(fields, location)}
        if (
            isinstance(value, Pipeline) and type(value) is Pipeline
        ):  # Only its steps: `memory` would name a directory of pickles.
            steps: list[Json] = [[key, self.encode(step, location.join(key))] for key, step in value.steps]
            return {"kind": "pipeline", "steps": steps}
        if isinstance(value, FrozenEstimator):
            return self._encode_node("frozen", location, estimator=value.estimator)
        return self._encode_external(value, location)

    def _encode_node(self, kind: str, location: Location, **parts: object) -> Json:
        return {"kind": kind, **{name: self.encode(part, location) for name, part in parts.items()}}

    def _encode_state(self, state: State, location: Location) -> Json:
        return {name: self.encode(value, location.join(name)) for name, value in state.items()}

    def _encode_array(self, array: Array, location: Location) -> Json:
        if isinstance(array, np.ma.MaskedArray):
            return self._encode_node("masked", location, data=array.data, mask=np.ma.getmaskarray(array))
        if array.dtype.kind in NUMBER_KINDS:
            member = f"{len(self.arrays)}.npy"
            self.arrays[member] = array
            return {"kind": "array", "member": member}
        if array.dtype.kind not in "OUT":
            raise ModelFileError(
                f"Cannot save {location.path}: a model file holds no array of {array.dtype}."
            )
        return self._encode_node("objects", location, shape=list(array.shape), items=array.ravel().tolist())

    def _encode_estimator(
        self, name: str, kind: EstimatorKind, estimator: BaseEstimator, location: Location
    ) -> Json:
        with suppress(TypeError, NotFittedError):  # A transformer or an unfitted model has no levels.
            location = location._replace(classifier=unwrap_estimator(estimator)[0])
        parameters = estimator.get_params(deep=False)
        encoded_parameters = self._encode_state(parameters, location)
        fitted = {key: value for key, value in vars(estimator).items() if kind.is_stored(key)}
        try:
            if fitted and kind.validate:
                fitted = kind.validate(parameters, fitted)
        except (KeyError, ValueError) as error:
            raise ModelFileError(
                f"Cannot save {location.path}, which would not load again: {error}."
            ) from error
        node = {
            "kind": name,
            "parameters": encoded_parameters,
            "fitted": self._encode_state(fitted, location),
        }
        # What `set_output` chose, which a later step that selects columns by name depends on.
        if container := vars(estimator).get("_sklearn_output_config", {}).get("transform"):
            node["output"] = container
        return node

    def _encode_external(self, value: object, location: Location) -> Json:
        """Encode a value from another package or from the user's code, or raise."""
        if callable(value) and location.is_parameter("cost") and location.classifier is not None:
            return self.encode(_tabulate_cost(value, location.classifier), location)
        if (node := self._encode_tabular(value, location)) is not None:
            return node
        class_name = type(value).__name__
        if location.is_parameter(*FIT_ONLY_PARAMETERS):
            return self.encode(NotStored(class_name), location)
        if hasattr(value, "fit"):
            cause = f"{class_name} is not one of minrisk's estimators, or a supported scaler or encoder"
        elif callable(value):
            cause = (
                f"it is the function {getattr(value, '__name__', class_name)}, and a model file holds no code"
            )
        else:
            cause = f"a model file cannot hold a {class_name}"
        raise ModelFileError(f"Cannot save {location.path}: {cause}. Use pickle for this model.")

    def _encode_tabular(self, value: object, location: Location) -> Json:
        """Encode a data frame or one of its parts. Return None for any other value."""
        import pandas as pd

        if value is pd.NA:
            return {"kind": "na"}
        if isinstance(value, pd.DataFrame):
            columns = [column.to_numpy() for _, column in value.items()]
            return self._encode_node(
                "frame", location, index=value.index, names=value.columns, columns=columns
            )
        if isinstance(value, pd.Series):
            return self._encode_node(
                "series", location, index=value.index, values=value.to_numpy(), name=value.name
            )
        if isinstance(value, pd.Index):
            return self._encode_node("index", location, items=value.tolist(), name=value.name)
        if isinstance(value, pd.Interval):
            return self._encode_node(
                "interval", location, left=value.left, right=value.right, closed=value.closed
            )
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return self.encode(list(value), location)
        wrapped = nw.from_native(value, allow_series=True, eager_only=True, pass_through=True)
        if isinstance(wrapped, nw.Series):
            return self.encode(wrapped.to_list(), location)
        if isinstance(wrapped, nw.DataFrame):
            return self._encode_node("table", location, columns=wrapped.to_dict(as_series=False))
        return None


def _is_stored_dtype(value: object) -> TypeGuard[np.dtype | type]:
    is_scalar_type = isinstance(value, type) and (
        value in (bool, int, float) or issubclass(value, np.generic)
    )
    return (is_scalar_type or isinstance(value, np.dtype)) and np.dtype(cast(type, value)).kind in DTYPE_KINDS


def _tabulate_cost(function: Callable[[float, float], float], classifier: CostClassifier) -> object:
    """Return a cost function's matrix as a DataFrame, labeled by level."""
    import pandas as pd

    if function is classifier.cost:
        return pd.DataFrame(classifier.cost_, index=classifier.classes_, columns=classifier.classes_)
    # The function belongs to a grid, or is a search's copy.
    matrix = build_cost_matrix(function, dataclasses.replace(classifier.levels, declared=True))
    return pd.DataFrame(matrix, index=classifier.order_, columns=classifier.order_)
