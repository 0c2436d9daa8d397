"""A histogram against its expected shape, in windows of every size and position."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import LANES
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope

LEAST_VARIANCE = 1e-30
"""A bin that is empty, as expected, has a pull of 0."""


@dataclass(frozen=True, eq=False, repr=False)
class WindowPulls(Node):
    """Two columns: the chi-square of the bins, and the largest weighted squared pull of any window.

    A bin that holds n of the row's N counts, where E = N * share are expected, has the variance
    ``(2 E + n) / 3 * (noise + drift * N)``. The first factor is that of Bernstein's inequality, so a pull
    is never overstated, however sparse the bin. The second is that of a Dirichlet-multinomial. A row with
    a negative count gives NaN.

    Parameters
    ----------
    shares : the expected share of each bin, which is not negative
    drift : shape (bins,)
    shifts : each makes the next size of window, by adding to every window the one that starts so many
        columns later. A shift of 0 goes back to single bins, and is the first.
    weights : of the squared pull, for each of `shifts`
    noise : 1 for Poisson counts
    """

    counts: Node
    shares: Node
    drift: Array
    shifts: tuple[int, ...]
    weights: Array
    noise: float = 1.0

    def check(self) -> Shape:
        bins = self.counts.width
        self.require(self.shares.width == bins, f"it has {bins} counts and {self.shares.width} shares")
        fits = self.shifts[:1] == (0,) and all(0 <= shift < bins for shift in self.shifts)
        self.require(fits, f"shifts must start with 0, and stay below {bins}")
        self.require_shape("drift", bins)
        self.require_shape("weights", len(self.shifts))
        positive = 0 < self.noise < 1e38 and min(self.drift.min(), self.weights.min()) >= 0
        self.require(positive, "noise, drift and weights cannot be negative")
        return 2, self.common_steps()

    def windows(self, counts: Array, shares: Array) -> Iterator[tuple[Array, Array]]:
        """For each of `shifts`, the excess and the squared pull of the window that starts at each bin."""
        entries = counts.sum(axis=1, keepdims=True)
        expected = shares * entries
        variance = (2 * expected + counts) / 3 * (self.noise + self.drift * entries)
        bins = sums = np.stack([counts - expected, variance])
        for shift in self.shifts:
            if shift:
                earlier, sums = sums, sums.copy()
                sums[..., :-shift] += earlier[..., shift:]
            else:
                sums = bins
            yield sums[0], sums[0] ** 2 / (sums[1] + LEAST_VARIANCE)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        pulls = [squares for _, squares in self.windows(*operands)]
        worst = (np.column_stack([squares.max(axis=1) for squares in pulls]) * self.weights).max(axis=1)
        found = np.column_stack([pulls[0].sum(axis=1), worst])
        return np.where((operands[0] < 0).any(axis=1, keepdims=True), np.nan, found)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, floats, ints = scope.op, scope.floats, scope.ints
        (counts, shares), last = operands, 1 if self.steps is None else 2
        entries = op("ReduceSum", counts, ints([last]))
        expected = op("Mul", shares, entries)
        spread = op("Add", op("Mul", scope.parameter(self, "drift"), entries), floats(self.noise))
        middle = op("Div", op("Add", op("Add", expected, expected), counts), floats(3.0))
        # Excess and variance go through the windows together, and all sizes through the rest.
        pair = (
            op("Unsqueeze", x, ints([-3, -2]))
            for x in (op("Sub", counts, expected), op("Mul", middle, spread))
        )
        sums = [op("Concat", *pair, axis=-3)]
        for shift in self.shifts[1:]:
            pads = ints([0] * (last + 2) + [-shift] + [0] * (last + 2) + [shift])
            sums.append(op("Add", sums[-1], op("Pad", sums[-1], pads)) if shift else sums[0])
        stacked = op("Concat", *sums, axis=-2)
        excess, variance = (op("Gather", stacked, ints(part), axis=-3) for part in (0, 1))
        pulls = op("Div", op("Mul", excess, excess), op("Add", variance, floats(LEAST_VARIANCE)))
        # With no objects, onnxruntime 1.17 reduces the wrong axis if it is counted from the end.
        largest = op("ReduceMax", pulls, axes=[last + 1], keepdims=0)
        single = op("Gather", pulls, ints(0), axis=-2)
        worst = op("ReduceMax", op("Mul", largest, scope.parameter(self, "weights")), axes=[last])
        found = op("Concat", op("ReduceSum", single, ints([last])), worst, axis=last)
        # The root of a negative count is NaN.
        return scope.keep_nan(found, op("Add", op("Sqrt", counts), single), last)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, room = stage.slot(self), self.counts.width + LANES
        windows = self.shifts, self.weights, len(self.shifts)
        work = stage.work(room), stage.work(room)
        stage.call("window_pulls", out, *operands, self.drift, self.noise, LEAST_VARIANCE, *windows, *work)
        return out
