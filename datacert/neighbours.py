"""Each lumisection against the rest of its run, over one lumisection, a stretch, and until a change ends.

A histogram's state is a row of two vectors: its regions, and the named columns below. Its *level* is the
running median of that state, which passes over brief faults and keeps the edge of a lasting one sharp.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import FULL_SCALE, REGIONS, Floats, pointer
from nn_core.encoding import LANES
from nn_core.jit import inline, kernel, subkernel
from nn_core.kernels.memory import load, store
from nn_core.kernels.vector import at_least, at_most, first_lane, fma, if_less, splat, total

RATE, MEAN_X, RMS_X, MEAN_Y, RMS_Y, MISFIT, NOVELTY, SURPRISE = range(REGIONS, REGIONS + 8)
WIDTH = 2 * LANES

STRETCH_REACH = 3
"""A stretch is the median of a lumisection and so many on either side."""
STRONG = 25
"""A ratio of squared pulls."""
DECAY = 0.0015
"""In log rate a lumisection: a luminosity lifetime of four hours. What is slower is no change."""
SUDDEN = 0.4
"""Of the limit on a lasting change of rate. A step that passes it is added to the change."""


class Comparisons(NamedTuple):
    """Arrays of shape (histograms, lumisections), which are 0 where a histogram is unusable.

    Rates are compared as logarithms, and shapes as squared pulls; `shape_jump` is a plain pull.

    Attributes
    ----------
    rate_jump, shape_jump, region_jump : the rate, the mean and RMS, and the regions, against their level
    stretch : the shape of a stretch against the level
    persistent, lasting_novelty : the levels of `misfit` and of `novelty`
    rate_step, shape_step : the level soon after a lumisection against that soon before it
    lasting_rate, lasting_shape : how far such steps have taken it from the sound part of the run
    """

    rate_jump: Floats
    shape_jump: Floats
    region_jump: Floats
    stretch: Floats
    persistent: Floats
    lasting_novelty: Floats
    rate_step: Floats
    shape_step: Floats
    lasting_rate: Floats
    lasting_shape: Floats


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
    """`step_limits` has shape (histograms, 2): for the rate and for the shape."""
    found = Comparisons(*np.zeros((len(Comparisons._fields), *table.shape), np.float32))
    # One compiled form serves arrays of either order.
    series = Series._make(map(np.ascontiguousarray, series))
    _compare(table, lumi, series, step_limits, reach, np.zeros((3, len(lumi), WIDTH), np.float32), found)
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
def _region_pull(one: Floats, i: int, other: Floats, j: int, entries: np.float32) -> float:
    """The root of the sum of the regions' pulls to the fourth power, which favours few and large ones."""
    a, b = load(pointer(one) + i * WIDTH), load(pointer(other) + j * WIDTH)
    found, expected = a * a * float(entries), b * b * float(entries)
    square = (found - expected) * (found - expected) / fma(fma(expected, 2.0, found), 1 / 3, 1.0)
    return math.sqrt(first_lane(total(square * square)))


@inline
def _moment_pull(one: Floats, i: int, other: Floats, j: int, entries: np.float32) -> float:
    square = np.float32(0.0)
    for mean in (MEAN_X, MEAN_Y):
        shift, spread = one[i, mean] - other[j, mean], one[i, mean + 1] - other[j, mean + 1]
        square += (shift * shift + spread * spread) / (one[i, mean + 1] * one[i, mean + 1])
    return float(square * entries)


