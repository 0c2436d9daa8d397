"""One histogram's model of good shapes: its autoencoder, and how far each bin drifts from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datacert.autoencoder import Layer, Patches, autoencoder, numbered_input
from datacert.conditions import Doubles
from datacert.kernels import Floats
from datacert.runs import Integers
from datacert.scores import apply
from datacert.spec import Monitored, Score
from nn_core import Model, ops
from training.cert.components import evaluate
from training.cert.covariances import with_neighbours
from training.cert.drifts import CHOICES, DriftBasis

Choice = tuple[int, int] | None
"""One of `CHOICES`, or no fit of drifts."""

MEDIAN_SQUARE = 0.455
"""Of a unit Gaussian."""
ORDINARY = 0.98
"""The share of the held-out lumisections that sets the tolerances. Golden data holds oddities."""
COUNTING_ALONE = 25
"""A squared pull. Where ordinary good data stays below it, no fit of drifts can gain much."""
WORTH_A_FIT = 1.1
"""The least gain in sensitivity for which the graph gets longer."""


@dataclass(frozen=True, eq=False)
class Shapes:
    """The graph of the signals `shape` and `local`, and their values on held-out runs, shape (n, 2)."""

    signals: ops.Node
    rebuilt: ops.Node
    held_out: Floats
    noise: float


@dataclass(frozen=True, eq=False)
class _Fit:
    """What is learnt from some of the runs."""

    x: ops.Input
    patches: Patches | None
    layers: list[Layer]
    inputs: Floats
    """Of the network."""
    grid: tuple[int, int]

    @cached_property
    def basis(self) -> DriftBasis:
        return DriftBasis.of(self.inputs, self.grid)

    def rebuilt(self, choice: Choice) -> ops.Node:
        drifts = None if choice is None else self.basis.fit(*choice)[0]
        return autoencoder(self.x, self.layers, self.patches, drifts)[1]


@dataclass(frozen=True, eq=False)
class _Test:
    """The pulls against one kind of expectation, with tolerances from its held-out `shares`."""

    histogram: Monitored
    x: ops.Input
    counts: Floats
    shares: Floats
    bulk: bool

    @cached_property
    def tolerances(self) -> tuple[float, Floats]:
        return _tolerances(self.histogram, self.counts, self.shares, self.bulk)

    @property
    def inflation(self) -> Floats:
        """By how much drift raises the variance of each bin."""
        noise, drift = self.tolerances
        return np.asarray(1 + drift * self.histogram.usual_entries / noise)

    def node(self, shares: ops.Node, weights: Sequence[float]) -> ops.Node:
        """For as many sizes of window as there are weights."""
        (noise, drift), shifts = self.tolerances, self.histogram.binning.window_shifts[: len(weights)]
        return ops.WindowPulls(self.x, shares, drift, shifts, np.array(weights, np.float32), noise)

    def held_out(self, *weights: Sequence[float]) -> Floats:
        """The two columns of `node` for each set of weights."""
        given = numbered_input("shares", self.x.width)
        model = Model({"y": ops.Concat(tuple(self.node(given, each) for each in weights))})
        return np.asarray(model({self.x.name: self.counts, "shares": self.shares})["y"])

    def reach(self, sizes: int) -> Doubles:
        """The squared pull that the worst window of each size has in ordinary good data."""
        pulls = self.held_out(*([0] * size + [1] for size in range(sizes)))[:, 1::2]
        return np.asarray(np.maximum(np.quantile(pulls, 0.5 if self.bulk else ORDINARY, axis=0), 1))


def fit_shapes(
    histogram: Monitored,
    x: ops.Input,
    counts: Floats,
    fold: Integers,
    train: Callable[[Floats], list[Layer]],
    score: Score,
    few_runs: bool = False,
    bulk: bool = False,
) -> Shapes:
    """`train` gives the layers for some counts. With `bulk`, tolerances follow the median lumisection."""

    def fitted(rows: NDArray[np.bool_]) -> _Fit:
        patches = Patches.of(histogram.binning, counts[rows].mean(axis=0, dtype=np.float64))
        inputs = counts[rows] if patches is None else evaluate(patches.pooled(x), counts[rows])
        return _Fit(x, patches, train(inputs), inputs, (patches or histogram.binning).shape)

    def tested(choice: Choice) -> _Test:
        shares = np.empty_like(counts)
        for held, fit in folds:
            shares[held] = evaluate(fit.rebuilt(choice), counts[held])
        return _Test(histogram, x, counts, shares, bulk)

    def sensitivity(choice: Choice, test: _Test) -> float:
        """To a fault in one bin, in the mean over the bins that are filled."""
        left = np.ones(x.width)
        if choice:
            left = whole.basis.fit(*choice)[1]
            left = (
                left
                if whole.patches is None
                else 1 - (1 - left)[whole.patches.patch] * whole.patches.template
            )
        return float(np.average(left / np.sqrt(test.inflation * test.reach(1)), weights=filled))

    folds = [(held, fitted(~held)) for held in (fold == index for index in np.unique(fold))]
    whole, filled, plain = fitted(np.ones(len(counts), bool)), np.sqrt(counts.mean(axis=0)), tested(None)
    if score == "mse":
        error, rebuilt = autoencoder(x, whole.layers, whole.patches)
        errors = ((counts / counts.sum(axis=1, keepdims=True) - plain.shares) ** 2).sum(axis=1)
        return Shapes(
            ops.Concat((error, ops.Constant.of(0))), rebuilt, np.column_stack([errors, 0 * errors]), 1
        )

    choice, local, best = None, plain, WORTH_A_FIT * sensitivity(None, plain)
    smooth = [each for each in CHOICES if each[1] and sum(each) <= whole.inputs.shape[1] / 4]
    if few_runs and smooth:
        # They may well agree with one another, and the next run not. So it gets all the freedom there is.
        local = tested(choice := max(smooth, key=sum))
    elif not bulk and np.average(plain.inflation, weights=filled) * plain.reach(1)[0] > COUNTING_ALONE:
        for candidate in (each for each in CHOICES if sum(each) < whole.inputs.shape[1]):
            if (found := sensitivity(candidate, test := tested(candidate))) > best:
                choice, local, best = candidate, test, found

    # Drift moves neighbouring bins together, so a wide window strays further than its bins say.
    reach = local.reach(len(histogram.binning.window_shifts))
    weights = np.minimum(reach[0] / reach, 1).tolist()
    held_out, rebuilt = local.held_out(weights), whole.rebuilt(choice)
    # The chi-square is taken beyond its usual value, in the errors that counting gives it.
    usual = float(np.median(held_out[:, 0]))
    offset, scale = np.array([[usual, 0], [(2 * max(usual, 1)) ** -0.5, 1]], np.float32)
    signals = apply("multiply", apply("subtract", local.node(rebuilt, weights), offset), scale)
    return Shapes(signals, rebuilt, (held_out - offset) * scale, local.tolerances[0])


def _tolerances(histogram: Monitored, counts: Floats, shares: Floats, bulk: bool) -> tuple[float, Floats]:
    """`noise` and `drift` of `ops.WindowPulls`, from the residuals on held-out runs."""
    entries = counts.sum(axis=1, keepdims=True)
    expected = shares * entries
    squares = (counts - expected) ** 2 / ((2 * expected + counts) / 3 + np.float32(1e-30))
    total = squares.sum(axis=1)
    ordinary = total <= np.quantile(total, ORDINARY)
    spread = np.median(squares, axis=0) / MEDIAN_SQUARE if bulk else squares[ordinary].mean(axis=0)
    # The means of a profile are known far better than counts of that size would be.
    noise = 1.0 if histogram.counted else float(np.clip(np.median(spread[counts.any(axis=0)]), 1e-12, 1))
    excess = spread - noise * (1 + np.sqrt(2 / len(counts)))
    return noise, (np.maximum(with_neighbours(excess), 0) / entries.mean()).astype(np.float32)
