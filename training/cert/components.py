"""Principal components, and the graphs that are built from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from datacert.conditions import Doubles
from datacert.kernels import Floats
from nn_core import Model, ops

EXPLAINED = 0.9


@dataclass(frozen=True, eq=False)
class Components:
    """The mean, the variances in falling order, and their directions, shape (columns, components)."""

    mean: Doubles
    variance: Doubles
    directions: Doubles

    @classmethod
    def of(cls, values: Doubles | Floats, about_zero: bool = False) -> Self:
        mean = np.zeros(values.shape[1]) if about_zero else values.mean(axis=0, dtype=np.float64)
        centred = values - mean
        # A map may have far more bins than there are rows; the smaller product has the same spectrum.
        wide = centred.shape[1] > len(centred)
        variance, vectors = np.linalg.eigh(
            (centred @ centred.T if wide else centred.T @ centred) / len(centred)
        )
        variance, vectors = np.maximum(variance[::-1], 0), vectors[:, ::-1][:, :64]
        if wide:
            vectors = np.linalg.qr(centred.T @ vectors)[0]
        # LAPACK's signs are arbitrary.
        largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
        return cls(mean, variance, vectors * np.sign(largest))

    def needed(self, share: float, noise: float = 0.0) -> int:
        """How many components hold this share of the variance that stands above `noise`."""
        held = np.cumsum(np.maximum(self.variance - noise, 0))
        return min(int(np.searchsorted(held, share * held[-1])) + 1, self.directions.shape[1])


def described(name: str, variables: Sequence[str], values: Doubles | Floats) -> ops.Input:
    """An input that records the range of each column in training."""
    ranges = zip(np.fmin.reduce(values).tolist(), np.fmax.reduce(values).tolist(), strict=True)
    known = ([float(f"{end:.7g}") if np.isfinite(end) else None for end in ends] for ends in ranges)
    return ops.Input(
        name, tuple(ops.Variable(v, "", *ends) for v, ends in zip(variables, known, strict=True))
    )


def evaluate(node: ops.Node, values: Doubles | Floats) -> Floats:
    """Run a graph with one input on the core."""
    return np.asarray(Model({"y": node})(values)["y"])


def total(x: ops.Node) -> ops.Node:
    """The sum of a row."""
    return ops.Sum(x, (x.width,))


def squared(x: ops.Node) -> ops.Node:
    """Each value times itself."""
    return ops.Arithmetic("multiply", x, x)


def linear(x: ops.Node, centre: Doubles, weights: Doubles) -> ops.Node:
    """``(x - centre) @ weights``. The subtraction comes first, since float32 would lose a small spread."""
    centred = ops.Arithmetic("subtract", x, ops.Constant(centre.astype(np.float32)))
    return ops.Dense(centred, weights.astype(np.float32), np.zeros(weights.shape[1], np.float32))


def pca(x: ops.Node, values: Doubles | Floats) -> tuple[ops.Node, ops.Node]:
    """Probabilistic PCA of good rows: a row's mean squared pull, and its first two components."""
    centre, spread = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    centre = centre.astype(np.float32).astype(np.float64)  # As the core holds it.
    spread = np.maximum(spread, 1e-4 * np.abs(centre) + 1e-12)
    found = Components.of((values - centre) / spread)
    # With few rows, the last components are fitted noise.
    kept = min(found.needed(EXPLAINED), max(len(values) // 4, 1))
    rest = max(found.variance[kept:].sum() / max(x.width - kept, 1), 1e-3)
    directions = np.pad(found.directions, ((0, 0), (0, 2)))

    z = ops.Arithmetic("divide", ops.Arithmetic("subtract", x, ops.Constant(centre)), ops.Constant(spread))
    along = ops.Dense(z, directions[:, :kept].astype(np.float32), np.zeros(kept))
    discount = 1 - np.sqrt(rest / np.maximum(found.variance[:kept], rest))
    explained = ops.Dense(along, (directions[:, :kept] * discount).T.astype(np.float32), np.zeros(x.width))
    distance = ops.SquaredDistance(z, explained)
    score = ops.Arithmetic("divide", distance, ops.Constant.of(rest * x.width))
    return score, ops.Dense(z, directions[:, :2].astype(np.float32), np.zeros(2))
