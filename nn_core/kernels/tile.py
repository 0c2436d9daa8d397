"""The innermost loop of every matrix product: a tile of sums that stays in registers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from nn_core.encoding import LANES, PANEL
from nn_core.kernels.memory import fetch
from nn_core.kernels.primitive import BITS, I64, VECTOR, Code, Value, primitive
from nn_core.kernels.vector import chosen, fused

FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES

# By the number of vectors in a row, the most rows whose sums fit in the registers beside the weights.
# Eight independent sums hide the latency of a fused multiply-add. The shapes wider than TILE_VECTORS are for
# one or two rows, which would otherwise have too few.
# A sparse tile has just enough rows to hide that latency: the fewer they are, the more zeros they share.
if "+avx512f" in FEATURES:
    TILE_VECTORS, TILE_ROWS = 4, np.array([0, 8, 8, 8, 6, 2, 2, 2, 2])
    SPARSE_VECTORS, SPARSE_ROWS = 8, np.array([0, 8, 6, 4, 3, 2, 2, 2, 2])
else:  # Six vectors are 12 of AVX2's 16 registers, and 24 of NEON's 32.
    TILE_VECTORS, TILE_ROWS = 1, np.array([0, 6, 2, 1, 1, 0, 0, 0, 0])
    SPARSE_VECTORS, SPARSE_ROWS = 4, TILE_ROWS

# A panel is used this many rows at a time. They fit in the first-level cache, and in the bits of a word.
DEPTH = 64
_MOST_SPARSE_ROWS = 6  # More rows share too few zeros to pay for finding them.

Operand = tuple[Value, Value]  # A matrix's address and its stride.


def _row(code: Code, matrix: Operand, row: Value) -> Value:
    address, stride = matrix
    return code.builder.gep(address, [code.builder.mul(row, stride)])


def _vectors(code: Code, matrix: Operand, rows: int, vectors: int) -> list[Value]:
    """The addresses of a tile's vectors, row by row."""
    b = code.builder
    firsts = [b.bitcast(_row(code, matrix, I64(r)), VECTOR.as_pointer()) for r in range(rows)]
    return [b.gep(first, [I64(v)]) for first in firsts for v in range(vectors)]


@contextmanager
def _every_term(code: Code, x: Operand, rows: int, depth: Value) -> Iterator[Value]:
    with cgutils.for_range(code.builder, depth) as loop:
        yield loop.index


