"""The nodes and initializers of an ONNX graph under construction."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")

type Attribute = int | str | Sequence[int] | TensorProto | GraphProto


class GraphBuilder:
    """Values are identified by name. No generated name is one of `reserved_names`."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        reserved = set(reserved_names)
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._names = (name for index in count() if (name := f"value_{index}") not in reserved)

    def generate_name(self) -> str:
        return next(self._names)

    def add_constant(self, values: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        name = self.generate_name()
        self.initializers.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add_node(self, operator: str, *inputs: str, **attributes: Attribute) -> str:
        """Append a node with one output, and return the output's name."""
        name = self.generate_name()
        domain = ML_DOMAIN if operator in _ML_OPERATORS else None
        node = helper.make_node(operator, inputs, [name], domain=domain)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def add_reduction(self, operator: str, values: str, *, keepdims: bool = True) -> str:
        """Reduce the second axis."""
        return self.add_node(operator, values, self.add_constant([1], np.int64), keepdims=int(keepdims))

    def add_lookup(self, values: str, keys: np.ndarray, codes: Iterable[float], default: float) -> str:
        """Map each of `values` to the code of its key, as a double."""
        return self.add_node(
            "LabelEncoder",
            values,
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(np.fromiter(codes, np.float64)),
            default_tensor=numpy_helper.from_array(np.array([default], np.float64)),
        )
