"""Attention, one object at a time, and other products of two computed matrices."""

import math
from typing import Any, NamedTuple

from numpy import float32

from nn_core.encoding import LANES, PANEL
from nn_core.freestanding import subroutine
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import copy, load, store, transpose
from nn_core.kernels.operands import Layout, Matrix, padded, row, step
from nn_core.kernels.primitive import Floats
from nn_core.kernels.product import strip
from nn_core.kernels.rowwise import softmax
from nn_core.kernels.vector import if_equal

_ONE: Any = float32(1)


class Start(NamedTuple):
    """What the sums of a product begin at: a panel of zeros, or a bias with strides for heads and rows."""

    data: Floats
    is_bias: int
    head: int
    stride: int


class Work(NamedTuple):
    """Room for the transposed keys, and for the weights and the results of a few queries."""

    keys: Floats
    odds: Floats
    mixed: Matrix
    zeros: Floats


@subroutine
def _multiply(out: Matrix, x: Floats, x_stride: int, weights: Matrix, start: Start) -> None:
    for column in range(0, out.width, PANEL):
        part = Matrix(out.data + column, out.rows, min(PANEL, out.width - column), out.stride)
        panel = Matrix(weights.data + column, weights.rows, part.width, weights.stride)
        strip(part, x, x_stride, panel, start.data + column * start.is_bias, start.stride, -math.inf)


@subroutine
def _attend(
    out: Matrix, queries: Matrix, keys: Matrix, values: Matrix, work: Work, bias: Start, heads: int,
    scale: float, nan_is_zero: int,
) -> None:  # fmt: skip
    size, value_size, stride = keys.width // heads, values.width // heads, padded(keys.rows)
    for key in range(0, keys.rows, LANES):
        for column in range(0, keys.width, LANES):
            to, source = work.keys + (column * stride + key), row(keys, key) + column
            transpose(to, stride, source, keys.stride, keys.rows - key, keys.width - column)
    # A few queries at a time, so that the work space is linear in the length.
    for first in range(0, queries.rows, LANES):
        count = min(LANES, queries.rows - first)
        logits = Matrix(work.odds, count, keys.rows, stride)
        # A head's last vector may spill into the next head, which is written after it.
        for head in range(heads):
            start = Start(bias.data + (head * bias.head + first * bias.stride), bias.is_bias, 0, bias.stride)
            its_keys = Matrix(work.keys + head * size * stride, size, keys.rows, stride)
            _multiply(logits, row(queries, first) + head * size, queries.stride, its_keys, start)
            softmax(logits, logits, scale)
            for at in range(0, count * stride if nan_is_zero else 0, LANES):
                weight = load(work.odds + at)
                store(work.odds + at, if_equal(weight, weight, weight, 0.0))
            its_values = Matrix(values.data + head * value_size, values.rows, value_size, values.stride)
            mixed = Matrix(work.mixed.data + head * value_size, count, value_size, work.mixed.stride)
            _multiply(mixed, work.odds, stride, its_values, Start(work.zeros, 0, 0, 0))
        for r in range(count):
            copy(row(out, first + r), row(work.mixed, r), values.width)


@instruction
def attention(
    out: Matrix, x: Matrix, layout: Layout, own: Matrix, keys: Matrix, odds: Matrix, mixed: Matrix,
    zeros: Floats, heads: int, scale: float,
) -> None:  # fmt: skip
    """Among the steps of each object. ``own`` is room for them, where the results replace the queries."""
    width, work = out.width, Work(keys.data, odds.data, mixed, zeros)
    for b in range(own.rows):
        length = layout.length[b]
        for t in range(length):
            copy(row(own, t), step(x, layout, b, t), x.width)
        queries = Matrix(own.data, length, width, own.stride)
        its_keys = Matrix(own.data + width, length, width, own.stride)
        values = Matrix(own.data + 2 * width, length, width, own.stride)
        _attend(queries, queries, its_keys, values, work, Start(zeros, 0, 0, 0), heads, scale, 0)
        for t in range(length):
            copy(step(out, layout, b, t), row(own, t), width)


@subroutine
def _part(x: Matrix, index: int, rows: int) -> Matrix:
    return Matrix(row(x, index * rows), rows, x.width, x.stride)


@instruction
def attend(
    out: Matrix, queries: Matrix, keys: Matrix, values: Matrix, transposed: Matrix, odds: Matrix,
    mixed: Matrix, zeros: Floats, groups: int, asking: int, answering: int, heads: int, nan_is_zero: int,
    bias: Matrix, is_biased: int, group_stride: int, head_stride: int, query_stride: int,
) -> None:  # fmt: skip
    work = Work(transposed.data, odds.data, Matrix(mixed.data, LANES, out.width, out.width + LANES), zeros)
    for g in range(groups):
        start = (
            Start(bias.data + g * group_stride, 1, head_stride, query_stride)
            if is_biased
            else Start(zeros, 0, 0, 0)
        )
        _attend(
            _part(out, g, asking), _part(queries, g, asking), _part(keys, g, answering),
            _part(values, g, answering), work, start, heads, _ONE, nan_is_zero,
        )  # fmt: skip


@instruction
def matrix_products(
    out: Matrix, a: Matrix, b: Matrix, zeros: Floats, count: int, rows: int, depth: int, width: int
) -> None:
    """Of ``count`` pairs of matrices without padding. The rows of the results are padded."""
    for index in range(count):
        result = Matrix(out.data + index * rows * padded(width), rows, width, padded(width))
        right = Matrix(b.data + index * depth * width, depth, width, width)
        _multiply(result, a.data + index * rows * depth, depth, right, Start(zeros, 0, 0, 0))
