"""Ways in which a good histogram may drift beyond what its autoencoder has learnt.

Real runs drift smoothly, by many times their counting errors, and in directions that a few training runs
do not show. A dead or hot bin is not smooth. So the local test is made after a fit of such drifts.
"""

from dataclasses import dataclass

import numpy as np

from datacert.autoencoder import Drifts
from datacert.conditions import Doubles
from datacert.kernels import Floats
from training.cert.autoencoder import Whitened

CHOICES = ((4, 0), (6, 0), (8, 0), (12, 0), (2, 6), (2, 12), (2, 20), (6, 8))
"""The numbers of principal components and of smooth waves. Held-out runs choose among them."""


@dataclass(frozen=True, eq=False)
class DriftBasis:
    """Columns in units of the counting `error`: the principal components, and waves from long to short."""

    components: Doubles
    waves: Doubles
    error: Doubles

    @classmethod
    def of(cls, counts: Floats, shape: tuple[int, int]) -> "DriftBasis":
        """From good histograms, shape (n, bins), whose bins lie on a grid of this shape."""
        whitened = Whitened.of(counts)
        usual = whitened.mean.reshape(shape)
        # The waves are shorter where there are more counts to show a drift.
        (up, y), (across, x) = (_cosines(np.sqrt(usual.sum(axis=axis))) for axis in (1, 0))
        order = np.argsort(np.add.outer(up, across).ravel(), kind="stable")[: max(w for _, w in CHOICES)]
        waves = np.column_stack(
            [np.outer(y[i], x[j]).ravel() for i, j in zip(*divmod(order, len(x)), strict=True)]
        )
        return cls(
            whitened.components.directions, waves * (whitened.mean / whitened.error)[:, None], whitened.error
        )

    def fit(self, components: int, waves: int) -> tuple[Drifts, Doubles]:
        """The fit, and the share of a fault in each bin that it leaves to be seen."""
        axes = np.linalg.qr(np.hstack([self.components[:, :components], self.waves[:, :waves]]))[0]
        return (axes / self.error[:, None], axes.T * self.error), 1 - (axes**2).sum(axis=1)


def _cosines(weight: Doubles) -> tuple[Doubles, Doubles]:
    """The wave numbers, and the waves along an axis that is stretched by `weight`."""
    numbers = np.arange(min(len(weight), max(waves for _, waves in CHOICES)), dtype=np.float64)
    return numbers, np.cos(np.pi * np.outer(numbers, (np.cumsum(weight) - weight / 2) / weight.sum()))
