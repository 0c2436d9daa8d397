"""The innermost loop of every matrix product: a tile of sums that stays in registers."""

import numba
import numpy as np
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from nn_core.encoding import LANES
from nn_core.kernels.primitive import I64, VECTOR, Code, Value, primitive
from nn_core.kernels.vector import chosen, fused

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES

# By the number of vectors in a row, the most rows whose sums fit in the registers beside the weights.
# Eight independent sums hide the latency of a fused multiply-add. The shapes wider than TILE_VECTORS are for
# one or two rows, which would otherwise have too few.
if "+avx512f" in _FEATURES:
    TILE_VECTORS, TILE_ROWS = 4, np.array([0, 8, 8, 8, 6, 2, 2, 2, 2])
else:  # Six vectors are 12 of AVX2's 16 registers, and 24 of NEON's 32.
    TILE_VECTORS, TILE_ROWS = 1, np.array([0, 6, 2, 1, 1, 0, 0, 0, 0])


def _write_tile(
    code: Code, rows: int, vectors: int, matrices: list[Value], depth: Value, floor: Value
) -> None:
    b = code.builder
    out, x, weights, start = matrices

    def at(matrix: Value, row: Value, column: Value) -> Value:
        address, stride = matrix
        return b.gep(address, [b.add(b.mul(row, stride), column)])

    def vector(matrix: Value, row: Value, index: int) -> Value:
        return b.bitcast(at(matrix, row, I64(index * LANES)), VECTOR.as_pointer())

    sums = {(r, v): cgutils.alloca_once(b, VECTOR) for r in range(rows) for v in range(vectors)}
    for (r, v), held in sums.items():
        b.store(b.load(vector(start, I64(r), v), align=4), held)
    with cgutils.for_range(b, depth) as loop:
        line = [b.load(vector(weights, loop.index, v), align=4) for v in range(vectors)]
        for r in range(rows):
            value = code.splat(b.load(at(x, I64(r), loop.index)))
            for v in range(vectors):
                b.store(fused(code, value, line[v], b.load(sums[r, v])), sums[r, v])
    for (r, v), held in sums.items():
        value = b.load(held)
        b.store(chosen(code, ">", floor, value, floor, value), vector(out, I64(r), v), align=4)


@primitive(type(None))
def tile(code: Code, rows: Value, vectors: Value, depth: Value, floor: Value, operands: Value) -> None:
    """``out = max(start + x @ weights, floor)``, for a tile of ``rows`` by ``vectors``.

    Each sum begins at ``start`` and takes exactly ``depth`` terms, in order, whatever the tile's shape.
    ``operands`` holds out, x, weights and start, each followed by its stride.
    """
    b = code.builder
    b.function.attributes.add("noinline")  # One copy of all the shapes serves every kernel.
    given, columns = cgutils.unpack_tuple(b, operands, 8), b.mul(vectors, I64(LANES))
    shapes = (rows, columns), (rows, depth), (depth, columns), (rows, columns)
    matrices = [
        (code.address(pointer, b.add(b.mul(b.sub(height, I64(1)), stride), width)), stride)
        for pointer, stride, (height, width) in zip(given[::2], given[1::2], shapes, strict=True)
    ]
    done = b.append_basic_block()
    switch = b.switch(b.add(b.mul(rows, I64(len(TILE_ROWS))), vectors), done)
    for v, most in enumerate(TILE_ROWS):
        for r in range(1, most + 1):
            shape = b.append_basic_block()
            switch.add_case(I64(r * len(TILE_ROWS) + v), shape)
            b.position_at_end(shape)
            _write_tile(code, r, v, matrices, depth, floor)
            b.branch(done)
    b.position_at_end(done)
