"""The Numba type of a SIMD vector, and the LLVM IR from which the vector intrinsics are built."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.datamodel.manager import DataModelManager
from numba.core.datamodel.models import PrimitiveModel
from numba.core.typing.templates import Signature
from numba.extending import register_model

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)

type Arguments = Sequence[ir.Value]
type CodeGenerator = Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value | None]
# Callers omit the first argument of an intrinsic, which Numba's annotations do not express.
intrinsic: Any = extending.intrinsic

# What the body of a Numba intrinsic returns.
type Definition = tuple[Signature, CodeGenerator]


class VectorType(types.Type):
    """The type of `count` float64 values in SIMD registers."""

    def __init__(self, count: int) -> None:
        super().__init__(f"float64x{count}")
        self.count = count

    @property
    def llvm_type(self) -> ir.VectorType:
        return ir.VectorType(ir.DoubleType(), self.count)


@register_model(VectorType)
class _VectorModel(PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector_type: VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


def emit_address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments, pointee: ir.Type
) -> ir.Value:
    """Return a pointer to the element at flat index `arguments[1]` of the array `arguments[0]`."""
    if signature.args[0].layout == "A":
        raise TypeError("SIMD loads and stores require a contiguous array.")
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, indices: list[int]) -> ir.Value:
    """Return the elements `indices` of the concatenation of two vectors."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(indices)), indices))


def emit_broadcast(builder: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    """Return a vector of `count` copies of a scalar. A vector is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, INT32(0))
    return emit_shuffle(builder, vector, vector, [0] * count)


def emit_call(builder: ir.IRBuilder, name: str, return_type: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def emit_prefix_mask(builder: ir.IRBuilder, count: ir.Value, width: int) -> ir.Value:
    """Return a mask of `width` elements, of which the first `count` are true."""
    counts = emit_broadcast(builder, count, width)
    return builder.icmp_signed("<", ir.Constant(counts.type, list(range(width))), counts)


def emit_masked_load(builder: ir.IRBuilder, address: ir.Value, count: ir.Value, fill: ir.Value) -> ir.Value:
    """Return the vector `fill` with its first `count` elements read from `address`."""
    width = fill.type.count
    pointer = builder.bitcast(address, fill.type.as_pointer())
    mask = emit_prefix_mask(builder, count, width)
    return emit_call(builder, f"llvm.masked.load.v{width}f64.p0", fill.type, pointer, INT32(8), mask, fill)


def define_load(vector_type: VectorType, array: types.Array) -> Definition:
    """Return the intrinsic that loads a vector from a float32 or float64 array."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments
    ) -> ir.Value:
        stored_type = ir.VectorType(context.get_value_type(array.dtype), vector_type.count)
        value = builder.load(emit_address(context, builder, signature, arguments, stored_type), align=4)
        return builder.fpext(value, vector_type.llvm_type)

    return vector_type(array, types.int64), generate
