"""Each lumisection's rate and moments against the rest of its run, briefly and until a change ends.

A histogram's state is one vector, with the named columns below. Its *level* is the running median of that
state, which passes over brief faults and keeps the edge of a lasting one sharp.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import Floats, pointer
from nn_core.encoding import LANES
from nn_core.jit import inline, kernel, subkernel
from nn_core.kernels.memory import load, store
from nn_core.kernels.vector import at_least, at_most, if_less, splat

RATE, MEAN_X, RMS_X, MEAN_Y, RMS_Y, MISFIT, NOVELTY, SURPRISE = range(8)

STRETCH_REACH = 3
"""A stretch is the median of a lumisection and so many on either side."""
STRETCH_CHANCE = 1.5
"""Three errors of that median, in those of one lumisection. So much of its rate's offset is forgiven."""
DECAY = 0.0015
"""In log rate a lumisection: a luminosity lifetime of four hours. What is slower is no change."""
SUDDEN = 0.4
"""Of the limit on a lasting change of rate. A step that passes it is added to the change."""


class Comparisons(NamedTuple):
    """Arrays of shape (histograms, lumisections), which are 0 where a histogram is unusable.

    Rates are compared as logarithms.

    Attributes
    ----------
    rate_jump, rate_stretch : the rate of a lumisection, and that of a stretch, against its level
    shape_jump : the pull of the mean and RMS against their level
    persistent, lasting_novelty : the levels of `misfit` and of `novelty`
    rate_step : the level soon after a lumisection against that soon before it
    lasting_rate : how far such steps have taken it from the sound part of the run
    usual_rate : the level of the rate
    """

    rate_jump: Floats
    rate_stretch: Floats
    shape_jump: Floats
    persistent: Floats
    lasting_novelty: Floats
    rate_step: Floats
    lasting_rate: Floats
    usual_rate: Floats


class Series(NamedTuple):
    """What is compared beside the records, in arrays of shape (histograms, lumisections).

    Attributes
    ----------
    misfit : how badly the autoencoder rebuilds a histogram, where 1 is the limit
    novelty : how far its rate, mean and RMS lie from those of good data, likewise
    surprise : the worst of all comparisons with the training data, likewise
    """

    usable: NDArray[np.bool_]
    log_rate: Floats
    misfit: Floats
    novelty: Floats
    surprise: Floats


def compare(
    table: NDArray[Any], lumi: NDArray[np.int64], series: Series, step_limits: Floats, reach: int
) -> Comparisons:
    """`step_limits` are those on a lasting change of each rate."""
    found = Comparisons(*np.zeros((len(Comparisons._fields), *table.shape), np.float32))
    # One compiled form serves arrays of either order.
    series = Series._make(map(np.ascontiguousarray, series))
    _compare(table, lumi, series, step_limits, reach, np.zeros((3, len(lumi), LANES), np.float32), found)
    return found


def share_around(flagged: NDArray[np.bool_], reach: int) -> NDArray[np.float64]:
    """The share that is flagged among the `reach` rows before each row or those after it, whichever is less.

    A side that an end of the run cuts to under half does not count, and in a shorter run the share is 0.
    """
    rows, total = np.arange(len(flagged)), np.concatenate([[0], np.cumsum(flagged)])
    starts = np.array([np.maximum(rows - reach, 0), rows + 1])
    stops = np.array([rows, np.minimum(rows + 1 + reach, len(rows))])
    shares = (total[stops] - total[starts]) / np.maximum(stops - starts, 1)
    least = np.where(2 * (stops - starts) >= reach, shares, np.inf).min(axis=0)
    return np.where(np.isfinite(least), least, 0.0)


def running_median(values: Floats, reach: int) -> Floats:
    """Down each column of finite values, the median of a row and the `reach` nearest on either side."""
    padded = np.zeros((len(values), values.shape[1] + -values.shape[1] % LANES), np.float32)
    padded[:, : values.shape[1]] = values
    level = np.empty_like(padded)
    _medians(padded, len(padded), reach, np.empty((2 * reach + 2, LANES), np.float32), level)
    return level[:, : values.shape[1]]


