"""Estimates of cosines from int8 vectors, four times as fast as a float32 product on AVX2.

If quantization moves two unit vectors by distances e and f, then by the Cauchy-Schwarz inequality their dot
product moves by at most e + f + ef. An estimate plus both vectors' `error_bounds` is thus an upper bound.

The product is a GEMM with a packed operand and a register-blocked micro-kernel, as in Goto and van de Geijn
(2008), "Anatomy of High-Performance Matrix Multiplication". Its instruction, `vpmaddubsw`, multiplies
unsigned bytes by signed bytes and adds adjacent products, so dimensions are packed in pairs.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from lsa_pipeline.linalg.simd import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    SIMD_WIDTH,
    emit_array_pointer,
    emit_broadcast,
    emit_llvm_call,
    emit_load,
    emit_typed_pointer,
    intrinsic,
)
from lsa_pipeline.linalg.sparse_matmul import allocate_panel
from lsa_pipeline.utils.arrow import allocate_array
from lsa_pipeline.utils.jit import as_read_only, compile_inline, compile_kernel

BLOCK_ROWS = 6  # a micro-kernel block of 6 x SIMD_WIDTH int16 sums fits in the sixteen AVX2 registers
_MAX_QUANTIZED_NORM = 181  # 181 ** 2 < 2 ** 15, so no dot product overflows int16
_ZERO_POINT = 128
_HALF_WIDTH = SIMD_WIDTH // 2  # int16 lanes in one AVX2 register
_INT8_VECTOR = ir.VectorType(INT8, SIMD_WIDTH)
_INT16_VECTOR, _FLOAT32_VECTOR = ir.VectorType(INT16, _HALF_WIDTH), ir.VectorType(FLOAT32, _HALF_WIDTH)


class QuantizedVectors(NamedTuple):
    """Unit vectors as int8 codes, in the layout of the product's left operand.

    Attributes:
        codes: uint32, shape (row_count, pair_count). A pair of codes plus the zero point, stored twice, so
            that a 32-bit broadcast load repeats the pair.
        scales: float32, shape (row_count,). A vector is approximately its scale times its codes.
        error_bounds: float32, shape (row_count,). Each vector's term of the error bound.
    """

    codes: np.ndarray
    scales: np.ndarray
    error_bounds: np.ndarray


class PackedColumns(NamedTuple):
    """A buffer for the product's right operand, which `pack_column` fills.

    Attributes:
        codes: uint16, shape (capacity / SIMD_WIDTH, pair_count, SIMD_WIDTH). Pairs of signed codes.
        zero_point_corrections: int16, shape (capacity,). Cancels what the zero point adds to a column's sums.
        scales: float32, shape (capacity,).
    """

    codes: np.ndarray
    zero_point_corrections: np.ndarray
    scales: np.ndarray


def has_avx2() -> bool:
    """Check whether Numba's target processor has AVX2."""
    return "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2]  # (triple, CPU name, features)


