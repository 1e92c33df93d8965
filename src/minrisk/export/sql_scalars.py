"""Rewriting of tensors as scalars, which are tensors of width 1 that SQL evaluates without an error."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from minrisk.export.program import UnsupportedModelError
from minrisk.export.tensor import (
    ArrayOperation,
    Input,
    NumberLookup,
    Tensor,
    TextLookup,
    add_all,
    apply,
    convert_to_tensor,
    is_equal,
    is_finite,
    reduce_pairwise,
    sort_topologically,
    where,
)

# PostgreSQL raises if a result overflows or underflows. The lower bound leaves room for later products.
_MIN_EXPONENT = -500.0
_MAX_EXPONENT = 709.0
_REDUCTIONS = {"ReduceSum": "Add", "ReduceMax": "Max", "ReduceMin": "Min"}


def split_into_scalars(outputs: Iterable[Tensor], max_magnitude: float) -> dict[Tensor, list[Tensor]]:
    """Return the columns of each of `outputs`, and of the tensors that they depend on.

    An input above `max_magnitude` becomes infinite, and so invalid. One below its reciprocal becomes 0.
    """
    scalars: dict[Tensor, list[Tensor]] = {}
    for tensor in sort_topologically(outputs):
        if _compute_gain(tensor) > np.sqrt(max_magnitude):
            raise UnsupportedModelError(
                "this model to this dialect",
                "a column's unit is too small for its arithmetic. Rescale the column",
            )
        if isinstance(tensor, Input) and tensor.kind == "number" and max_magnitude < np.inf:
            flushed = where(abs(tensor) < 1 / max_magnitude, 0.0, tensor)
            scalars[tensor] = [where(abs(tensor) > max_magnitude, np.inf, flushed)]
        else:
            scalars[tensor] = _split_tensor(tensor, [scalars[operand] for operand in tensor.operands])
    return scalars


def _compute_gain(tensor: Tensor) -> float:
    """Return the largest constant factor by which `tensor` multiplies its operand."""
    match tensor:
        case (
            ArrayOperation(operator="MatMul", array=factors)
            | Tensor(operator="Mul", operands=(_, ArrayOperation(operator="Constant", array=factors)))
        ):
            return float(np.abs(factors).max())
        case Tensor(operator="Div", operands=(_, ArrayOperation(operator="Constant", array=divisors))):
            return 1 / float(np.abs(divisors).min(where=divisors != 0, initial=1))
    return 1.0


def _split_tensor(tensor: Tensor, operands: list[list[Tensor]]) -> list[Tensor]:
    match tensor:
        case Input():
            return [tensor]
        case TextLookup() if tensor.caseless_codes:
            trimmed = apply("Trim", *operands[0])
            return [replace(tensor, operands=(trimmed, apply("Lower", trimmed)))]
        case TextLookup() | NumberLookup():
            return [replace(tensor, operands=tuple(operands[0]))]
        case ArrayOperation(operator="Constant"):
            return list(map(convert_to_tensor, tensor.array))
        case ArrayOperation(operator="Take"):
            return [operands[0][index] for index in tensor.array]
        case ArrayOperation(operator="MatMul"):
            return [_compute_dot_product(operands[0], weights) for weights in tensor.array.T]
        case ArrayOperation(operator="SelectRows"):
            indices = np.arange(len(tensor.array), dtype=np.float64).tolist()
            tables = (dict(zip(indices, column.tolist(), strict=True)) for column in tensor.array.T)
            return [NumberLookup("NumberLookup", tuple(operands[0]), 1, table, np.nan) for table in tables]
        case Tensor(operator="Concat"):
            return [scalar for operand in operands for scalar in operand]
        case Tensor(operator=operator) if operator in _REDUCTIONS:
            return [reduce_pairwise(partial(apply, _REDUCTIONS[operator]), operands[0])]
    columns = [operand * tensor.width if len(operand) == 1 else operand for operand in operands]
    return [_apply_safely(tensor.operator, *scalars) for scalars in zip(*columns, strict=True)]


def _compute_dot_product(scalars: list[Tensor], weights: np.ndarray) -> Tensor:
    terms = [scalar * weight for scalar, weight in zip(scalars, weights.tolist(), strict=True) if weight]
    return add_all(terms or [convert_to_tensor(0.0)])


def _apply_safely(operator: str, *operands: Tensor) -> Tensor:
    """Return what IEEE arithmetic gives, also for arguments for which a database raises."""
    result = Tensor(operator, operands, 1)
    first = operands[0]
    last = operands[-1]
    match operator:
        case "Add":
            return first + last
        case "Sub":
            return first - last
        case "Mul":
            return first * last
        case "Div":
            if isinstance(last, ArrayOperation) and last.array.all():
                return first / last
            return where(is_equal(last, 0.0), np.nan, result)
        case "Exp":
            return where(first < _MIN_EXPONENT, 0.0, where(first > _MAX_EXPONENT, np.inf, result))
        case "Log":
            return where(first > 0.0, result, where(is_equal(first, 0.0), -np.inf, np.nan))
        case "Sqrt":
            return where(first >= 0.0, result, np.nan)
        case "Sin" | "Cos":
            return where(is_finite(first), result, np.nan)
        case "Pow":
            is_complex = (first < 0.0) & (apply("Floor", last) < last)
            return where(is_complex | (is_equal(first, 0.0) & (last < 0.0)), np.nan, result)
    return result
