"""How far a histogram's rate, mean and RMS lie from every combination that good data has shown.

An autoencoder rebuilds any shape along its learnt directions, however far out, and is blind to the rate.
"""

import numpy as np

from datacert.conditions import Doubles
from nn_core import ops
from training.cert.components import linear, squared, total

PROTOTYPES = 64
ITERATIONS = 10
SQRT = ops.Activation("sqrt")


def novelty(x: ops.Node, values: Doubles, errors: Doubles, seed: int) -> ops.Node:
    """``log(1 + d)``, where d is a soft distance to the nearest prototype of good data, in spreads.

    Far out, that is the negative log-likelihood of a mixture with heavy tails, up to a factor.

    Parameters
    ----------
    x : the quantities, followed by any pile-up terms. Their linear dependence on those is taken out.
    values : good rows of `x`
    errors : the statistical error of each quantity, below which no spread is believed
    """
    count = len(errors)
    centred = values - np.median(values, axis=0)
    terms = centred[:, count:] - centred[:, count:].mean(axis=0)
    # A slight ridge keeps the slopes finite where training saw a single pile-up.
    slopes = np.linalg.solve(
        terms.T @ terms + 1e-3 * len(terms) * np.eye(terms.shape[1]), terms.T @ centred[:, :count]
    )
    weights = np.vstack([np.eye(count), -slopes])
    low, high = np.quantile(centred @ weights, [0.16, 0.84], axis=0)
    weights /= np.maximum((high - low) / 2, errors)
    centres, shares, widths = _prototypes(centred @ weights, np.random.default_rng(seed))

    z = linear(x, np.median(values, axis=0), weights)
    # Each column is (|z - centre|^2 + width) / sqrt(share). Expanding the square would lose float32's digits.
    scale = shares**-0.25
    distances: ops.Node = ops.Constant(widths * scale**2)
    for axis, along in zip(np.eye(count), centres.T, strict=True):
        offset = ops.Dense(z, np.outer(axis, scale), -along * scale)
        distances = ops.Arithmetic("add", squared(offset), distances)
    one = ops.Constant.of(1)
    density = total(ops.Arithmetic("divide", ops.Constant(np.ones(len(centres))), squared(distances)))
    distance = ops.Activate(ops.Activate(ops.Arithmetic("divide", one, density), SQRT), SQRT)
    return ops.Activate(ops.Arithmetic("add", distance, one), ops.Activation("log"))


def _prototypes(z: Doubles, rng: np.random.Generator) -> tuple[Doubles, Doubles, Doubles]:
    """k-means: the centres, the share of the rows at each, and their mean squared distance from it."""
    from sklearn.cluster import KMeans

    clusters = int(np.clip(len(np.unique(z.round(3), axis=0)) // 10, 1, PROTOTYPES))
    found = KMeans(clusters, n_init=1, max_iter=ITERATIONS, random_state=int(rng.integers(2**31))).fit(z)
    used, nearest, members = np.unique(found.labels_, return_inverse=True, return_counts=True)
    # Rounding removes the last digits, which depend on how many threads summed them.
    centres = found.cluster_centers_[used].round(6)
    distance = ((z - centres[nearest]) ** 2).sum(axis=1)
    return (
        centres,
        members / len(z),
        np.bincount(nearest, distance) / members + 0.1 * np.median(distance) + 1e-3,
    )