def quantize_vectors(vectors: np.ndarray) -> QuantizedVectors:
    """Quantize float32 unit vectors of shape (row_count, dimensions), with one scale for each."""
    row_count, pair_count = len(vectors), -(-vectors.shape[1] // 2)
    result = QuantizedVectors(
        allocate_array((row_count, pair_count), np.uint32), *np.empty((2, row_count), np.float32)
    )
    _quantize_rows(as_read_only(vectors), np.zeros(2 * pair_count, np.float32), *result)
    return result


def allocate_columns(capacity: int, pair_count: int) -> PackedColumns:
    """Allocate space for `capacity` columns, which must be a multiple of `SIMD_WIDTH`."""
    codes = allocate_panel(capacity // SIMD_WIDTH * pair_count, SIMD_WIDTH, np.dtype(np.uint16))
    return PackedColumns(
        codes.reshape(-1, pair_count, SIMD_WIDTH),
        np.zeros(capacity, np.int16),
        np.zeros(capacity, np.float32),
    )


@compile_kernel(fastmath=True)
def _quantize_rows(
    vectors: np.ndarray, values: np.ndarray, codes: np.ndarray, scales: np.ndarray, error_bounds: np.ndarray
) -> None:
    """Fill the fields of `QuantizedVectors`. `values` is a scratch buffer for one zero-padded vector."""
    pair_count, dimensions = codes.shape[1], vectors.shape[1]
    for row in range(len(vectors)):
        for i in range(dimensions):
            values[i] = vectors[row, i]
        # A maximum of integers is vectorized, unlike one of floats.
        max_pair_sum = np.int32(512)
        for pair in range(pair_count):
            pair_sum = abs(values[2 * pair]) + abs(values[2 * pair + 1])
            max_pair_sum = max(max_pair_sum, np.int32(pair_sum * np.float32(1024) + np.float32(1)))
        # The sum of a pair's two products, each at most 255 times a code, must not saturate int16 either.
        multiplier = np.float32(
            min(_MAX_QUANTIZED_NORM - 0.1 - dimensions**0.5 / 2, 126.9 * 1024 / max_pair_sum)
        )
        squared_error = np.float32(0)
        for pair in range(pair_count):
            first, second = values[2 * pair] * multiplier, values[2 * pair + 1] * multiplier
            first_code, second_code = np.rint(first), np.rint(second)
            squared_error += (first - first_code) ** 2 + (second - second_code) ** 2
            unsigned_pair = np.int32(
                first_code + np.float32(256) * second_code + np.float32(257 * _ZERO_POINT)
            )
            codes[row, pair] = unsigned_pair | unsigned_pair << 16
        error = squared_error**0.5 / multiplier
        scales[row], error_bounds[row] = 1 / multiplier, error * (1 + error) + 1e-5


@compile_inline()
def pack_column(source: QuantizedVectors, row: int, columns: PackedColumns, column: int) -> None:
    """Copy `row` of `source` to `column` of `columns`."""
    code_sum = 0
    for pair in range(source.codes.shape[1]):
        code_sum += (source.codes[row, pair] & 255) + (source.codes[row, pair] >> 24) - 2 * _ZERO_POINT
    for pair in range(source.codes.shape[1]):
        columns.codes[column // SIMD_WIDTH, pair, column % SIMD_WIDTH] = source.codes[row, pair] ^ 0x8080
    columns.zero_point_corrections[column] = -_ZERO_POINT * code_sum
    columns.scales[column] = source.scales[row]


@intrinsic
def multiply_block(
    _: Any, left: Any, rows: Any, first_row: Any, columns: Any, panel: Any, estimates: Any
) -> Any:
    """Estimate the cosines of `BLOCK_ROWS` rows of `left` with one panel of `SIMD_WIDTH` columns.

    `estimates[i, j]` is written for the vector `rows[i]` and the column `j`, from `i = first_row` and
    `j = panel * SIMD_WIDTH`. Partial sums wrap; the totals fit in int16.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left_arrays, column_arrays = (cgutils.unpack_tuple(builder, arguments[index]) for index in (0, 3))
        first_row, panel = arguments[2], arguments[4]
        first_column = builder.mul(panel, panel.type(SIMD_WIDTH))

        def emit_pointer(array_type: Any, array: Any, offset: Any) -> Any:
            return emit_array_pointer(context, builder, array_type, array, offset)

        def emit_width(array_type: Any, array: Any) -> Any:
            return builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 1)

        pair_count = emit_width(left[0], left_arrays[0])
        row_pointer = emit_pointer(rows, arguments[1], first_row)
        row_indices = [emit_load(builder, row_pointer, row, cgutils.intp_t) for row in range(BLOCK_ROWS)]
        accumulators = _emit_block_product(
            builder,
            [emit_pointer(left[0], left_arrays[0], builder.mul(row, pair_count)) for row in row_indices],
            emit_pointer(columns[0], column_arrays[0], builder.mul(first_column, pair_count)),
            emit_pointer(columns[1], column_arrays[1], first_column),
            pair_count,
        )
        column_scales = emit_pointer(columns[2], column_arrays[2], first_column)
        for offset, row in enumerate(row_indices):
            row_scale = builder.load(emit_pointer(left[1], left_arrays[1], row))
            row_start = builder.mul(
                builder.add(first_row, first_row.type(offset)), emit_width(estimates, arguments[5])
            )
            output = emit_pointer(estimates, arguments[5], builder.add(row_start, first_column))
            for lane, accumulator in zip((0, _HALF_WIDTH), accumulators[offset], strict=True):
                sums = builder.sitofp(builder.load(accumulator), _FLOAT32_VECTOR)
                scaled = builder.fmul(sums, emit_broadcast(builder, row_scale, _HALF_WIDTH))
                scaled = builder.fmul(scaled, emit_load(builder, column_scales, lane, _FLOAT32_VECTOR))
                builder.store(scaled, emit_typed_pointer(builder, output, lane, _FLOAT32_VECTOR), align=4)

    return numba.void(left, rows, numba.intp, columns, numba.intp, estimates), codegen


def _emit_block_product(
    builder: Any, row_codes: list[Any], column_codes: Any, initial_sums: Any, pair_count: Any
) -> list[list[Any]]:
    """Emit the dot products of a row block and a column panel: two int16 accumulators for each row."""
    accumulators = [
        [
            cgutils.alloca_once_value(builder, emit_load(builder, initial_sums, offset, _INT16_VECTOR))
            for offset in (0, _HALF_WIDTH)
        ]
        for _ in row_codes
    ]
    with cgutils.for_range(builder, pair_count) as loop:
        column_pairs = builder.gep(column_codes, [builder.mul(loop.index, pair_count.type(SIMD_WIDTH))])
        halves = [emit_load(builder, column_pairs, offset, _INT8_VECTOR) for offset in (0, _HALF_WIDTH)]
        for codes, row_accumulators in zip(row_codes, accumulators, strict=True):
            row_pair = emit_broadcast(builder, emit_load(builder, codes, loop.index, INT32), SIMD_WIDTH // 4)
            for accumulator, signed in zip(row_accumulators, halves, strict=True):
                sums = _emit_pair_products(builder, builder.bitcast(row_pair, _INT8_VECTOR), signed)
                builder.store(builder.add(builder.load(accumulator), sums), accumulator)
    return accumulators


def _emit_pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Emit `vpmaddubsw`, or on other processors its definition: the int16 sums of adjacent byte products."""
    if has_avx2():
        return emit_llvm_call(builder, "llvm.x86.avx2.pmadd.ub.sw", _INT16_VECTOR, unsigned, signed)
    unsigned, signed = builder.bitcast(unsigned, _INT16_VECTOR), builder.bitcast(signed, _INT16_VECTOR)
    eight = _INT16_VECTOR([8] * _HALF_WIDTH)
    low_products = builder.mul(
        builder.lshr(builder.shl(unsigned, eight), eight), builder.ashr(builder.shl(signed, eight), eight)
    )
    return builder.add(low_products, builder.mul(builder.lshr(unsigned, eight), builder.ashr(signed, eight)))
