"""The innermost loop of every matrix product: a tile of sums that stays in registers."""

import platform

import numba
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from nn_core.kernels.memory import vector_address
from nn_core.kernels.primitive import I64, LANES, VECTOR, Code, Value, primitive
from nn_core.kernels.vector import chosen, fused


def _register_budget() -> tuple[int, int]:
    """How many vectors of sums fit in registers beside the weights, and how many of them go in a row."""
    features = numba.config.CPU_FEATURES
    if "+avx512f" in (get_host_cpu_features() if features is None else features):
        return 24, 4
    return (6, 1) if platform.machine() in ("aarch64", "arm64") else (6, 2)


SUMS, TILE_VECTORS = _register_budget()
# Eight independent sums are enough to hide the latency of a fused multiply-add.
TILE_ROWS = min(SUMS, 8)


def _write_tile(code: Code, rows: int, vectors: int, operands: tuple[Value, ...]) -> None:
    out, out_stride, x, x_stride, weights, weight_stride, start, start_stride, depth, floor = operands
    b = code.builder

    def at(pointer: Value, index: Value, stride: Value, vector: int) -> Value:
        return vector_address(code, code.moved(pointer, b.add(b.mul(index, stride), I64(vector * LANES))))

    sums = {(r, v): cgutils.alloca_once(b, VECTOR) for r in range(rows) for v in range(vectors)}
    for (r, v), held in sums.items():
        b.store(b.load(at(start, I64(r), start_stride, v), align=4), held)
    with cgutils.for_range(b, depth) as loop:
        line = [b.load(at(weights, loop.index, weight_stride, v), align=4) for v in range(vectors)]
        for r in range(rows):
            value = code.splat(
                b.load(code.address(code.moved(x, b.add(b.mul(I64(r), x_stride), loop.index))))
            )
            for v in range(vectors):
                b.store(fused(code, value, line[v], b.load(sums[r, v])), sums[r, v])
    for (r, v), held in sums.items():
        value = b.load(held)
        b.store(chosen(code, ">", floor, value, floor, value), at(out, I64(r), out_stride, v), align=4)


@primitive(type(None))
def tile(code: Code, rows: Value, vectors: Value, operands: Value) -> None:
    """``out = max(start + x @ weights, floor)``, for a tile of ``rows`` by ``vectors``.

    Each sum begins at ``start`` and takes exactly ``depth`` terms, in order, whatever the tile's shape.
    ``operands`` holds out, x, weights and start, each followed by its stride, and then depth and floor.
    """
    b = code.builder
    unpacked = tuple(cgutils.unpack_tuple(b, operands, len(operands.type.elements)))
    done = b.append_basic_block()
    switch = b.switch(b.add(b.mul(vectors, I64(TILE_ROWS)), rows), done)
    for v in range(1, TILE_VECTORS + 1):
        for r in range(1, min(SUMS // v, TILE_ROWS) + 1):
            shape = b.append_basic_block()
            switch.add_case(I64(v * TILE_ROWS + r), shape)
            b.position_at_end(shape)
            _write_tile(code, r, v, unpacked)
            b.branch(done)
    b.position_at_end(done)
