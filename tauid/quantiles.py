"""Quantiles of a score as smooth functions of pT and pile-up: the fit behind score flattening.

Quantiles taken bin by bin waste the sample: a 99% working point in 100 bins needs a million taus. Here all
the candidates fit one bilinear surface for each quantile, and a prior on its curvature lets it bend only
where they show that it should.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nn_core.metrics import weighted_quantile

Floats = NDArray[np.float64]

# Prior widths, in units of the score's spread, for a surface between neighbouring nodes.
_SLOPE, _CURVATURE, _TWIST = 1.0, 0.15, 0.07
_STEPS = 24


@dataclass(frozen=True)
class Surfaces:
    """Values on a grid, to be interpolated linearly inside it and held constant outside.

    Attributes
    ----------
    axes : tuple of arrays
        The rising nodes of each axis.
    values : array, shape (*nodes of each axis, levels)
    """

    axes: tuple[Floats, ...]
    values: Floats


def fit_quantiles(
    score: Floats, position: Floats, weight: Floats, levels: Floats, nodes: tuple[int, ...]
) -> Surfaces:
    """Fit the cut below which each fraction of the weight lies, as a function of position.

    Parameters
    ----------
    score, weight : arrays, shape (n,)
        Weights may be negative.
    position : array, shape (n, axes)
    levels : array, shape (levels,)
        Rising fractions, strictly between 0 and 1.
    nodes : tuple of int
        The size of the grid along each axis.
    """
    weight = weight * weight.sum() / np.square(weight).sum()  # now adds up to the effective sample size
    axes = tuple(_axis(column, size) for column, size in zip(position.T, nodes, strict=True))
    basis = _basis(position, axes)
    weighted = basis.T * weight
    gram = (basis.T * np.abs(weight)) @ basis
    roughness = _roughness(axes)

    trend = np.linalg.solve(gram + roughness, (basis.T * np.abs(weight)) @ score)
    residual = score - basis @ trend
    spread = max(float(residual.std()), 1e-3)
    window = np.minimum(0.05, 0.8 * np.minimum(levels, 1 - levels))
    low, start, high = (weighted_quantile(residual, levels + k * window, weight) for k in (-1, 0, 1))
    density = 2 * window / np.maximum(high - low, window * spread)

    # Newton steps on the pinball loss, for all levels at once. It is piecewise linear, so its curvature is
    # taken from the density, and the steps shrink to settle between its kinks.
    prior = (levels * (1 - levels) / density)[:, None, None] * roughness / spread**2
    inverse = np.linalg.inv(density[:, None, None] * gram + prior)
    cuts = np.tile(start, (len(gram), 1))
    for step in range(_STEPS):
        excess = weighted @ (residual[:, None] < basis @ cuts) - np.outer(weighted.sum(axis=1), levels)
        gradient = excess + np.einsum("kij,jk->ik", prior, cuts)
        cuts -= np.einsum("kij,jk->ik", inverse, gradient) * 3 / (3 + step)

    # Neighbouring quantiles can cross where there are few candidates; sorting them only brings each nearer
    # to the truth. The shift then makes every level exact for the sample as a whole.
    cuts = np.sort(cuts, axis=1) + trend[:, None]
    for k, level in enumerate(levels):
        cuts[:, k] += weighted_quantile(score - basis @ cuts[:, k], level, weight)
    return Surfaces(axes, cuts.reshape(*map(len, axes), len(levels)))


def _axis(values: Floats, size: int) -> Floats:
    """Nodes halfway between even spacing and equal counts: fine in the bulk, yet present in the tail."""
    equal_counts = np.quantile(values, np.linspace(0.001, 0.999, size))
    first, last = equal_counts[0], equal_counts[-1]
    if last - first < 1e-3 * max(abs(first), 1):  # such as a sample without pile-up
        return np.array([first, first + max(abs(first), 1)])
    return np.asarray((equal_counts + np.linspace(first, last, size)) / 2)


def _basis(position: Floats, axes: tuple[Floats, ...]) -> Floats:
    """The share of each grid node in each candidate's interpolated value, shape (n, nodes)."""
    basis = np.ones((len(position), 1))
    for column, axis in zip(position.T, axes, strict=True):
        hats = np.stack([np.interp(column, axis, unit) for unit in np.eye(len(axis))], axis=1)
        basis = (basis[:, :, None] * hats[:, None, :]).reshape(len(position), -1)
    return basis


def _roughness(axes: tuple[Floats, ...]) -> Floats:
    """The prior's precision matrix. It leaves a constant surface free."""
    shape = tuple(map(len, axes))
    size = int(np.prod(shape))
    unit = np.eye(size).reshape(*shape, size)
    terms = []
    for along, axis in enumerate(axes):
        gaps = np.diff(axis) / np.diff(axis).mean()
        slope = np.diff(unit, axis=along) / gaps.reshape(-1, *[1] * (len(axes) - along))
        terms += [slope / _SLOPE, np.diff(slope, axis=along) / _CURVATURE]
        terms += [np.diff(slope, axis=other) / _TWIST for other in range(along)]
    rows = np.concatenate([term.reshape(-1, size) for term in terms])
    return np.asarray(rows.T @ rows)
