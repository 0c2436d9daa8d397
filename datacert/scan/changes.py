"""The search for stretches and steps, of any length and at any place."""

import math

import numpy as np
from numpy.typing import NDArray

from datacert.scan.contrasts import against_rows, contrast
from datacert.scan.filters import PULLS, fit_of
from datacert.scan.state import (
    EDGE,
    NOTABLE,
    SINGLE,
    STRETCH,
    Result,
    Scanned,
    State,
    end_of_part,
    record,
    result_of,
)
from nn_core.jit import borrowing_call

TRIED = ((0, 6, EDGE), (1, 1, SINGLE), (6, 3, STRETCH))
"""The length, the stride and the signal. A step has no length. The ends of the best are then fitted."""
CLEAR = 30.0
"""A squared significance that counting alone reaches in one of fifty runs, with all templates and places."""
BY_CHANCE = 10.0
"""About that of the best template in good data. The brief signals count what lies beyond it."""
LONGEST = 16
"""A longer stretch drifts as much as a step does."""


@borrowing_call
def _test(state: State, first: int, start: int, stop: int, last: int) -> Result:
    """A stretch or, if it has no length, a step, within the part from `first` to `last`."""
    sums, before, after = state.sums, max(start - state.reach, first), min(stop + state.reach, last)
    is_step, length = start == stop, stop - start
    inside = before < start and stop < after
    possible = first <= start <= stop <= last and 2 * length <= after - before
    if not (possible and (inside or length == 1)):
        return Result(0.0, 0.0, 0, 0.0)
    filter = state.single if length == 1 else state.stretch
    # Against one side alone, a steady drift does not cancel.
    if is_step or not inside or length > LONGEST:
        filter = state.step
    pulls = filter.rows + PULLS
    found = result_of(filter, contrast(sums, before, start, after if is_step else stop, after, pulls))
    share = 1.0
    # What agrees with one side lies beside a change, and what lies between its sides is on a slope.
    for side in range(2 * (found.plain > NOTABLE and inside and not is_step)):
        contrast(sums, start if side else before, start, stop, after if side else stop, pulls)
        alone = math.copysign(1.0, found.amplitude) * fit_of(filter, found.template)[0]
        share = min(share, 2 * max(alone, 0.0) ** 2 / found.plain)
    signal = share * found.signal - BY_CHANCE * (not is_step)
    return Result(share * found.plain, signal, found.template, found.amplitude)


@borrowing_call
def survey(state: State, offers: NDArray[np.float64], out: Scanned, column: int) -> int:
    """Score every row. List what is `CLEAR` in `offers`, as its significance and the places of `_test`."""
    for row in state.rows:
        for _, _, scale in TRIED:
            out.signals[scale, column, row] = 0
    first = offered = 0
    while first < len(state.rows):
        last = end_of_part(state, first)
        for length, stride, scale in TRIED:
            for start in range(first + (length > 1), last, stride):
                found = _test(state, first, start, start + length, last)
                for index in range(start, min(start + (length or stride), last)):
                    record(out, scale, column, state.rows[index], found)
                if found.plain > CLEAR:
                    for field, value in enumerate((first, start, start + length, last)):
                        offers[offered, field + 1] = value
                    offers[offered, 0], offered = found.plain, offered + 1
        first = last
    return offered


@borrowing_call
def take(
    state: State, offers: NDArray[np.float64], claimed: NDArray[np.bool_], out: Scanned, column: int
) -> bool:
    """Take the best offer, and the best of those that it leaves unchanged, and so on. Return whether any."""
    while True:
        best = 0
        for index in range(len(offers)):
            best = index if offers[index, 0] > offers[best, 0] else best
        if not len(offers) or not offers[best, 0]:
            return len(offers) > 0
        first, last = int(offers[best, 1]), int(offers[best, 4])
        start, stop = _fit_ends(state, first, int(offers[best, 2]), int(offers[best, 3]), last)
        offers[best, 0], found = 0, _test(state, first, start, stop, last)
        state.split[state.rows[start]] |= start == stop
        for index in range(start, stop):
            row = state.rows[index]
            # A fault that is plainly there in some lumisections is plainly absent in others.
            if stop - start > 1 and found.plain > NOTABLE * (stop - start):
                side = max(start - state.reach, first), start
                entries = against_rows(state.sums, (index, index + 1), side, state.single.rows + PULLS)
                if fit_of(state.single, found.template)[1] / math.sqrt(entries) / found.amplitude < 1 / 3:
                    continue
            claimed[row], out.signals[STRETCH, column, row] = True, 0
            record(out, SINGLE if stop - start == 1 else STRETCH, column, row, found)
        for offer in offers:
            offer[0] *= offer[2] >= stop + state.reach or offer[3] <= start - state.reach


@borrowing_call
def _fit_ends(state: State, first: int, start: int, stop: int, last: int) -> tuple[int, int]:
    """Move a step, or either end of a stretch, for as long as its significance rises."""
    most, moved = _test(state, first, start, stop, last).plain, True
    while moved:
        moved = False
        for by in (-1, 1, -2, 2):
            for end in range(1 + (start < stop)):
                a, b = start + by * (end == 0), stop + by * (end == 1 or start == stop)
                plain = _test(state, first, a, b, last).plain
                if plain > most and (a < b or start == stop):
                    start, stop, most, moved = a, b, plain, True
    return start, stop
