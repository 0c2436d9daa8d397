"""Matched filters: which fault best explains the pulls of a histogram's cells, and how significant it is.

The pulls of good data have the covariance C = D + A Aᵀ: counting errors and each cell's own drift on the
diagonal, and a few directions in which the cells drift together. For a fault with the template t,
generalised least squares gives the squared significance (tᵀ C⁻¹ p)² / (tᵀ C⁻¹ t). The templates are windows
of every size and position, a shift along either axis, smearing, and flat noise.
"""

import math
from typing import NamedTuple

import numpy as np

from datacert.kernels import CELLS
from nn_core.encoding import LANES
from nn_core.jit import borrowing, borrowing_call
from nn_core.kernels.memory import load, store
from nn_core.kernels.primitive import Floats as Pointer
from nn_core.kernels.primitive import Ints, Vec
from nn_core.kernels.vector import at_least, first_lane, fma, largest, splat, total

MOST_DIRECTIONS = 24
MOST_SIZES = 12
SHIFT_X, SHIFT_Y, SMEARING, FLAT = range(4)
WHOLE = 4
"""The templates that span the whole histogram. A window's number is ``WHOLE + size * CELLS + cell``."""

ROOM = 2 * CELLS
"""A row of a filter. Past the cells it is 0, so that a window may run off the end."""
WEIGHT, WINDOW, PULLS, LEFT, SUMS, UNITS, TEMPLATES = range(0, 7 * ROOM, ROOM)
PRECISIONS = TEMPLATES + WHOLE * ROOM
DIRECTIONS = PRECISIONS + MOST_SIZES * ROOM
FILTER = DIRECTIONS + (MOST_DIRECTIONS + 1) * ROOM
"""Where the rows start, and the size of them all."""

PRIOR_CELLS = 8
"""The weight of the training runs, against that of the other cells, in judging how far a row has drifted."""
MOST_RESCALED = 30
LEAST_LEFT = 1e-3
"""Of a template's square. What the drifts leave of it is not known more exactly."""


class Grid(NamedTuple):
    """The cells of one histogram. `shifts` make the windows, as those of `nn_core.ops.WindowPulls` do."""

    cells: int
    across: int
    shifts: Ints
    sizes: int


class Filter(NamedTuple):
    """C⁻¹ = W (1 - Qᵀ Q) W, where W is the row `WEIGHT` and Q holds the `rank` rows of `DIRECTIONS`.

    `filled` is about the chi-square of good data.
    """

    rows: Pointer
    grid: Grid
    rank: int
    filled: float


@borrowing
def dot(one: Pointer, other: Pointer, count: int) -> float:
    """Of two rows that are padded with zeros."""
    sums = splat(0.0)
    for at in range(0, count, LANES):
        sums = fma(load(one + at), load(other + at), sums)
    return first_lane(total(sums))


@borrowing
def add(out: Pointer, one: Pointer, factor: float, other: Pointer, count: int) -> None:
    """``out = one + factor * other``."""
    for at in range(0, count, LANES):
        store(out + at, fma(load(other + at), factor, load(one + at)))


@borrowing
def _multiply(out: Pointer, one: Pointer, other: Pointer, count: int) -> None:
    for at in range(0, count, LANES):
        store(out + at, load(one + at) * load(other + at))


@borrowing
def _scale(out: Pointer, values: Pointer, factor: float, count: int) -> None:
    for at in range(0, count, LANES):
        store(out + at, load(values + at) * factor)


@borrowing
def _widen(rows: Pointer, values: Pointer, grid: Grid, size: int) -> Vec:
    """Make `SUMS` the sums of the values over the next size of window. Return their largest squared pulls."""
    shift, best = grid.shifts[size], splat(0.0)
    for at in range(0, grid.cells, LANES):
        if shift:
            sums = load(rows + (SUMS + at)) + load(rows + (SUMS + at + shift))
        else:
            sums = load(values + at) * load(rows + (WINDOW + at))
        store(rows + (SUMS + at), sums)
        best = at_least(best, sums * sums * load(rows + (PRECISIONS + size * ROOM + at)))
    return best