@kernel
def _medians(values: Floats, rows: int, reach: int, sorted_window: Floats, out: Floats) -> None:
    """The whole window is rewritten for each row, without a branch, since noise cannot be predicted."""
    width, window, size = values.shape[1], pointer(sorted_window), 2 * reach + 1
    for column in range(0, width, LANES):
        source, level = pointer(values) + column, pointer(out) + column
        for place in range(size + 1):
            store(window + place * LANES, math.inf)
        for centre in range(-reach, rows):
            leaving = load(source + (centre - reach - 1) * width) if centre > reach else splat(math.inf)
            entering = load(source + (centre + reach) * width) if centre + reach < rows else splat(math.inf)
            below, here = splat(-math.inf), load(window)
            for place in range(size):
                above = load(window + (place + 1) * LANES)
                kept = if_less(here, leaving, here, above)
                store(window + place * LANES, at_least(at_most(kept, entering), below))
                below, here = kept, above
            if centre >= 0:
                held = min(centre + reach + 1, rows) - max(centre - reach, 0)
                middle = load(window + (held - 1) // 2 * LANES) + load(window + held // 2 * LANES)
                store(level + centre * width, middle * 0.5)


@inline
def _moment_pull(one: Floats, i: int, other: Floats, j: int, entries: np.float32) -> float:
    square = np.float32(0.0)
    for mean in (MEAN_X, MEAN_Y):
        shift, spread = one[i, mean] - other[j, mean], one[i, mean + 1] - other[j, mean + 1]
        square += (shift * shift + spread * spread) / (one[i, mean + 1] * one[i, mean + 1])
    return float(square * entries)


@kernel
def _compare(
    table: NDArray[Any],
    lumi: NDArray[np.int64],
    series: Series,
    step_limits: Floats,
    reach: int,
    work: Floats,
    out: Comparisons,
) -> None:
    state, level, stretch = work[0], work[1], work[2]
    window, places = np.empty((2 * max(reach, STRETCH_REACH) + 2, LANES), np.float32), np.empty_like(lumi)
    for column in range(len(table)):
        rows = 0
        for at in range(len(lumi)):
            if series.usable[column, at]:
                moments = table[column, at]["moments"]
                state[rows, MEAN_X], state[rows, RMS_X] = moments[0], moments[1]
                state[rows, MEAN_Y], state[rows, RMS_Y] = moments[3], moments[4]
                state[rows, RATE], state[rows, MISFIT] = (
                    series.log_rate[column, at],
                    series.misfit[column, at],
                )
                state[rows, NOVELTY] = series.novelty[column, at]
                state[rows, SURPRISE], places[rows] = series.surprise[column, at], at
                rows += 1
        _medians(state, rows, reach, window, level)
        _medians(state, rows, STRETCH_REACH, window, stretch)
        gate, stepping = SUDDEN * step_limits[column], False
        for row in range(rows):
            at = places[row]
            own = table[column, at]["entries"]
            out.usual_rate[column, at] = level[row, RATE]
            out.rate_jump[column, at] = abs(state[row, RATE] - level[row, RATE])
            out.shape_jump[column, at] = math.sqrt(_moment_pull(state, row, level, row, own))
            # At the ends of a run a stretch is shorter, and so its median is noisier.
            whole = STRETCH_REACH <= row < rows - STRETCH_REACH
            offset = abs(stretch[row, RATE] - level[row, RATE]) - STRETCH_CHANCE / math.sqrt(own)
            out.rate_stretch[column, at] = whole * max(offset, 0.0)
            out.persistent[column, at] = level[row, MISFIT]
            out.lasting_novelty[column, at] = level[row, NOVELTY]

        # In a short run, a median of the full reach would pass over a change that lasts to its end.
        near = min(reach, max(rows // 6, STRETCH_REACH))
        if near < reach:
            _medians(state, rows, near, window, level)
        for row in range(rows):
            at = places[row]
            before, after = max(row - (near + 1) // 2, 0), min(row + (near + 1) // 2, rows - 1)
            decay = DECAY * (lumi[places[after]] - lumi[places[before]])
            out.rate_step[column, at] = max(abs(level[after, RATE] - level[before, RATE]) - decay, 0.0)
            stepping |= out.rate_step[column, at] > gate
        if stepping:
            anchors = _follow_steps(level, places, rows, near, out.rate_step[column], gate, state)
            _lasting_rate(level, state, places, rows, anchors, out.lasting_rate[column])


@subkernel
def _follow_steps(
    level: Floats,
    places: NDArray[np.int64],
    rows: int,
    reach: int,
    step: Floats,
    gate: float,
    stepped: Floats,
) -> tuple[int, int, int]:
    """Write the rate as it would be without slow drift. Return the rows that the others are held against.

    These are the first, one in the longest steady stretch, and the last, among those that the training data
    finds plausible. So a change never becomes its own reference, however long it lasts. Good runs often
    start with a few lumisections at another prescale, so the edges of a run are no reference either.
    """
    first, longest, last, steady, most, edge = -1, -1, -1, 0, 0, min(reach, rows // 4)
    for row in range(rows):
        stepping = step[places[row]] > gate
        change = level[row, RATE] - level[row - 1, RATE] if row and stepping else np.float32(0.0)
        stepped[row, RATE] = stepped[row - 1, RATE] + change if row else level[0, RATE]
        plausible = level[row, SURPRISE] <= 1 and edge <= row < rows - edge
        steady = steady + 1 if plausible and not stepping else 0
        if plausible:
            first, last = row if first < 0 else first, row
        if steady > most:
            longest, most = row, steady
    if first < 0:
        first, last = edge, rows - 1 - edge
    return first, first if longest < 0 else longest, last


@subkernel
def _lasting_rate(
    level: Floats,
    stepped: Floats,
    places: NDArray[np.int64],
    rows: int,
    anchors: tuple[int, int, int],
    out: Floats,
) -> None:
    """Most faults lower a rate. A higher one is sound only if the run starts or mostly stays there."""
    first, longest, last = stepped[anchors[0], RATE], stepped[anchors[1], RATE], stepped[anchors[2], RATE]
    highest, lowest = -math.inf, math.inf
    for row in range(rows):
        highest, lowest = max(highest, level[row, RATE]), min(lowest, level[row, RATE])
    for row in range(rows):
        # Levelling adds up steps that only make up for the decay between them.
        deficit = min(max(first, longest, last) - stepped[row, RATE], highest - level[row, RATE])
        excess = min(stepped[row, RATE] - max(first, longest), level[row, RATE] - lowest)
        out[places[row]] = max(deficit, excess, 0.0)
