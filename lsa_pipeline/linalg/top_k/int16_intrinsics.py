"""Portable SIMD intrinsics for dot products of int16 pairs, with int32 sums.

Processors have an instruction that multiplies int16 values and adds adjacent products (`pmaddwd` on x86).
From a scalar loop, LLVM emits it at half width or not at all.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from lsa_pipeline.linalg.simd import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    emit_broadcast,
    emit_llvm_call,
    emit_load,
    emit_typed_pointer,
    intrinsic,
)

LANE_COUNT = 16  # int32 sums in one accumulator
BLOCK_ROWS = 4  # rows whose accumulators fit in the registers

_SUM_VECTOR, _FLOAT32_VECTOR = ir.VectorType(INT32, LANE_COUNT), ir.VectorType(FLOAT32, LANE_COUNT)
_INT8_PAIRS, _INT16_PAIRS, _INT32_PAIRS = (
    ir.VectorType(element_type, 2 * LANE_COUNT) for element_type in (INT8, INT16, INT32)
)


def _unpack_arrays(context: Any, builder: Any, array_types: Any, arguments: Any) -> list[Any]:
    pairs = zip(array_types, arguments, strict=True)
    return [context.make_array(array_type)(context, builder, value) for array_type, value in pairs]


def _emit_multiply_add_pairs(builder: Any, accumulator: Any, left: Any, right: Any) -> None:
    """Emit `accumulator[i] += left[2i] * right[2i] + left[2i + 1] * right[2i + 1]`."""
    products = builder.mul(builder.sext(left, _INT32_PAIRS), builder.sext(right, _INT32_PAIRS))
    even, odd = (
        builder.shuffle_vector(products, products, _SUM_VECTOR(list(range(start, 2 * LANE_COUNT, 2))))
        for start in (0, 1)
    )
    pair_sums = builder.add(even, odd)
    builder.store(builder.add(builder.load(accumulator), pair_sums), accumulator)


@intrinsic
def compute_integer_dot(_: Any, codes: Any, query: Any) -> Any:
    """Compute int8 `codes` times int16 `query`. Their length must be a multiple of `2 * LANE_COUNT`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        codes, query = _unpack_arrays(context, builder, signature.args, arguments)
        accumulator, length = cgutils.alloca_once_value(builder, _SUM_VECTOR(None)), query.nitems
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(2 * LANE_COUNT)) as (i, _):
            left = emit_load(builder, codes.data, i, _INT8_PAIRS)
            _emit_multiply_add_pairs(
                builder, accumulator, left, emit_load(builder, query.data, i, _INT16_PAIRS)
            )
        return emit_llvm_call(
            builder, f"llvm.vector.reduce.add.v{LANE_COUNT}i32", INT32, builder.load(accumulator)
        )

    return numba.int32(codes, query), codegen


@intrinsic
def multiply_block(_: Any, rows: Any, panel: Any, sums: Any) -> Any:
    """Store the dot products of `BLOCK_ROWS` rows and `LANE_COUNT` queries (a GEMM micro-kernel).

    Args:
        rows: int16, shape (BLOCK_ROWS, width).
        panel: The packed queries: int16, shape (pair_count, LANE_COUNT, 2).
        sums: The output: int32, shape (BLOCK_ROWS, LANE_COUNT).
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, panel, sums = _unpack_arrays(context, builder, signature.args, arguments)
        pair_count, width = builder.extract_value(panel.shape, 0), builder.extract_value(rows.shape, 1)
        accumulators = [cgutils.alloca_once_value(builder, _SUM_VECTOR(None)) for _ in range(BLOCK_ROWS)]
        with cgutils.for_range(builder, pair_count) as loop:
            panel_offset = builder.mul(loop.index, width.type(2 * LANE_COUNT))
            query_pairs = emit_load(builder, panel.data, panel_offset, _INT16_PAIRS)
            for row, accumulator in enumerate(accumulators):
                offset = builder.add(builder.mul(width, width.type(row)), builder.add(loop.index, loop.index))
                row_pair = emit_broadcast(builder, emit_load(builder, rows.data, offset, INT32), LANE_COUNT)
                _emit_multiply_add_pairs(
                    builder, accumulator, builder.bitcast(row_pair, _INT16_PAIRS), query_pairs
                )
        for row, accumulator in enumerate(accumulators):
            output = emit_typed_pointer(builder, sums.data, row * LANE_COUNT, _SUM_VECTOR)
            builder.store(builder.load(accumulator), output, align=4)

    return numba.void(rows, panel, sums), codegen


@intrinsic
def compute_candidate_bits(
    _: Any,
    sums: Any,
    query_scales: Any,
    query_norms: Any,
    thresholds: Any,
    start: Any,
    scale: Any,
    error: Any,
) -> Any:
    """Return a bit for each lane where `sums * scale * query_scales + error * query_norms > thresholds`.

    `sums` has shape (LANE_COUNT,). The other three arrays are read from index `start`.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, *query_arrays = _unpack_arrays(context, builder, signature.args[:4], arguments[:4])
        scale, error = (emit_broadcast(builder, value, LANE_COUNT) for value in arguments[5:])
        query_scales, query_norms, thresholds = (
            emit_load(builder, array.data, arguments[4], _FLOAT32_VECTOR) for array in query_arrays
        )
        float_sums = builder.sitofp(emit_load(builder, sums.data, 0, _SUM_VECTOR), _FLOAT32_VECTOR)
        products = builder.fmul(float_sums, builder.fmul(scale, query_scales))
        upper_bounds = builder.fadd(products, builder.fmul(error, query_norms))
        is_candidate = builder.fcmp_ordered(">", upper_bounds, thresholds)
        return builder.zext(builder.bitcast(is_candidate, ir.IntType(LANE_COUNT)), INT32)

    return numba.int32(sums, query_scales, query_norms, thresholds, start, scale, error), codegen