@borrowing_call
def prepared(
    rows: Pointer,
    grid: Grid,
    shares: Pointer,
    entries: float,
    noise: float,
    drift: Pointer,
    rank: int,
    lasting: bool,
) -> Filter:
    """The filter for so many entries of this shape.

    `drift` has a row of `CELLS` with each cell's own variance, and then `rank` directions, for one entry.
    `noise` is 1 for Poisson counts. Over a `lasting` time good data shifts and widens too, in ways that the
    directions only approximate. So those templates are then held against all drift, without a fit.
    """
    cells, filled = grid.cells, 0.0
    for at in range(0, DIRECTIONS + (rank + 1) * ROOM, LANES):
        store(rows + at, 0.0)
    for cell in range(cells):
        weight = 1 / math.sqrt(noise + entries * drift[cell])
        rows[WEIGHT + cell], rows[WINDOW + cell] = weight, weight * math.sqrt(shares[cell] + 0.01 / entries)
        filled += min(3 * shares[cell] * entries, 1.0)

    # The last direction is the number of entries, which says nothing about the shape.
    for k in range(rank + 1):
        direction = rows + (DIRECTIONS + k * ROOM)
        if k < rank:
            _multiply(direction, drift + (k + 1) * CELLS, rows + WEIGHT, cells)
            direction[CELLS + k] = 1 / math.sqrt(entries)
        else:
            _scale(direction, rows + WINDOW, 1.0, cells)
        # Gram-Schmidt on (W A, 1) is stable in float32, where inverting 1 + Aᵀ W² A is not.
        length = CELLS + MOST_DIRECTIONS
        for earlier in range(k):
            other = rows + (DIRECTIONS + earlier * ROOM)
            add(direction, direction, -dot(direction, other, length), other, length)
        _scale(direction, direction, (dot(direction, direction, length) + 1e-30) ** -0.5, length)

    found = Filter(rows, grid, rank + 1, filled)
    _whole_templates(found, shares, entries)
    for kind in range(WHOLE):
        if lasting and kind != FLAT:
            _against_all_drift(found, kind, entries, drift)
        else:
            _against_what_is_left(found, kind)
    _window_precisions(found)
    return found


@borrowing_call
def _whole_templates(filter: Filter, shares: Pointer, entries: float) -> None:
    rows, cells, across = filter.rows, filter.grid.cells, filter.grid.across
    for cell in range(cells):
        x, here = cell % across, shares[cell]
        left, right = shares[cell - (x > 0)], shares[cell + (x < across - 1)]
        below, above = (
            shares[cell - across * (cell >= across)],
            shares[cell + across * (cell + across < cells)],
        )
        unit = rows[WEIGHT + cell] / math.sqrt((left + 2 * here + right) / 4 + 1 / entries)
        rows[TEMPLATES + SHIFT_X * ROOM + cell] = unit * (left - right) / 2
        rows[TEMPLATES + SHIFT_Y * ROOM + cell] = unit * (below - above) / 2
        rows[TEMPLATES + SMEARING * ROOM + cell] = unit * (left + right + below + above - 4 * here) / 2
        rows[TEMPLATES + FLAT * ROOM + cell] = unit / cells


@borrowing_call
def _against_what_is_left(filter: Filter, kind: int) -> None:
    """Make a template into the weights that give its significance. `UNITS` turn that into its amplitude."""
    rows, cells = filter.rows, filter.grid.cells
    template = rows + (TEMPLATES + kind * ROOM)
    _without_drifts(filter, template, rows + LEFT)
    variance = max(dot(template, rows + LEFT, cells), LEAST_LEFT * dot(template, template, cells)) + 1e-30
    rows[UNITS + kind] = variance**-0.5
    _scale(template, rows + LEFT, variance**-0.5, cells)


@borrowing_call
def _against_all_drift(filter: Filter, kind: int, entries: float, drift: Pointer) -> None:
    rows, cells = filter.rows, filter.grid.cells
    template = rows + (TEMPLATES + kind * ROOM)
    variance = square = dot(template, template, cells) + 1e-30
    _multiply(rows + LEFT, template, rows + WEIGHT, cells)
    for k in range(1, filter.rank):
        variance += entries * dot(rows + LEFT, drift + k * CELLS, cells) ** 2
    rows[UNITS + kind] = variance**0.5 / square
    _scale(template, template, variance**-0.5, cells)


