"""What the scan takes, gives and holds while it works on one histogram."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import CELLS, Floats, pointer
from datacert.scan.contrasts import Sums
from datacert.scan.filters import FILTER, Filter, Grid, best_template, prepared, significance
from nn_core.jit import borrowing, borrowing_call
from nn_core.kernels.memory import ints_at
from nn_core.kernels.primitive import Floats as Pointer

SCALES = ("bin_jump", "stretch", "lasting_shape", "summed")
"""The signals: one lumisection and a stretch against their sides, a step, and a sum against training."""
SINGLE, STRETCH, STEP, WHOLE_RUN = range(4)
EDGE = len(SCALES)
"""A further row of the results, for calibration: the step at each lumisection."""

NOTABLE = 16.0
"""One above which the fault is named, and a stretch must differ from each of its sides."""


class Packed(NamedTuple):
    """What training has learnt about h histograms.

    Attributes
    ----------
    rows : shape (rows, `CELLS`): for each scale the `drift` of `prepared`, and before them the usual shares
    starts : shape (h, scales + 1), where each scale starts among the rows, and where the last one ends
    grids : shape (h, columns): the fields of `Grid`, with the shifts last
    noise, step_limit : shape (h,)
    """

    rows: Floats
    starts: NDArray[np.int64]
    grids: NDArray[np.int64]
    noise: Floats
    step_limit: Floats


class Scanned(NamedTuple):
    """Arrays of shape (scales + 1, h, n), which are 0 where a histogram is unusable.

    Attributes
    ----------
    signals : rescaled squared significances
    template, amplitude : of the fault, where the signal is `NOTABLE`. A window's is its relative excess.
    """

    signals: Floats
    template: NDArray[np.int16]
    amplitude: Floats


class Result(NamedTuple):
    """Of one test. `plain` is not rescaled."""

    plain: float
    signal: float
    template: int
    amplitude: float


class State(NamedTuple):
    """One histogram's scan. `rows` are those that no fault has claimed; `split` marks the steps."""

    sums: Sums
    single: Filter
    stretch: Filter
    step: Filter
    rows: NDArray[np.int64]
    split: NDArray[np.bool_]
    reach: int


@borrowing_call
def filter_for(
    learnt: Packed, column: int, scale: int, shares: Pointer, entries: float, filters: Floats
) -> Filter:
    layout, (start, stop) = learnt.grids[column], learnt.starts[column, scale : scale + 2]
    grid = Grid(layout[0], layout[1], ints_at(layout.ctypes.data, len(layout)) + 3, layout[2])
    drift, noise = pointer(learnt.rows) + start * CELLS, np.float64(learnt.noise[column])
    return prepared(
        pointer(filters) + scale * FILTER,
        grid,
        shares,
        entries,
        noise,
        drift,
        stop - start - 1,
        scale >= STEP,
    )


@borrowing
def end_of_part(state: State, start: int) -> int:
    stop = start + 1
    while stop < len(state.rows) and not state.split[state.rows[stop]]:
        stop += 1
    return stop


@borrowing_call
def result_of(filter: Filter, entries: float) -> Result:
    plain, signal = significance(filter)
    template, amplitude = best_template(filter) if plain > NOTABLE else (0, 0.0)
    return Result(plain, signal, template, amplitude / math.sqrt(entries))


@borrowing
def record(out: Scanned, scale: int, column: int, row: int, found: Result) -> None:
    if found.signal > out.signals[scale, column, row]:
        out.signals[scale, column, row] = found.signal
        out.template[scale, column, row], out.amplitude[scale, column, row] = found.template, found.amplitude