@contextmanager
def _nonzero_terms(code: Code, x: Operand, rows: int, depth: Value) -> Iterator[Value]:
    """Those that some row has. Adding 0 times a finite weight changes no sum, so the bits stay the same."""
    b, present = code.builder, I64(0)
    last = b.lshr(b.sub(depth, I64(1)), I64(4))
    firsts = [b.bitcast(_row(code, x, I64(r)), BITS.as_pointer()) for r in range(rows)]
    for index in range(DEPTH // LANES):
        # Past the row's last vector, that one is read again; those bits are cleared below.
        vector = b.select(b.icmp_signed("<", I64(index), last), I64(index), last)
        places = (b.gep(first, [vector]) for first in firsts)
        lanes = b.icmp_unsigned("!=", reduce(b.or_, (b.load(place, align=4) for place in places)), BITS(None))
        present = b.or_(present, b.shl(b.zext(b.bitcast(lanes, ir.IntType(LANES)), I64), I64(index * LANES)))
    left = cgutils.alloca_once_value(b, b.and_(present, b.lshr(I64(-1), b.sub(I64(DEPTH), depth))))
    test, body, done = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    bits = b.load(left)
    b.cbranch(b.icmp_unsigned("!=", bits, I64(0)), body, done)
    b.position_at_end(body)
    b.store(b.and_(bits, b.sub(bits, I64(1))), left)
    yield b.cttz(bits, cgutils.true_bit)
    b.branch(test)
    b.position_at_end(done)


def _from_rows(code: Code, start: Operand, rows: int, vectors: int) -> list[Value]:
    return [code.builder.load(place, align=4) for place in _vectors(code, start, rows, vectors)]


def _from_numbers(code: Code, start: Operand, rows: int, vectors: int) -> list[Value]:
    numbers = (code.splat(code.builder.load(_row(code, start, I64(r)))) for r in range(rows))
    return [number for number in numbers for _ in range(vectors)]


def _write_tile(
    code: Code, rows: int, sums: list[Value], matrices: list[Operand], terms: Any, floor: Value, streams: bool
) -> None:
    """``sums`` holds the sums' starts, row by row."""
    b, (out, x, weights, _), vectors = code.builder, matrices, len(sums) // rows
    values = [_row(code, x, I64(r)) for r in range(rows)]
    with terms as term:
        first = b.bitcast(_row(code, weights, term), VECTOR.as_pointer())
        line = [b.load(b.gep(first, [I64(v)]), align=4) for v in range(vectors)]
        # A large model's weights come from the third-level cache, and lie in the order of their use.
        for v in range(vectors if streams else 0):
            fetch(code, b.gep(first, [I64(v + DEPTH * PANEL // LANES)]))
        for r in range(rows):
            value = code.splat(b.load(b.gep(values[r], [term])))
            for held, weight in zip(sums[r * vectors :], line, strict=False):
                b.store(fused(code, value, weight, b.load(held)), held)
    for held, place in zip(sums, _vectors(code, out, rows, vectors), strict=True):
        value = b.fadd(b.load(held), VECTOR(None))  # -0 becomes 0, as a skipped zero term might have made it.
        b.store(chosen(code, ">", floor, value, floor, value), place, align=4)


def _tiles(most_rows: Any, terms: Any, across: bool = False) -> Any:
    def write(code: Code, rows: Value, vectors: Value, depth: Value, floor: Value, operands: Value) -> None:
        """``out = max(start + x @ weights, floor)``, for a tile of ``rows`` by ``vectors``.

        Each sum begins at ``start`` and takes its ``depth`` terms in order, whatever the tile's shape.
        ``operands`` holds out, x, weights and start, each followed by its stride.
        """
        b = code.builder
        given, columns = cgutils.unpack_tuple(b, operands, 8), b.mul(vectors, I64(LANES))
        shapes = (rows, columns), (rows, depth), (depth, columns), (rows, I64(1) if across else columns)
        matrices = [
            (code.address(pointer, b.add(b.mul(b.sub(height, I64(1)), stride), width)), stride)
            for pointer, stride, (height, width) in zip(given[::2], given[1::2], shapes, strict=True)
        ]
        sums = [cgutils.alloca_once(b, VECTOR) for _ in range(max(most_rows * np.arange(len(most_rows))))]
        done, floor = b.append_basic_block(), code.vector(floor)
        switch = b.switch(b.add(b.mul(rows, I64(len(most_rows))), vectors), done)
        for v, most in enumerate(most_rows):
            for r in range(1, most + 1):
                shape = b.append_basic_block()
                switch.add_case(I64(r * len(most_rows) + v), shape)
                b.position_at_end(shape)
                starts = (_from_numbers if across else _from_rows)(code, matrices[3], r, v)
                for start, held in zip(starts, sums, strict=False):
                    b.store(start, held)
                own = (terms if r <= _MOST_SPARSE_ROWS else _every_term)(code, matrices[1], r, depth)
                _write_tile(code, r, sums[: r * v], matrices, own, floor, streams=r * v > 16 and not across)
                b.branch(done)
        b.position_at_end(done)
        if not across:
            b.function.attributes.add("noinline")  # One copy of all the shapes serves a whole kernel.

    return primitive(type(None))(write)


tile = _tiles(TILE_ROWS, _every_term)
sparse_tile = _tiles(SPARSE_ROWS, _nonzero_terms)  # For a depth of at most DEPTH.
# With objects across the lanes: its rows are neurons, each of which starts from one number.
across_tile = _tiles(TILE_ROWS * (np.arange(len(TILE_ROWS)) == TILE_VECTORS), _every_term, across=True)
