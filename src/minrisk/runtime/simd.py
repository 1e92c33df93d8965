"""SIMD vectors of four float64 values, for compiled loops that LLVM does not vectorize.

`index` is a flat index into the memory of a contiguous array, and is not bounds-checked. A scalar argument
is broadcast. The element-wise operations, reductions, masked loads and stores also accept the eight-element
vectors of `minrisk.runtime.row_batch`.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numpy.typing import DTypeLike

from minrisk.runtime.arrays import Array
from minrisk.runtime.vector_ir import (
    INT32,
    Arguments,
    Definition,
    VectorType,
    define_load,
    emit_address,
    emit_broadcast,
    emit_call,
    emit_masked_load,
    emit_prefix_mask,
    emit_shuffle,
    intrinsic,
)

WIDTH = 4
CACHE_LINE_BYTES = 64
_VECTOR = VectorType(WIDTH)


class Vector(Protocol):
    """A SIMD vector in compiled code. Only the vectors of `row_batch` support these operators."""

    def __add__(self, other: Vector | float) -> Vector: ...
    def __sub__(self, other: Vector | float) -> Vector: ...
    def __mul__(self, other: Vector | float) -> Vector: ...
    def __rsub__(self, other: float) -> Vector: ...


def pad_length(length: int) -> int:
    """Return the smallest multiple of WIDTH that is greater than `length`."""
    return length + WIDTH - length % WIDTH


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Return an array of zeros that starts on a cache line."""
    buffer = np.zeros(np.dtype(dtype).itemsize * math.prod(shape) + CACHE_LINE_BYTES, np.uint8).data
    offset = -ctypes.addressof(ctypes.c_char.from_buffer(buffer)) % CACHE_LINE_BYTES
    return np.ndarray(shape, dtype, buffer, offset)


def _define_elementwise(emit: Callable[..., ir.Value], *argument_types: types.Type) -> Definition:
    """Return the intrinsic that broadcasts its arguments and calls `emit(builder, *vectors)`."""
    vector_type = next((each for each in argument_types if isinstance(each, VectorType)), _VECTOR)

    def generate(_: BaseContext, builder: ir.IRBuilder, __: Signature, arguments: Arguments) -> ir.Value:
        return emit(builder, *(emit_broadcast(builder, value, vector_type.count) for value in arguments))

    return vector_type(*(each if each == vector_type else types.float64 for each in argument_types)), generate


def _define_select(comparison: str, *argument_types: types.Type) -> Definition:
    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, *choices: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(comparison, left, right), *choices)

    return _define_elementwise(emit, *argument_types)


def _define_reduction(vector_type: VectorType, emit: Callable[..., ir.Value]) -> Definition:
    """Return the intrinsic that combines halves with `emit(builder, low, high)` until one element is left."""

    def generate(_: BaseContext, builder: ir.IRBuilder, __: Signature, arguments: Arguments) -> ir.Value:
        value = arguments[0]
        while half := value.type.count // 2:
            low = emit_shuffle(builder, value, value, list(range(half)))
            high = emit_shuffle(builder, value, value, list(range(half, 2 * half)))
            value = emit(builder, low, high)
        return builder.extract_element(value, INT32(0))

    return types.float64(vector_type), generate


@intrinsic
def broadcast(_: object, value: types.Type) -> Definition:
    """Return a vector whose elements are all `value`."""
    return _define_elementwise(lambda _, vector: vector, value)


@intrinsic
def make_range(_: object, start: types.Type) -> Definition:
    """Return the vector `start, start + 1, ...`."""
    offsets = ir.Constant(_VECTOR.llvm_type, list(map(float, range(WIDTH))))
    return _define_elementwise(lambda builder, vector: builder.fadd(vector, offsets), start)


@intrinsic
def add_product(_: object, addend: types.Type, left: types.Type, right: types.Type) -> Definition:
    """Return `addend + left * right`, as a fused multiply-add if the processor has one."""

    def emit(builder: ir.IRBuilder, addend: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
        return builder.fadd(addend, builder.fmul(left, right, flags=["contract"]), flags=["contract"])

    return _define_elementwise(emit, addend, left, right)


@intrinsic
def select_less(
    _: object, left: types.Type, right: types.Type, if_true: types.Type, if_false: types.Type
) -> Definition:
    """Return `if_true if left < right else if_false`, element-wise."""
    return _define_select("<", left, right, if_true, if_false)


@intrinsic
def select_equal(
    _: object, left: types.Type, right: types.Type, if_true: types.Type, if_false: types.Type
) -> Definition:
    """Return `if_true if left == right else if_false`, element-wise."""
    return _define_select("==", left, right, if_true, if_false)


@intrinsic
def reduce_min(_: object, vector: VectorType) -> Definition:
    return _define_reduction(
        vector, lambda builder, low, high: builder.select(builder.fcmp_ordered("<", low, high), low, high)
    )


@intrinsic
def reduce_sum(_: object, vector: VectorType) -> Definition:
    return _define_reduction(vector, ir.IRBuilder.fadd)


@intrinsic
def load(_: object, array: types.Array, index: types.Type) -> Definition:
    return define_load(_VECTOR, array)


@intrinsic
def load_masked(
    _: object, array: types.Array, index: types.Type, count: types.Type, fill: types.Type
) -> Definition:
    """Read only the first `count` elements from a float64 array, and take the others from `fill`."""
    vector_type = fill if isinstance(fill, VectorType) else _VECTOR
    fill_type = fill if isinstance(fill, VectorType) else types.float64

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> ir.Value:
        address = emit_address(context, builder, signature, arguments, ir.DoubleType())
        return emit_masked_load(builder, address, arguments[2], emit_broadcast(builder, arguments[3], WIDTH))

    return vector_type(array, types.int64, types.int64, fill_type), generate


@intrinsic
def store(_: object, array: types.Array, index: types.Type, vector: VectorType) -> Definition:
    if array.dtype != types.float64:
        raise TypeError(f"SIMD stores require a float64 array, not {array.dtype}.")

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> None:
        address = emit_address(context, builder, signature, arguments, vector.llvm_type)
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.int64, vector), generate


@intrinsic
def store_masked(
    _: object, array: types.Array, index: types.Type, count: types.Type, vector: VectorType
) -> Definition:
    """Write only the first `count` elements to a float64 array."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> None:
        address = emit_address(context, builder, signature, arguments, vector.llvm_type)
        mask = emit_prefix_mask(builder, arguments[2], vector.count)
        name = f"llvm.masked.store.v{vector.count}f64.p0"
        emit_call(builder, name, ir.VoidType(), arguments[3], address, INT32(8), mask)

    return types.void(array, types.int64, types.int64, vector), generate


@intrinsic
def prefetch(_: object, array: types.Array, index: types.Type) -> Definition:
    """Prefetch the cache line of an element. An `index` out of bounds is harmless."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> None:
        address = emit_address(context, builder, signature, arguments, ir.IntType(8))
        # The constants select a read, the highest temporal locality and the data cache.
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.void(array, types.int64), generate
