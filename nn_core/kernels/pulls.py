"""The pulls of a histogram's windows. Each size is made from the one before it, in place."""

import math

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Matrix, padded, row
from nn_core.kernels.primitive import Floats, Ints, Vec
from nn_core.kernels.vector import at_least, first, fma, if_less, largest, splat, total


@inline
def _entries(counts: Floats, bins: int) -> Vec:
    """NaN if a count is negative."""
    sums = splat(0.0)
    for column in range(0, bins, LANES):
        values = first(load(counts + column), bins - column, 0.0)
        sums = sums + if_less(values, 0.0, math.nan, values)
    return total(sums)


@inline
def _widen(excess: Floats, variance: Floats, bins: int, shift: int, least: float) -> Vec:
    """Add to each window the one `shift` bins on. Windows that gain nothing keep their last pull."""
    worst = splat(0.0)
    for column in range(0, bins, LANES):
        d, v = load(excess + column), load(variance + column)
        if column + shift < bins:
            d, v = d + load(excess + (column + shift)), v + load(variance + (column + shift))
            store(excess + column, d)
            store(variance + column, v)
        worst = at_least(worst, d * d / (v + least))
    return worst


@instruction
def window_pulls(
    out: Matrix,
    counts: Matrix,
    shares: Matrix,
    drift: Floats,
    noise: float,
    least: float,
    shifts: Ints,
    weights: Floats,
    sizes: int,
    excess: Matrix,
    variance: Matrix,
) -> None:
    """The first rows of `excess` and `variance` are work space, a vector longer than the histogram."""
    bins = counts.width
    store(excess.data + padded(bins), 0.0)
    store(variance.data + padded(bins), 0.0)
    for r in range(counts.rows):
        entries, worst, chi_square = _entries(row(counts, r), bins), splat(0.0), splat(0.0)
        for size in range(sizes):
            if shifts[size]:
                found = _widen(excess.data, variance.data, bins, shifts[size], least)
            else:
                found, chi_square = splat(0.0), splat(0.0)
                for column in range(0, bins, LANES):
                    n, expected = load(row(counts, r) + column), load(row(shares, r) + column) * entries
                    spread = fma(load(drift + column), entries, noise)
                    d = first(n - expected, bins - column, 0.0)
                    v = first(fma(expected, 2.0, n) * (1 / 3) * spread, bins - column, 0.0)
                    store(excess.data + column, d)
                    store(variance.data + column, v)
                    square = d * d / (v + least)
                    found, chi_square = at_least(found, square), chi_square + square
            worst = at_least(worst, found * weights[size])
        chi_square = total(chi_square)
        store(row(out, r), first(chi_square, 1, fma(chi_square, 0.0, largest(worst))))
