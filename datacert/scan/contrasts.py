"""A stretch of lumisections, summed cell by cell, against the lumisections on either side of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datacert.kernels import CELLS, Floats, pointer
from datacert.scan.filters import add
from nn_core.encoding import LANES
from nn_core.jit import borrowing, borrowing_call, kernel, subkernel
from nn_core.kernels.memory import load, store
from nn_core.kernels.primitive import Floats as Pointer
from nn_core.kernels.primitive import Vec
from nn_core.kernels.vector import first_lane, fma, root, splat, total

ENTRIES, TIME = range(2)


class Sums(NamedTuple):
    """Running sums over the lumisections of one histogram. Row i holds the sum of all before the i-th.

    Attributes
    ----------
    counts : shape (n + 1, `CELLS`)
    totals : shape (n + 1, 2): the entries, and the entries times the number of the lumisection
    shares : a row of work space
    """

    counts: Pointer
    totals: NDArray[np.float64]
    shares: Pointer
    cells: int


@subkernel
def summed(
    records: NDArray[Any], rows: NDArray[np.int64], cells: int, room: Floats, totals: NDArray[np.float64]
) -> Sums:
    """Of these rows of the records. The caller keeps `room` alive, which has two rows more."""
    counts = pointer(room)
    work = counts + (len(room) - 1) * CELLS
    for index, row in enumerate(rows):
        record, squares = records[row], splat(0.0)
        roots, entries = record["cells"], record["entries"]
        for cell in range(CELLS):
            room[len(room) - 1, cell] = np.float32(roots[cell]) * np.float32(roots[cell])
        for at in range(0, cells, LANES):
            squares = squares + load(work + at)
        here = counts + index * CELLS
        add(here + CELLS, here, entries / first_lane(total(squares)), work, cells)
        totals[index + 1, ENTRIES] = totals[index, ENTRIES] + entries
        totals[index + 1, TIME] = totals[index, TIME] + np.float64(entries) * record["lumi"]
    return Sums(counts, totals, work, cells)


@borrowing
def _counts(sums: Sums, start: int, stop: int, at: int) -> Vec:
    return load(sums.counts + (stop * CELLS + at)) - load(sums.counts + (start * CELLS + at))


@borrowing
def _pull(found: Vec, expected: Vec, uncertain: float) -> Vec:
    """It follows the root of the Poisson deviance closely, in sparse cells too, and needs no logarithm.

    `uncertain` is the variance of the expected counts over that of those found.
    """
    mixed = fma(root(found * expected), (1 + uncertain) / 3, 1e-30)
    variance = fma(found, 1 / 6 + uncertain / 2, fma(expected, 1 / 2 + uncertain / 6, mixed))
    return (found - expected) / root(variance)


@borrowing
def shares_of(sums: Sums, start: int, stop: int) -> Pointer:
    """The shape of these rows together. It holds until the next call."""
    for at in range(0, sums.cells, LANES):
        store(sums.shares + at, _counts(sums, start, stop, at) / entries_of(sums, start, stop))
    return sums.shares


@borrowing
def entries_of(sums: Sums, start: int, stop: int) -> float:
    """In these rows."""
    return float(sums.totals[stop, ENTRIES] - sums.totals[start, ENTRIES])


@borrowing
def _time(sums: Sums, start: int, stop: int) -> float:
    return float(sums.totals[stop, TIME] - sums.totals[start, TIME]) / entries_of(sums, start, stop)


@borrowing_call
def contrast(sums: Sums, before: int, start: int, stop: int, after: int, pulls: Pointer) -> float:
    """Write the pulls of the rows from `start` to `stop`, against those from `before` and up to `after`.

    The two sides are interpolated, so a steady drift cancels; either may be empty. Return the entries of a
    histogram that would have the same errors against an exact expectation.
    """
    own, left, right = (
        entries_of(sums, start, stop),
        entries_of(sums, before, start),
        entries_of(sums, stop, after),
    )
    later = 1.0 if start == before else 0.0
    if before < start and stop < after:
        earlier = _time(sums, before, start)
        later = (_time(sums, start, stop) - earlier) / (_time(sums, stop, after) - earlier)
    from_left, from_right = (1 - later) * own / (left + 1e-30), later * own / (right + 1e-30)
    uncertain = (1 - later) * from_left + later * from_right
    for at in range(0, sums.cells, LANES):
        expected = fma(
            _counts(sums, before, start, at), from_left, _counts(sums, stop, after, at) * from_right
        )
        store(pulls + at, _pull(_counts(sums, start, stop, at), expected, uncertain))
    return own / (1 + uncertain)


@borrowing_call
def against_rows(sums: Sums, own: tuple[int, int], other: tuple[int, int], pulls: Pointer) -> float:
    """As `contrast`, for any two ranges of rows."""
    entries = entries_of(sums, own[0], own[1])
    uncertain = entries / entries_of(sums, other[0], other[1])
    for at in range(0, sums.cells, LANES):
        expected = _counts(sums, other[0], other[1], at) * uncertain
        store(pulls + at, _pull(_counts(sums, own[0], own[1], at), expected, uncertain))
    return entries / (1 + uncertain)


@borrowing_call
def against_shares(sums: Sums, start: int, stop: int, shares: Pointer, pulls: Pointer) -> None:
    """Write the pulls of these rows against a shape that is known exactly."""
    entries = entries_of(sums, start, stop)
    for at in range(0, sums.cells, LANES):
        store(pulls + at, _pull(_counts(sums, start, stop, at), load(shares + at) * entries, 0.0))


def pull(found: ArrayLike, expected: ArrayLike) -> NDArray[np.float64]:
    """Of each count against an exact expectation. The two are broadcast."""
    both = np.array(np.broadcast_arrays(found, expected), np.float32)
    rows = np.pad(both.reshape(2, -1), ((0, 0), (0, -both[0].size % LANES)))
    _exact_pulls(rows[0], rows[1])
    return rows[0, : both[0].size].reshape(both[0].shape).astype(np.float64)


@kernel
def _exact_pulls(found: Floats, expected: Floats) -> None:
    for at in range(0, len(found), LANES):
        store(pointer(found) + at, _pull(load(pointer(found) + at), load(pointer(expected) + at), 0.0))


def contrasts(records: NDArray[Any], rows: NDArray[np.int64], cells: int, spans: NDArray[np.int64]) -> Floats:
    """The pulls for each row of `spans`, which holds the four places of `contrast` among `rows`."""
    room, pulls = np.zeros((len(rows) + 2, CELLS), np.float32), np.zeros((len(spans), CELLS), np.float32)
    _contrasts(records, rows, spans, room, np.zeros((len(rows) + 1, 2)), cells, pulls)
    return pulls[:, :cells]


@kernel
def _contrasts(
    records: NDArray[Any],
    rows: NDArray[np.int64],
    spans: NDArray[np.int64],
    room: Floats,
    totals: NDArray[np.float64],
    cells: int,
    pulls: Floats,
) -> None:
    sums = summed(records, rows, cells, room, totals)
    for at in range(len(spans)):
        contrast(sums, spans[at, 0], spans[at, 1], spans[at, 2], spans[at, 3], pointer(pulls) + at * CELLS)