@borrowing_call
def _window_precisions(filter: Filter) -> None:
    """1 / (tᵀ C⁻¹ t) for each window."""
    rows, grid = filter.rows, filter.grid
    for k in range(filter.rank):
        for size in range(grid.sizes):
            _widen(rows, rows + (DIRECTIONS + k * ROOM), grid, size)
            for at in range(0, grid.cells, LANES):
                along, lost = load(rows + (SUMS + at)), rows + (PRECISIONS + size * ROOM + at)
                store(lost, fma(along, along, load(lost)))
    for size in range(grid.sizes):
        _widen(rows, rows + WINDOW, grid, size)
        for at in range(0, grid.cells, LANES):
            square, lost = load(rows + (SUMS + at)), rows + (PRECISIONS + size * ROOM + at)
            store(lost, splat(1.0) / (at_least(square - load(lost), square * LEAST_LEFT) + 1e-30))


@borrowing
def _without_drifts(filter: Filter, values: Pointer, out: Pointer) -> None:
    source, cells = values, filter.grid.cells
    for k in range(filter.rank):
        direction = filter.rows + (DIRECTIONS + k * ROOM)
        add(out, source, -dot(values, direction, cells), direction, cells)
        source = out


@borrowing
def _remove_drifts(filter: Filter) -> None:
    """Weigh the row `PULLS`, and write what the drifts leave of it to the row `LEFT`."""
    rows = filter.rows
    _multiply(rows + PULLS, rows + PULLS, rows + WEIGHT, filter.grid.cells)
    _without_drifts(filter, rows + PULLS, rows + LEFT)


@borrowing_call
def significance(filter: Filter) -> tuple[float, float]:
    """The best template's squared significance in the row `PULLS`: as it is, and rescaled.

    Drift has heavy tails. Where the rest of the histogram strays further than training saw, the errors grow
    with it, as those of Student's t do. So a fault has to stand out in its own histogram.
    """
    rows, grid, cells, best = filter.rows, filter.grid, filter.grid.cells, splat(0.0)
    _remove_drifts(filter)
    for size in range(grid.sizes):
        best = at_least(best, _widen(rows, rows + LEFT, grid, size))
    square: float = np.float64(first_lane(largest(best)))
    chi_square = dot(rows + PULLS, rows + LEFT, cells)
    for kind in range(WHOLE):
        square = max(square, dot(rows + (TEMPLATES + kind * ROOM), rows + PULLS, cells) ** 2)
    rest = (PRIOR_CELLS + chi_square - square) / (PRIOR_CELLS + filter.filled)
    return square, square / min(max(rest, 1.0), MOST_RESCALED)


@borrowing_call
def best_template(filter: Filter) -> tuple[int, float]:
    """After `significance`: the template's number, and its amplitude."""
    rows, grid, most, best = filter.rows, filter.grid, -1.0, 0
    for kind in range(WHOLE):
        square = _fitted(filter, kind)[0] ** 2
        if square > most:
            most, best = square, kind
    for size in range(grid.sizes):
        square = first_lane(largest(_widen(rows, rows + LEFT, grid, size)))
        # Of windows that differ only by empty cells, the smallest says most.
        if square > 1.02 * most:
            sums, precisions, cell = rows + SUMS, rows + (PRECISIONS + size * ROOM), 0
            while sums[cell] * sums[cell] * precisions[cell] < square:
                cell += 1
            most, best = square, WHOLE + size * CELLS + cell
    return best, _fitted(filter, best)[1]


@borrowing_call
def fit_of(filter: Filter, template: int) -> tuple[float, float]:
    """One template's signed significance in the row `PULLS`, and its amplitude."""
    _remove_drifts(filter)
    return _fitted(filter, template)


@borrowing_call
def _fitted(filter: Filter, template: int) -> tuple[float, float]:
    rows, cells = filter.rows, filter.grid.cells
    if template < WHOLE:
        found = dot(rows + (TEMPLATES + template * ROOM), rows + PULLS, cells)
        return found, found * rows[UNITS + template]
    size, cell = (template - WHOLE) // CELLS, (template - WHOLE) % CELLS
    for smaller in range(size + 1):
        _widen(rows, rows + LEFT, filter.grid, smaller)
    unit = math.sqrt(rows[PRECISIONS + size * ROOM + cell])
    return rows[SUMS + cell] * unit, rows[SUMS + cell] * unit**2
