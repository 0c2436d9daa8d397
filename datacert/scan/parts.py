"""The parts of a run between its lasting steps, against training and against one another."""

import math

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import CELLS, Floats, pointer
from datacert.scan.contrasts import against_rows, against_shares, entries_of, shares_of
from datacert.scan.filters import PULLS, WHOLE, Filter, fit_of
from datacert.scan.state import (
    EDGE,
    NOTABLE,
    STEP,
    WHOLE_RUN,
    Packed,
    Result,
    Scanned,
    State,
    end_of_part,
    filter_for,
    record,
    result_of,
)
from nn_core.jit import inline, subkernel
from nn_core.kernels.primitive import Floats as Pointer


@subkernel
def judge_parts(
    state: State, learnt: Packed, filters: Floats, usable: NDArray[np.bool_], out: Scanned, column: int
) -> None:
    """Hold each part against training, and against the parts that training finds most plausible."""
    sums, limit, reach = state.sums, learnt.step_limit[column], state.reach
    starts = _lasting_parts(state, limit, out, column)
    usual, scores = pointer(learnt.rows) + (learnt.starts[column, 0] - 1) * CELLS, np.empty(len(starts) - 1)
    for part in range(len(scores)):
        span = starts[part], starts[part + 1]
        entries = entries_of(sums, span[0], span[1])
        filter = filter_for(learnt, column, WHOLE_RUN, usual, entries, filters)
        against_shares(sums, span[0], span[1], usual, filter.rows + PULLS)
        found = result_of(filter, entries)
        scores[part], blocks = found.plain, int(found.plain / NOTABLE)
        _record_blocks(state, span, blocks, filter, usual, found, usable, out, WHOLE_RUN, column)
    if len(scores) == 1:
        return

    earliest, longest, latest = _plausible(starts, scores, min(reach, len(state.rows) // 4))
    # If the run does not end as it began, either end may be the sound one.
    returns = _apart(state, starts, latest, earliest, reach).signal <= limit
    for part in range(len(scores)):
        for anchor in (earliest, earliest if returns else longest):
            found, end = _apart(state, starts, part, anchor, reach), _end(starts, anchor, part, reach)
            shares = shares_of(sums, end[0], end[1])
            # Slow drift could undo a shift, so that holds for the whole part.
            span, blocks = (starts[part], starts[part + 1]), len(usable) * (found.template >= WHOLE)
            _record_blocks(state, span, blocks, state.step, shares, found, usable, out, STEP, column)


@subkernel
def _lasting_parts(state: State, limit: float, out: Scanned, column: int) -> NDArray[np.int64]:
    """Where each part starts, and where the last ends. A step has to pass its limit, and to last."""
    starts, parts = np.zeros(len(state.rows) + 2, np.int64), 0
    starts[1] = end_of_part(state, 0)
    while starts[parts + 1] < len(state.rows):
        starts[parts + 2] = end_of_part(state, starts[parts + 1])
        near = _apart(state, starts, parts + 1, parts, state.reach).signal
        step = min(near, _apart(state, starts, parts + 1, parts, 4 * state.reach).signal)
        out.signals[EDGE, column, state.rows[starts[parts + 1]]] = step
        if step > limit:
            parts += 1
        else:
            starts[parts + 1] = starts[parts + 2]
    return starts[: parts + 2]


@subkernel
def _apart(state: State, starts: NDArray[np.int64], part: int, anchor: int, reach: int) -> Result:
    """The nearest ends of two parts, one against the other."""
    if part == anchor:
        return Result(0.0, 0.0, 0, 0.0)
    own, other = _end(starts, part, anchor, reach), _end(starts, anchor, part, reach)
    return result_of(state.step, against_rows(state.sums, own, other, state.step.rows + PULLS))


@inline
def _end(starts: NDArray[np.int64], part: int, towards: int, reach: int) -> tuple[int, int]:
    first, last = starts[part], starts[part + 1]
    return (first, min(first + reach, last)) if towards < part else (max(last - reach, first), last)


@subkernel
def _plausible(starts: NDArray[np.int64], scores: NDArray[np.float64], shortest: int) -> tuple[int, int, int]:
    """The first, the longest and the last of the parts that lie about as near to training as any.

    Good runs often start with a few odd lumisections, so a short part is no reference.
    """
    most, least, earliest, longest, latest = 0, math.inf, -1, 0, 0
    for part in range(len(scores)):
        most = max(most, starts[part + 1] - starts[part])
    for part in range(len(scores)):
        if starts[part + 1] - starts[part] >= min(shortest, most):
            least = min(least, scores[part])
    for part in range(len(scores)):
        length = starts[part + 1] - starts[part]
        if length >= min(shortest, most) and not scores[part] > 2 * least + 4:
            if earliest < 0 or length > starts[longest + 1] - starts[longest]:
                longest = part
            earliest, latest = part if earliest < 0 else earliest, part
    return earliest, longest, latest


@subkernel
def _record_blocks(
    state: State, span: tuple[int, int], most: int, filter: Filter, shares: Pointer, found: Result,
    usable: NDArray[np.bool_], out: Scanned, scale: int, column: int,
) -> None:  # fmt: skip
    """Give a part's score to those of its blocks that show a third of the fault against these shares.

    So a fault that is too weak to show its edges does not take the rest of its run with it.
    """
    rows, (first, last) = state.rows, span
    blocks = max(min(most, (last - first) // state.reach), 1)
    for block in range(blocks):
        start, stop = first + (last - first) * block // blocks, first + (last - first) * (block + 1) // blocks
        if blocks > 1:
            against_shares(state.sums, start, stop, shares, filter.rows + PULLS)
            amplitude = fit_of(filter, found.template)[1] / math.sqrt(entries_of(state.sums, start, stop))
            if amplitude / found.amplitude < 1 / 3:
                continue
        # The brief faults within a block share its score.
        for row in range(rows[start] if start else 0, rows[stop] if stop < len(rows) else len(usable)):
            if usable[row]:
                record(out, scale, column, row, found)
