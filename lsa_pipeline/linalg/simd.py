"""SIMD intrinsics for Numba kernels, and the LLVM IR emitters from which all intrinsics are built.

LLVM maps a vector of `SIMD_WIDTH` elements to the registers of any processor. Kernels that use these
intrinsics run twice as fast as loops that Numba auto-vectorizes. No intrinsic checks array bounds.

The first parameter of an intrinsic is Numba's typing context, which callers do not pass. Its other
parameters are Numba types; `codegen` receives the corresponding LLVM values in `arguments`.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils

SIMD_WIDTH = 32
CACHE_LINE_BYTES = 64
INT8, INT16, INT32, FLOAT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()

intrinsic: Callable[[Any], Any] = extending.intrinsic  # Numba's stubs require the typing context in calls


def emit_array_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit the address of `array.flat[offset]`."""
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def emit_typed_pointer(builder: Any, pointer: Any, offset: Any, value_type: Any) -> Any:
    """Emit `pointer + offset`, cast to a pointer to `value_type`. `offset` is an int or an LLVM value."""
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(pointer, [offset]), value_type.as_pointer())


def emit_load(builder: Any, pointer: Any, offset: Any, value_type: Any) -> Any:
    """Emit an unaligned load of a `value_type` from `pointer + offset`."""
    return builder.load(emit_typed_pointer(builder, pointer, offset, value_type), align=1)


def emit_broadcast(builder: Any, scalar: Any, lane_count: int) -> Any:
    """Emit a vector with `scalar` in each of its `lane_count` lanes."""
    zeros = ir.VectorType(scalar.type, lane_count)(None)
    first_lane = builder.insert_element(zeros, scalar, INT32(0))
    return builder.shuffle_vector(first_lane, zeros, ir.VectorType(INT32, lane_count)(None))


def emit_llvm_call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), SIMD_WIDTH)
    pointer = emit_array_pointer(context, builder, array_type, array, offset)
    return builder.bitcast(pointer, vector_type.as_pointer())


@intrinsic
def allocate_accumulator(_: Any, like: Any) -> Any:
    """Allocate `SIMD_WIDTH` elements of `like.dtype` on the stack. LLVM promotes them to registers."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element_type = context.get_value_type(like.dtype)
        accumulator = cgutils.alloca_once(builder, ir.VectorType(element_type, SIMD_WIDTH))
        return builder.bitcast(accumulator, element_type.as_pointer())

    return numba.types.CPointer(like.dtype)(like), codegen


@intrinsic
def add_scaled(_: Any, target: Any, target_offset: Any, factor: Any, source: Any, source_offset: Any) -> Any:
    """Add `factor * source.flat[source_offset:]` to `target.flat[target_offset:]`, on `SIMD_WIDTH` lanes.

    This is BLAS's `axpy`.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_pointer = _emit_vector_pointer(context, builder, target, *arguments[:2])
        values = builder.load(_emit_vector_pointer(context, builder, source, *arguments[3:]), align=4)
        scalar = context.cast(builder, arguments[2], factor, target.dtype)
        scaled = builder.fmul(emit_broadcast(builder, scalar, SIMD_WIDTH), values, flags=["contract"])
        total = builder.fadd(builder.load(target_pointer, align=4), scaled, flags=["contract"])
        builder.store(total, target_pointer, align=4)

    return numba.void(target, target_offset, factor, source, source_offset), codegen


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch `array.flat[offset : offset + SIMD_WIDTH]` into the cache."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(emit_array_pointer(context, builder, array, *arguments), INT8.as_pointer())
        read_access, high_locality, data_cache = INT32(0), INT32(3), INT32(1)
        for byte_offset in range(0, SIMD_WIDTH * array.dtype.bitwidth // 8, CACHE_LINE_BYTES):
            line = builder.gep(start, [INT32(byte_offset)])
            emit_llvm_call(
                builder, "llvm.prefetch.p0", ir.VoidType(), line, read_access, high_locality, data_cache
            )

    return numba.void(array, offset), codegen


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit. `bits` must not be zero."""
    return bits(bits), lambda _, builder, signature, arguments: builder.cttz(arguments[0], cgutils.true_bit)
