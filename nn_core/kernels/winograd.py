"""The 3 by 3 convolution of `nn_core.ops.winograd`."""

import math
from collections.abc import Callable
from typing import Any

from nn_core.encoding import BLOCK, LANES
from nn_core.filtering import Tile
from nn_core.kernels.instructions import Kernel, family
from nn_core.kernels.memory import vector_address
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import F32, I64, Code, Floats, Ints, Value, primitive
from nn_core.kernels.product import product
from nn_core.kernels.vector import fused

_TERM_ROWS = BLOCK + 1  # An odd number keeps the terms of a tile in different sets of the cache.


def _combined(code: Code, factors: Any, vectors: list[Value]) -> Value:
    terms = [(F32(float(factor)), x) for factor, x in zip(factors, vectors, strict=True) if factor]
    (factor, x), *rest = sorted(terms, key=lambda term: term[0].constant != 1)
    total = code.builder.fmul(code.vector(factor), x)
    for factor, x in rest:
        total = fused(code, factor, x, total)
    return total


def _both_ways(code: Code, matrix: Any, square: list[Value]) -> list[Value]:
    """``matrix @ square @ matrix.T``, of vectors that are listed row by row."""
    side = matrix.shape[1]
    for _ in range(2):
        lines = [square[first : first + side] for first in range(0, len(square), side)]
        square = [_combined(code, factors, line) for factors in matrix for line in lines]
    return square


def _transfers(tile: Tile) -> tuple[Callable[..., None], Callable[..., None]]:
    """For one vector of channels: from a picture's pixels to a tile's terms, and from its sums to results."""

    def place(code: Code, places: Value, index: int) -> Value:
        return code.builder.load(code.address(code.moved(places, I64(index))))

    def at(code: Code, matrix: Value, row: Value, stride: Value) -> Value:
        return code.moved(matrix, code.builder.mul(row, stride))

    def read(
        code: Code, to: Value, pitch: Value, x: Value, stride: Value, places: Value, zeros: Value
    ) -> None:
        b, pixels = code.builder, []
        for index in range(tile.terms):
            pixel = place(code, places, index)
            source = b.select(b.icmp_signed("<", pixel, I64(0)), zeros, at(code, x, pixel, stride))
            pixels.append(b.load(vector_address(code, source), align=4))
        for index, term in enumerate(_both_ways(code, tile.filter.pixels, pixels)):
            b.store(term, vector_address(code, at(code, to, I64(index), pitch)), align=4)

    def write(code: Code, to: Value, stride: Value, places: Value, sums: Value, pitch: Value) -> None:
        b = code.builder
        terms = [
            b.load(vector_address(code, at(code, sums, I64(i), pitch)), align=4) for i in range(tile.terms)
        ]
        # A result beyond the edge has the place of the first, which overwrites it.
        for index, result in reversed(list(enumerate(_both_ways(code, tile.filter.results, terms)))):
            b.store(result, vector_address(code, at(code, to, place(code, places, index), stride)), align=4)

    return primitive(type(None))(read), primitive(type(None))(write)


@family
def winograd(tile: Tile) -> Kernel:
    (read, write), reads, words = _transfers(tile), tile.terms, tile.terms + tile.side**2

    def kernel(
        out: Matrix, x: Matrix, terms: Matrix, sums: Matrix, table: Ints, tiles: int, groups: int,
        pixels: int, results: int, panels: Floats, panels_size: int, zeros: Floats,
    ) -> None:  # fmt: skip
        for first in range(0, groups * tiles, BLOCK):
            count = min(BLOCK, groups * tiles - first)
            for r in range(count):
                picture, places = row(x, (first + r) // tiles * pixels), table + (first + r) % tiles * words
                for column in range(0, x.width, LANES):
                    to = row(terms, r) + column
                    read(to, _TERM_ROWS * terms.stride, picture + column, x.stride, places, zeros)
            for term in range(reads):
                given = Matrix(row(terms, term * _TERM_ROWS), count, x.width, terms.stride)
                found = Matrix(row(sums, term * _TERM_ROWS), count, out.width, sums.stride)
                product(found, given, panels + term * panels_size, False, -math.inf)
            for r in range(count):
                picture, places = (
                    row(out, (first + r) // tiles * results),
                    table + (first + r) % tiles * words,
                )
                for column in range(0, out.width, LANES):
                    own = row(sums, r) + column
                    write(picture + column, out.stride, places + reads, own, _TERM_ROWS * sums.stride)

    return kernel
