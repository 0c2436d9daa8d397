"""The scan of one run: passes that take out faults until none is left, and then its parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import CELLS, Floats, aligned_zeros
from datacert.scan.changes import TRIED, survey, take
from datacert.scan.contrasts import entries_of, shares_of, summed
from datacert.scan.filters import FILTER
from datacert.scan.parts import judge_parts
from datacert.scan.state import SCALES, SINGLE, STEP, STRETCH, Packed, Scanned, State, filter_for
from nn_core.jit import kernel, subkernel

MOST_PASSES = 12


def scan(table: NDArray[Any], usable: NDArray[np.bool_], learnt: Packed, reach: int) -> Scanned:
    """`table` has the records of a run, shape (h, n). A side has up to `reach` lumisections."""
    shape, count = (len(SCALES) + 1, *table.shape), table.shape[1]
    found = Scanned(np.zeros(shape, np.float32), np.zeros(shape, np.int16), np.zeros(shape, np.float32))
    if len(learnt.rows):
        filters, room = aligned_zeros(len(SCALES), FILTER), aligned_zeros(count + 2, CELLS)
        _scan(table, np.ascontiguousarray(usable), learnt, reach, filters, room, found)
    return found


@kernel
def _scan(
    table: NDArray[Any],
    usable: NDArray[np.bool_],
    learnt: Packed,
    reach: int,
    filters: Floats,
    room: Floats,
    out: Scanned,
) -> None:
    count = table.shape[1]
    totals, rows, split = np.zeros((count + 1, 2)), np.empty(count, np.int64), np.empty(count, np.bool_)
    claimed, offers = np.empty(count, np.bool_), np.empty((len(TRIED) * count, 5))
    for column in range(len(table)):
        for row in range(count):
            split[row], claimed[row] = False, not usable[column, row]
        kept = _unclaimed(claimed, split, rows)
        if not kept:
            continue
        sums = summed(table[column], rows[:kept], learnt.grids[column, 0], room, totals)
        shares, typical = shares_of(sums, 0, kept), entries_of(sums, 0, kept) / kept
        single = filter_for(learnt, column, SINGLE, shares, typical, filters)
        stretch = filter_for(learnt, column, STRETCH, shares, typical, filters)
        step = filter_for(learnt, column, STEP, shares, typical, filters)
        for remaining in range(MOST_PASSES, -1, -1):
            state = State(sums, single, stretch, step, rows[:kept], split, reach)
            offered = survey(state, offers, out, column)
            if not (remaining and take(state, offers[:offered], claimed, out, column)):
                break
            kept = _unclaimed(claimed, split, rows)
            sums = summed(table[column], rows[:kept], sums.cells, room, totals)
        judge_parts(state, learnt, filters, usable[column], out, column)


@subkernel
def _unclaimed(claimed: NDArray[np.bool_], split: NDArray[np.bool_], rows: NDArray[np.int64]) -> int:
    kept, pending = 0, False
    for row in range(len(claimed)):
        pending |= split[row]
        split[row] = pending and not claimed[row]
        if not claimed[row]:
            rows[kept], kept, pending = row, kept + 1, False
    return kept
