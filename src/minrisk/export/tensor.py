"""Symbolic arrays of shape (n_samples, width): the operations that both formats implement.

A tensor holds doubles, booleans or, for an input, text. A width of 1 broadcasts, and so does a constant's
single row. NaN is a missing number, and every comparison with it is false.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike

from minrisk.runtime.arrays import Array

type Operand = Tensor | float | Array


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """The result of `operator` on `operands`. An elementwise operator has its name in ONNX."""

    operator: str
    operands: tuple[Tensor, ...]
    width: int

    __array_ufunc__ = None  # `array * tensor` then calls `__rmul__`.

    def __add__(self, other: Operand) -> Tensor:
        return self if _is_constant(other, 0, self.width) else apply("Add", self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return self if _is_constant(other, 0, self.width) else apply("Sub", self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return self if _is_constant(other, 1, self.width) else apply("Mul", self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return self if _is_constant(other, 1, self.width) else apply("Div", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Operand) -> Tensor:
        return apply("Sub", other, self)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return apply("Div", other, self)

    def __neg__(self) -> Tensor:
        return apply("Neg", self)

    def __abs__(self) -> Tensor:
        return apply("Abs", self)

    # mypy expects an array on the left to compare by itself, which `__array_ufunc__` prevents.
    def __lt__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return apply("Less", self, other)

    def __le__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return apply("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return apply("Less", other, self)

    def __ge__(self, other: Operand) -> Tensor:  # type: ignore[misc]
        return apply("LessOrEqual", other, self)

    def __and__(self, other: Tensor) -> Tensor:
        return apply("And", self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return apply("Or", self, other)

    def __invert__(self) -> Tensor:
        return apply("Not", self)

    def __matmul__(self, matrix: Array) -> Tensor:
        if matrix.shape == (self.width, self.width) and np.array_equal(matrix, np.eye(self.width)):
            return self
        return ArrayOperation("MatMul", (self,), matrix.shape[1], np.asarray(matrix, np.float64))

    def take(self, indices: ArrayLike) -> Tensor:
        """Return the columns at `indices`."""
        columns = np.asarray(indices, np.int64)
        if np.array_equal(columns, np.arange(self.width)):
            return self
        return ArrayOperation("Take", (self,), len(columns), columns)

    def sum(self) -> Tensor:
        """Return the sum of each row."""
        return Tensor("ReduceSum", (self,), 1)

    def max(self) -> Tensor:
        """Return the maximum of each row."""
        return Tensor("ReduceMax", (self,), 1)

    def min(self) -> Tensor:
        """Return the minimum of each row."""
        return Tensor("ReduceMin", (self,), 1)


@dataclass(frozen=True, eq=False, repr=False)
class ArrayOperation(Tensor):
    """An operation with a fixed array: "Constant", "MatMul", "Take", "SelectRows" or "Manhattan"."""

    array: Array


@dataclass(frozen=True, eq=False, repr=False)
class Input(Tensor):
    """A raw column. `kind` is "category" for text, and otherwise "number", "date", "time" or "duration"."""

    name: str
    kind: str


@dataclass(frozen=True, eq=False, repr=False)
class NumberLookup(Tensor):
    """The entry of `codes` for a number, or `default`."""

    codes: Mapping[float, float]
    default: float


@dataclass(frozen=True, eq=False, repr=False)
class TextLookup(Tensor):
    """The entry of `codes` for a text, or `default`. A missing cell is the text "".

    If there are `caseless_codes`, surrounding whitespace is ignored, and a text that `codes` lacks is then
    matched with their keys regardless of letter case. The codes are integers.
    """

    codes: Mapping[str, int]
    default: int
    caseless_codes: Mapping[str, int] = field(default_factory=dict)


def convert_to_tensor(value: Operand) -> Tensor:
    """Return `value`, or the constant of a number or a row of numbers."""
    if isinstance(value, Tensor):
        return value
    row = np.asarray(value, np.float64).ravel()
    return ArrayOperation("Constant", (), len(row), row)


def apply(operator: str, *operands: Operand) -> Tensor:
    """Return the result of an elementwise operator."""
    tensors = tuple(map(convert_to_tensor, operands))
    (width,) = np.broadcast_shapes(*{(tensor.width,) for tensor in tensors})
    return Tensor(operator, tensors, width)


def where(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    return apply("Where", condition, if_true, if_false)


def exp(values: Tensor) -> Tensor:
    return apply("Exp", values)


def log(values: Tensor) -> Tensor:
    return apply("Log", values)


def maximum(first: Operand, second: Operand) -> Tensor:
    """Return the larger operand. The result for NaN is unspecified."""
    return apply("Max", first, second)


def minimum(first: Operand, second: Operand) -> Tensor:
    """Return the smaller operand. The result for NaN is unspecified."""
    return apply("Min", first, second)


def clip(values: Tensor, lower: Operand, upper: Operand) -> Tensor:
    """Return `values` within the bounds. NaN stays NaN."""
    return where(values < lower, lower, where(values > upper, upper, values))


def is_equal(first: Operand, second: Operand) -> Tensor:
    return apply("Equal", first, second)


def is_missing(values: Operand) -> Tensor:
    return apply("IsNaN", values)


def is_finite(values: Tensor) -> Tensor:
    return abs(values) < np.inf


def convert_to_indicator(condition: Tensor) -> Tensor:
    return where(condition, 1.0, 0.0)


def concatenate(operands: Sequence[Operand]) -> Tensor:
    """Return the columns of `operands`, of which at least one is not a constant."""
    tensors = tuple(map(convert_to_tensor, operands))
    if len(tensors) == 1:
        return tensors[0]
    return Tensor("Concat", tensors, sum(tensor.width for tensor in tensors))


def select_rows(indices: Tensor, table: Array) -> Tensor:
    """Return `table[index]` for each sample. Every index is a valid one, never NaN."""
    return ArrayOperation("SelectRows", (indices,), table.shape[1], np.asarray(table, np.float64))


def compute_manhattan_distances(rows: Tensor, reference_rows: Array) -> Tensor:
    return ArrayOperation("Manhattan", (rows,), len(reference_rows), reference_rows)


def reduce_pairwise(combine: Callable[[Tensor, Tensor], Tensor], tensors: Sequence[Tensor]) -> Tensor:
    """Combine `tensors` in a balanced tree, since databases limit the depth of an expression."""
    if len(tensors) == 1:
        return tensors[0]
    middle = len(tensors) // 2
    return combine(reduce_pairwise(combine, tensors[:middle]), reduce_pairwise(combine, tensors[middle:]))


def add_all(tensors: Sequence[Tensor]) -> Tensor:
    return reduce_pairwise(Tensor.__add__, tensors)


def sort_topologically(outputs: Iterable[Tensor]) -> list[Tensor]:
    """Return `outputs` and the tensors that they depend on, each after its operands."""
    operands: dict[Tensor, tuple[Tensor, ...]] = {}
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor not in operands:
            operands[tensor] = tensor.operands
            pending += tensor.operands
    return list(TopologicalSorter(operands).static_order())


def _is_constant(operand: Operand, value: float, max_width: int) -> bool:
    if isinstance(operand, ArrayOperation) and operand.operator == "Constant":
        operand = operand.array
    if isinstance(operand, Tensor):
        return False
    return np.size(operand) <= max_width and bool(np.all(operand == value))
