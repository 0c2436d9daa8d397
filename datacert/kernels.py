"""The loops that reduce a histogram's bins to a few numbers, and pool those over a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.encoding import LANES
from nn_core.jit import borrowing, inline, kernel
from nn_core.kernels.memory import floats_at, load, load_first, store
from nn_core.kernels.primitive import Floats as Pointer
from nn_core.kernels.vector import at_least, first_lane, fma, largest, root, splat, total

Floats = NDArray[np.float32]

INVALID = -1.0
"""The entry count of a histogram with a bin that no detector fills: negative, not finite, or a sentinel."""
MOST_IN_A_BIN = 2.0**31
"""The largest integers, signed or not, and the largest float all stand for "no value"."""
CELLS = 7 * LANES
"""The most bins that a record keeps. A larger histogram is summed in so many parts."""
FULL_SCALE = 255
"""A cell is stored as the root of its share of the fullest, in one byte. Up to 20,000 counts, that adds less
than a twentieth to its counting error."""


def aligned_zeros(rows: int, width: int) -> Floats:
    """Work space in which no vector straddles two cache lines."""
    memory = np.zeros(rows * width + LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][: rows * width].reshape(rows, width)


@inline
def pointer(array: Floats) -> Pointer:
    """To a contiguous array, which the caller must keep alive."""
    return floats_at(np.int64(array.ctypes.data), array.size * 4)


@inline
def _clear(values: Pointer, count: int) -> None:
    for column in range(0, count, LANES):
        store(values + column, 0.0)


@inline
def _sum(values: Pointer, count: int) -> float:
    sums = splat(0.0)
    for column in range(0, count, LANES):
        sums = sums + load_first(values + column, count - column)
    return first_lane(total(sums))


@borrowing
def _sum_parts(values: Pointer, edges: NDArray[np.int64], out: Pointer) -> None:
    for k in range(len(edges) - 1):
        part = np.float32(0.0)
        for x in range(edges[k], edges[k + 1]):
            part += values[x]
        out[k] = float(part)


@borrowing
def _write_cells(sums: Pointer, cells: NDArray[np.uint8]) -> None:
    fullest = splat(0.0)
    for at in range(0, CELLS, LANES):
        fullest = at_least(fullest, load(sums + at))
    scale = splat(FULL_SCALE**2) / largest(fullest)
    for at in range(0, CELLS, LANES):
        store(sums + (CELLS + at), root(load(sums + at) * scale) + 0.5)
    for cell in range(CELLS):
        cells[cell] = np.int32(sums[CELLS + cell])


@inline
def _moments(projection: Pointer, centres: Pointer, count: int, out: Floats, at: int) -> float:
    """Write mean, RMS and skew in units of bins; return the entries."""
    zeroth, first, second, third = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    for column in range(0, count, LANES):
        values = load_first(projection + column, count - column)
        zeroth, first = zeroth + values, fma(values, load(centres + column), first)
    entries = total(zeroth)
    mean = total(first) / entries
    for column in range(0, count, LANES):
        offset = load(centres + column) - mean
        squares = load_first(projection + column, count - column) * offset * offset
        second, third = second + squares, fma(squares, offset, third)
    # Entries are spread evenly within their bin, so that one filled bin has a width too.
    rms = np.sqrt(first_lane(total(second) / entries + 1 / 12))
    out[at], out[at + 1], out[at + 2] = first_lane(mean), rms, first_lane(total(third) / entries) / rms**3
    return first_lane(entries)


@inline
def _checksum(bins: Floats, factors: NDArray[np.uint32]) -> tuple[np.uint32, np.bool_]:
    """A digest of the bins, and whether all are possible."""
    checksum, highest = np.uint32(0), np.uint32(0)
    for i in range(len(bins)):
        bits = np.float32(bins[i] + np.float32(0.0)).view(np.uint32)  # -0 and 0 are one count.
        checksum = np.uint32(checksum + np.uint32(bits ^ (bits >> np.uint32(16))) * factors[i])
        highest = max(highest, bits)  # As unsigned integers, NaN and negative numbers rank above all others.
    return checksum, highest < np.float32(MOST_IN_A_BIN).view(np.uint32)


@kernel
def reduce_rows(
    counts: Floats,
    x_edges: NDArray[np.int64],
    y_edges: NDArray[np.int64],
    factors: NDArray[np.uint32],
    work: Floats,
    records: NDArray[Any],
) -> None:
    """Fill in each row's entries, moments, cells and digest.

    The edges are those of the cells, in bins. `work` has four rows, a vector longer than either axis,
    of which the first holds the centres of the bins.
    """
    x_bins, y_bins, across = x_edges[-1], y_edges[-1], len(x_edges) - 1
    centres, room = pointer(work), work.shape[1]
    band, along_x, along_y = centres + room, centres + 2 * room, centres + 3 * room
    sums = np.zeros(2 * CELLS, np.float32)
    for row in range(len(counts)):
        record, bins = records[row], pointer(counts) + row * x_bins * y_bins
        if y_bins == 1 and across == x_bins:
            for x in range(0, x_bins, LANES):
                store(pointer(sums) + x, load_first(bins + x, x_bins - x))
        elif y_bins == 1:
            _sum_parts(bins, x_edges, pointer(sums))
        else:
            _clear(along_x, x_bins)
            for up in range(len(y_edges) - 1):
                _clear(band, x_bins)
                for y in range(y_edges[up], y_edges[up + 1]):
                    along_y[y] = _sum(bins + y * x_bins, x_bins)
                    for x in range(0, x_bins, LANES):
                        store(band + x, load(band + x) + load_first(bins + (y * x_bins + x), x_bins - x))
                for x in range(0, x_bins, LANES):
                    store(along_x + x, load(along_x + x) + load(band + x))
                _sum_parts(band, x_edges, pointer(sums) + up * across)
            _moments(along_y, centres, y_bins, record["moments"], 3)
        entries = _moments(bins if y_bins == 1 else along_x, centres, x_bins, record["moments"], 0)
        record["digest"], possible = _checksum(counts[row], factors)
        record["entries"] = entries if possible else INVALID
        if possible and entries > 0:
            _write_cells(pointer(sums), record["cells"])


@kernel
def pool(table: NDArray[Any], counted: NDArray[np.bool_], exposure: Floats) -> NDArray[np.float64]:
    """For each histogram, the rate and the six moments of its sum over the counted lumisections."""
    pooled = np.zeros((len(table), 7))
    for column in range(len(table)):
        out, entries, time = pooled[column], 0.0, 0.0
        for row in range(table.shape[1]):
            if counted[column, row]:
                weight, moments = np.float64(table[column, row]["entries"]), table[column, row]["moments"]
                entries, time = entries + weight, time + exposure[column, row]
                for at in range(0, 6 if weight > 0 else 0, 3):
                    mean, rms = np.float64(moments[at]), np.float64(moments[at + 1])
                    out[at + 1] += weight * mean
                    out[at + 2] += weight * (rms**2 + mean**2)
                    out[at + 3] += weight * (moments[at + 2] * rms**3 + 3 * rms**2 * mean + mean**3)
        out[0] = entries / time
        for at in range(1, 7, 3):
            mean, square, cube = out[at] / entries, out[at + 1] / entries, out[at + 2] / entries
            rms = np.sqrt(square - mean**2)
            out[at], out[at + 1], out[at + 2] = mean, rms, (cube - 3 * mean * square + 2 * mean**3) / rms**3
    return pooled
