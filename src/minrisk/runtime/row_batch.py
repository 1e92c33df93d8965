"""SIMD across a batch of eight rows: a vector holds one float64 for each row, and supports `+`, `-` and `*`.

`minrisk.runtime.simd` compares, reduces and stores these vectors. Row indices are not bounds-checked.
"""

import operator
from collections.abc import Callable

from llvmlite import ir
from numba import extending
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature

from minrisk.runtime.arrays import Array
from minrisk.runtime.jit import jit_inline
from minrisk.runtime.vector_ir import (
    INT64,
    Arguments,
    Definition,
    VectorType,
    define_load,
    emit_broadcast,
    emit_masked_load,
    emit_shuffle,
    intrinsic,
)

SIZE = 8
# The indices of the SIZE rows of a batch.
type RowBatch = tuple[int, ...]

_VECTOR = VectorType(SIZE)
_ROW_BATCH = types.UniTuple(types.int64, SIZE)
# Applying both stages to pairs of vectors transposes an 8 x 4 matrix.
_TRANSPOSE_STAGES = (
    ([0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
    ([0, 1, 4, 5, 8, 9, 12, 13], [2, 3, 6, 7, 10, 11, 14, 15]),
)


def _register_operator(function: Callable[..., object], emit: Callable[..., ir.Value]) -> None:
    """Lower `function` directly. `numba.extending.overload` would compile once for each pair of types."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> ir.Value:
        operands = [
            value if value_type == _VECTOR else context.cast(builder, value, value_type, types.float64)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *(emit_broadcast(builder, each, SIZE) for each in operands), flags=["contract"])

    def infer_type(left: types.Type, right: types.Type) -> VectorType | None:
        return _VECTOR if _VECTOR in (left, right) else None

    extending.type_callable(function)(lambda _: infer_type)
    for operand_types in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
        extending.lower_builtin(function, *operand_types)(generate)


_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.sub, ir.IRBuilder.fsub)
_register_operator(operator.mul, ir.IRBuilder.fmul)


@intrinsic
def broadcast(_: object, value: types.Type) -> Definition:
    """Return a vector whose elements are all `value`."""
    return _VECTOR(types.float64), lambda _, builder, __, values: emit_broadcast(builder, values[0], SIZE)


@intrinsic
def load(_: object, array: types.Array, index: types.Type) -> Definition:
    return define_load(_VECTOR, array)


@intrinsic
def make_range(_: object, start: types.Type, stop: types.Type) -> Definition:
    """Return the row batch `start, start + 1, ...`, with each index clipped to `stop - 1`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Arguments) -> ir.Value:
        last = builder.sub(arguments[1], INT64(1))
        rows = (builder.add(arguments[0], INT64(position)) for position in range(SIZE))
        clipped = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
        return context.make_tuple(builder, _ROW_BATCH, clipped)

    return _ROW_BATCH(types.int64, types.int64), generate


def _emit_row_addresses(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
) -> tuple[list[ir.Value], ir.Value]:
    """Return the addresses of the rows `arguments[1]` of the array `arguments[0]`, and their length."""
    array_type = signature.args[0]
    if array_type.layout != "C":
        raise TypeError("Row batches require a C-contiguous array.")
    array = context.make_array(array_type)(context, builder, arguments[0])
    row_length = builder.extract_value(array.shape, 1) if array_type.ndim == 2 else INT64(1)
    rows = (builder.extract_value(arguments[1], position) for position in range(SIZE))
    return [builder.gep(array.data, [builder.mul(row, row_length)]) for row in rows], row_length


@intrinsic
def gather_indices(_: object, indices: types.Array, rows: types.Type) -> Definition:
    """Return `indices[rows]` as a row batch."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> ir.Value:
        addresses, _ = _emit_row_addresses(context, builder, signature, arguments)
        values = [context.cast(builder, builder.load(each), indices.dtype, types.int64) for each in addresses]
        return context.make_tuple(builder, _ROW_BATCH, values)

    return _ROW_BATCH(indices, _ROW_BATCH), generate


@intrinsic
def gather_unsigned(_: object, values: types.Array, rows: types.Type) -> Definition:
    """Return the unsigned integers `values[rows]` as a float64 vector."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> ir.Value:
        addresses, _ = _emit_row_addresses(context, builder, signature, arguments)
        vector = ir.VectorType(context.get_value_type(values.dtype), SIZE)(None)
        for position, address in enumerate(addresses):
            vector = builder.insert_element(vector, builder.load(address), INT64(position))
        return builder.uitofp(vector, _VECTOR.llvm_type)

    return _VECTOR(values, _ROW_BATCH), generate


@intrinsic
def _transpose_columns(
    _: object, matrix: types.Array, rows: types.Type, column: types.Type, out: types.Array
) -> Definition:
    """Set `out[column : column + 4] = matrix[rows, column : column + 4].T`, padded with zeros."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> None:
        addresses, row_length = _emit_row_addresses(context, builder, signature, arguments)
        start = arguments[2]
        remaining = builder.sub(row_length, start)
        zeros = ir.VectorType(ir.DoubleType(), 4)([0.0] * 4)
        parts = [emit_masked_load(builder, builder.gep(row, [start]), remaining, zeros) for row in addresses]
        vectors = [emit_shuffle(builder, parts[i], parts[i + 2], list(range(SIZE))) for i in (0, 1, 4, 5)]
        for stage in _TRANSPOSE_STAGES:
            vectors = [
                emit_shuffle(builder, vectors[i], vectors[i + 1], mask) for mask in stage for i in (0, 2)
            ]
        data = context.make_array(out)(context, builder, arguments[3]).data
        target = builder.gep(builder.bitcast(data, _VECTOR.llvm_type.as_pointer()), [start])
        for offset, vector in enumerate(vectors):
            builder.store(vector, builder.gep(target, [INT64(offset)]), align=8)

    return types.void(matrix, _ROW_BATCH, types.int64, out), generate


@jit_inline
def transpose_rows(matrix: Array, rows: RowBatch, out: Array) -> None:
    """Set `out = matrix[rows].T`. The length of `out` must be padded to a multiple of 4."""
    for column in range(0, matrix.shape[1], 4):
        _transpose_columns(matrix, rows, column, out)
