"""The covariance of the pulls of a histogram's cells in good data, as `datacert.scan.filters` takes it.

Training sees too few runs to know every direction in which good data drifts. But it can measure, on held-out
runs, how much the known directions leave and how smooth that is. A dead or hot bin is not smooth.
"""

import numpy as np

from datacert.conditions import Doubles
from datacert.runs import Integers
from training.cert.components import Components

MOST_KNOWN = 16
"""Principal components."""
FREE_WAVES = 16
ORDINARY = 0.95
"""Of the rows. Golden data holds oddities, and none counts for more than these do."""
WORTH_A_DIRECTION = 0.5
"""In units of the variance of counting. Less goes to the diagonal."""


def fit_covariance(
    pulls: Doubles, fold: Integers, usual: Doubles, shape: tuple[int, int], noise: float, least: float = 0
) -> tuple[Doubles, Doubles]:
    """Each cell's own variance beyond `noise`, and the matrix of what the cells share.

    `pulls` has shape (n, cells). The cells have the `usual` shares, and lie on a grid of this shape. With
    `least`, the longest waves get that variance and the known one too, whatever held-out runs show.
    """
    count, cells = pulls.shape
    if count < 2:
        return np.zeros(cells), pulls.T @ pulls
    pulls, left = _capped(pulls), np.empty_like(pulls)
    fold = fold if np.ptp(fold) else np.arange(count) * 2 // count
    for held in (fold == index for index in np.unique(fold)):
        axes = _known(pulls[~held], noise)[0]
        left[held] = pulls[held] - pulls[held] @ axes @ axes.T
    axes, variance = _known(pulls, noise)
    left, waves = _capped(left), _waves(usual, shape)

    power = smoothed(np.mean((left @ waves) ** 2, axis=0), 1)
    # Long waves drift at least as much as short ones, and the shortest show what each cell does alone.
    plateau = max(np.median(power[len(power) // 2 :]), noise) * (1 + 3 * np.sqrt(2 / (3 * count)))
    smooth = np.maximum.accumulate(np.maximum(power[: cells // 3] - plateau, 0)[::-1])[::-1]
    free = min(waves.shape[1] // 4, FREE_WAVES, len(smooth)) if least else 0
    smooth[:free] += (least + variance.sum()) / np.arange(1, free + 1) ** 2
    waves = waves[:, : len(smooth)]
    shared = (axes * variance) @ axes.T + (waves * smooth) @ waves.T

    fitted = waves * (smooth / (smooth + plateau))
    own = np.mean((left - left @ fitted @ waves.T) ** 2, axis=0) / (1 - np.sum(fitted * waves, axis=1))
    own = np.maximum(own - noise, 0)
    return with_neighbours(own), shared


def smoothed(values: Doubles, reach: int) -> Doubles:
    """The mean of each value and so many on either side."""
    return np.convolve(np.pad(values, reach, "edge"), np.ones(2 * reach + 1), "valid") / (2 * reach + 1)


def with_neighbours(variance: Doubles) -> Doubles:
    """A few runs show only some of the ways to drift, so each bin also takes after its neighbours."""
    return np.maximum(variance, smoothed(variance, 2))


def compact(own: Doubles, shared: Doubles, noise: float, most: int) -> Doubles:
    """A row with the diagonal, and then up to so many directions."""
    variance, vectors = np.linalg.eigh(shared)
    scaled = (vectors * np.sqrt(np.maximum(variance, 0))).T[::-1]
    kept = min(int(np.sum(variance > WORTH_A_DIRECTION * noise)), most)
    return np.vstack([own + (scaled[kept:] ** 2).sum(axis=0), scaled[:kept]])


def _capped(rows: Doubles) -> Doubles:
    squares = (rows**2).sum(axis=1, keepdims=True) + 1e-30
    return np.asarray(rows * np.sqrt(np.minimum(np.quantile(squares, ORDINARY) / squares, 1)))


def _known(pulls: Doubles, noise: float) -> tuple[Doubles, Doubles]:
    """The directions whose variance counting alone does not reach (Marchenko and Pastur), and its excess."""
    found = Components.of(pulls, about_zero=True)
    edge = noise * (1 + np.sqrt(pulls.shape[1] / len(pulls))) ** 2
    kept = min(int(np.sum(found.variance > 1.1 * edge)), MOST_KNOWN, max(pulls.shape[1] // 4, 1))
    return found.directions[:, :kept], found.variance[:kept] - noise * (1 + pulls.shape[1] / len(pulls))


def _waves(usual: Doubles, shape: tuple[int, int]) -> Doubles:
    """Orthonormal columns: the usual shape times ever shorter waves, which are shortest where it is full."""
    axes = [np.sqrt(usual.reshape(shape).sum(axis=axis)) + 1e-9 for axis in (1, 0)]
    y, x = (np.cos(np.pi * np.outer(np.arange(len(w)), (np.cumsum(w) - w / 2) / w.sum())) for w in axes)
    up, across = divmod(
        np.argsort(np.add.outer(np.arange(len(y)), np.arange(len(x))).ravel(), kind="stable"), len(x)
    )
    waves = (y[up, :, None] * x[across, None, :]).reshape(len(usual), -1) * np.sqrt(usual)
    return np.asarray(
        np.linalg.qr(waves.T)[0][:, : max(int(np.sum(usual > 1e-3 * usual.max())), len(usual) // 3, 1)]
    )