@inline
def _shape_pull(one: Floats, i: int, other: Floats, j: int, entries: np.float32) -> float:
    return max(_region_pull(one, i, other, j, entries), _moment_pull(one, i, other, j, entries))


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
        rows, entries = 0, 0.0
        for at in range(len(lumi)):
            if series.usable[column, at]:
                regions, moments = table[column, at]["regions"], table[column, at]["moments"]
                for region in range(REGIONS):
                    state[rows, region] = np.float32(regions[region]) * np.float32(1 / FULL_SCALE)
                state[rows, MEAN_X], state[rows, RMS_X] = moments[0], moments[1]
                state[rows, MEAN_Y], state[rows, RMS_Y] = moments[3], moments[4]
                state[rows, RATE], state[rows, MISFIT] = (
                    series.log_rate[column, at],
                    series.misfit[column, at],
                )
                state[rows, NOVELTY] = series.novelty[column, at]
                state[rows, SURPRISE], places[rows] = series.surprise[column, at], at
                rows, entries = rows + 1, entries + table[column, at]["entries"]
        _medians(state, rows, reach, window, level)
        _medians(state, rows, STRETCH_REACH, window, stretch)
        typical, steps_in_rate, steps_in_shape = np.float32(entries / rows), False, False
        for row in range(rows):
            at = places[row]
            own = table[column, at]["entries"]
            out.rate_jump[column, at] = abs(state[row, RATE] - level[row, RATE])
            out.shape_jump[column, at] = math.sqrt(_moment_pull(state, row, level, row, own))
            out.region_jump[column, at] = _region_pull(state, row, level, row, own)
            # Across gaps in the lumisections, a shape has had longer to drift.
            before, after = max(row - reach, 0), min(row + reach, rows - 1)
            gaps = max((lumi[places[after]] - lumi[places[before]]) / (2 * reach), 1.0)
            # At the ends of a run a stretch is shorter, and so its median is noisier.
            length = min(row, STRETCH_REACH) + 1 + min(rows - 1 - row, STRETCH_REACH)
            weight = length / (2 * STRETCH_REACH + 1) / gaps
            out.stretch[column, at] = weight * _shape_pull(stretch, row, level, row, min(own, typical))
            out.shape_step[column, at] = _shape_pull(level, after, level, before, typical) / (gaps * gaps)
            out.persistent[column, at] = level[row, MISFIT]
            out.lasting_novelty[column, at] = level[row, NOVELTY]

            before, after = max(row - (reach + 1) // 2, 0), min(row + (reach + 1) // 2, rows - 1)
            decay = DECAY * (lumi[places[after]] - lumi[places[before]])
            out.rate_step[column, at] = max(abs(level[after, RATE] - level[before, RATE]) - decay, 0.0)
            steps_in_rate |= out.rate_step[column, at] > SUDDEN * step_limits[column, 0]
            steps_in_shape |= out.shape_step[column, at] > step_limits[column, 1]
        _spare_edges(out.stretch[column], out.region_jump[column], places, rows)
        if steps_in_rate:
            gate = SUDDEN * step_limits[column, 0]
            anchors = _follow_steps(level, places, rows, reach, out.rate_step[column], gate, state)
            _lasting_rate(level, state, places, rows, anchors, out.lasting_rate[column])
        if steps_in_shape:
            limit = step_limits[column, 1]
            first, longest, last = _follow_steps(
                level, places, rows, reach, out.shape_step[column], limit, state
            )
            if level[first, MISFIT] > 1.5 * level[last, MISFIT]:
                first = last
            # If the run does not end as it began, either end may be the sound one.
            if _shape_pull(state, last, state, first, typical) <= limit:
                longest = first
            for row in range(rows):
                out.lasting_shape[column, places[row]] = max(
                    _shape_pull(state, row, state, first, typical),
                    _shape_pull(state, row, state, longest, typical),
                )


@subkernel
def _spare_edges(stretch: Floats, jump: Floats, places: NDArray[np.int64], rows: int) -> None:
    """Beside a strong fault, the median of a stretch is the most extreme of its good lumisections."""
    for row in range(rows):
        if jump[places[row]] > STRONG:
            for near in range(max(row - STRETCH_REACH, 0), min(row + STRETCH_REACH + 1, rows)):
                stretch[places[near]] *= jump[places[row]] < STRONG * stretch[places[near]]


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
    """Write the level as it would be without slow drift. Return the rows that the others are held against.

    These are the first, one in the longest steady stretch, and the last, among those that the training data
    finds plausible. So a change never becomes its own reference, however long it lasts. Good runs often
    start with a few lumisections at another prescale, so the edges of a run are no reference either.
    """
    first, longest, last, steady, most, edge = -1, -1, -1, 0, 0, min(reach, rows // 4)
    for row in range(rows):
        stepping = step[places[row]] > gate
        for k in range(WIDTH):
            change = level[row, k] - level[row - 1, k] if row and stepping else np.float32(0.0)
            stepped[row, k] = stepped[row - 1, k] + change if row else level[0, k]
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
