"""The 3 by 3 convolution of `nn_core.ops.winograd`."""

import math

from nn_core.encoding import BLOCK, LANES
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import either, load, store
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import Floats, Ints, Vec
from nn_core.kernels.product import product

Four = tuple[Vec, Vec, Vec, Vec]
_READS, _TILE_WORDS = 16, 20
_TERM_ROWS = BLOCK + 1  # An odd number keeps the 16 terms of a tile in different sets of the cache.


@inline
def _spread(a: Vec, b: Vec, c: Vec, d: Vec) -> Four:
    return a - c, b + c, c - b, b - d


@inline
def _collected(a: Vec, b: Vec, c: Vec, d: Vec) -> tuple[Vec, Vec]:
    return a + b + c, b - c - d


@inline
def _pixel(x: Matrix, place: int, column: int, zeros: Floats) -> Vec:
    return load(either(place < 0, zeros, row(x, place)) + column)


@inline
def _line(x: Matrix, at: Ints, column: int, zeros: Floats) -> Four:
    a, b = _pixel(x, at[0], column, zeros), _pixel(x, at[1], column, zeros)
    return _spread(a, b, _pixel(x, at[2], column, zeros), _pixel(x, at[3], column, zeros))


@inline
def _store_down(to: Floats, pitch: int, terms: Four) -> None:
    store(to, terms[0])
    store(to + 4 * pitch, terms[1])
    store(to + 8 * pitch, terms[2])
    store(to + 12 * pitch, terms[3])


@inline
def _read_tile(terms: Matrix, tile: int, x: Matrix, at: Ints, zeros: Floats) -> None:
    pitch = _TERM_ROWS * terms.stride
    for column in range(0, x.width, LANES):
        a, b = _line(x, at, column, zeros), _line(x, at + 4, column, zeros)
        c, d = _line(x, at + 8, column, zeros), _line(x, at + 12, column, zeros)
        to = row(terms, tile) + column
        _store_down(to, pitch, _spread(a[0], b[0], c[0], d[0]))
        _store_down(to + pitch, pitch, _spread(a[1], b[1], c[1], d[1]))
        _store_down(to + 2 * pitch, pitch, _spread(a[2], b[2], c[2], d[2]))
        _store_down(to + 3 * pitch, pitch, _spread(a[3], b[3], c[3], d[3]))


@inline
def _across(sums: Floats, pitch: int) -> tuple[Vec, Vec]:
    return _collected(load(sums), load(sums + pitch), load(sums + 2 * pitch), load(sums + 3 * pitch))


@inline
def _write_tile(out: Matrix, at: Ints, sums: Matrix, tile: int) -> None:
    pitch = _TERM_ROWS * sums.stride
    for column in range(0, out.width, LANES):
        first = row(sums, tile) + column
        a, b = _across(first, pitch), _across(first + 4 * pitch, pitch)
        c, d = _across(first + 8 * pitch, pitch), _across(first + 12 * pitch, pitch)
        left, right = _collected(a[0], b[0], c[0], d[0]), _collected(a[1], b[1], c[1], d[1])
        # A result beyond the edge goes where the first will overwrite it.
        store(row(out, max(at[3], at[0])) + column, right[1])
        store(row(out, max(at[2], at[0])) + column, left[1])
        store(row(out, max(at[1], at[0])) + column, right[0])
        store(row(out, at[0]) + column, left[0])


@instruction
def winograd(
    out: Matrix, x: Matrix, terms: Matrix, sums: Matrix, table: Ints, tiles: int, groups: int, pixels: int,
    results: int, panels: Floats, panels_size: int, zeros: Floats,
) -> None:  # fmt: skip
    for first in range(0, groups * tiles, BLOCK):
        count = min(BLOCK, groups * tiles - first)
        for tile in range(count):
            group, at = (first + tile) // tiles, table + (first + tile) % tiles * _TILE_WORDS
            _read_tile(terms, tile, Matrix(row(x, group * pixels), pixels, x.width, x.stride), at, zeros)
        for term in range(_READS):
            given = Matrix(row(terms, term * _TERM_ROWS), count, x.width, terms.stride)
            found = Matrix(row(sums, term * _TERM_ROWS), count, out.width, sums.stride)
            product(found, given, panels + term * panels_size, False, -math.inf)
        for tile in range(count):
            group, at = (first + tile) // tiles, table + ((first + tile) % tiles * _TILE_WORDS + _READS)
            _write_tile(Matrix(row(out, group * results), results, out.width, out.stride), at, sums, tile)
