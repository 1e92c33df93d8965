"""SIMD on the 16 float32 values of a cache line, which are loaded into a vector of 16 float64 values.

`minrisk.runtime.simd` multiplies, adds and stores these vectors. `index` is not bounds-checked.
"""

from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature

from minrisk.runtime.vector_ir import (
    Arguments,
    Definition,
    VectorType,
    define_load,
    emit_address,
    emit_broadcast,
    intrinsic,
)

SIZE = 16
_VECTOR = VectorType(SIZE)
_STORED_TYPE = ir.VectorType(ir.FloatType(), SIZE)


@intrinsic
def make_zeros(_: object) -> Definition:
    return _VECTOR(), lambda *_: _VECTOR.llvm_type(None)


@intrinsic
def load(_: object, array: types.Array, index: types.Type) -> Definition:
    return define_load(_VECTOR, array)


@intrinsic
def add_scaled(
    _: object, array: types.Array, index: types.Type, factor: types.Type, vector: VectorType
) -> Definition:
    """Add `factor * vector` to the float32 values from `index` on, in single precision."""
    if array.dtype != types.float32:
        raise TypeError(f"add_scaled requires a float32 array, not {array.dtype}.")

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> None:
        address = emit_address(context, builder, signature, arguments, _STORED_TYPE)
        factors = emit_broadcast(builder, arguments[2], SIZE)
        product = builder.fmul(factors, builder.fptrunc(arguments[3], _STORED_TYPE), flags=["contract"])
        builder.store(builder.fadd(builder.load(address, align=4), product, flags=["contract"]), address, 4)

    return types.void(array, types.int64, types.float32, _VECTOR), generate
