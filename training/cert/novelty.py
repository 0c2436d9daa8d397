"""How far a histogram's rate, mean and RMS lie from every combination that good data has shown.

An autoencoder rebuilds any shape along its learnt directions, however far out, and is blind to the rate.
"""

import numpy as np

from datacert.autoencoder import numbered_input
from datacert.conditions import Doubles
from datacert.features import PILEUP, feature_slices
from datacert.kernels import Floats
from datacert.runs import Integers
from datacert.scores import SQRT
from datacert.spec import Period
from nn_core import ops
from training.cert.components import evaluate, linear, squared, total

PROTOTYPES = 64
ITERATIONS = 10


def fit_novelty(
    period: Period,
    column: int,
    moments: ops.Input,
    features: Floats,
    shifts: Floats,
    fold: Integers,
    error: float,
    seed: int,
) -> tuple[ops.Node, Floats]:
    """One histogram's novelty, and its values on held-out runs.

    `error` is that of the usual log rate. Each row is as good with its log rate moved by its `shifts`.
    """
    own = feature_slices(period)[column]
    # Skew is too noisy in one lumisection.
    columns = [at for at in range(own.start, own.stop) if at == own.start or (at - own.start) % 3]
    widths = np.exp(np.median(features[:, columns[2::2]], axis=0))
    errors = error * np.array([1, *(factor for rms in widths for factor in (rms, 0.5**0.5))])
    columns += range(moments.width - len(PILEUP) * period.luminosity, moments.width)
    state, held_out = features[:, columns].astype(np.float64), np.empty(len(features), np.float32)
    # All folds measure in the same units. One or two runs alone would have far too small a spread.
    units = _units(state, errors)
    moved = state[shifts != 0]
    moved[:, 0] += shifts[shifts != 0]
    good, origin = np.vstack([state, moved]), np.concatenate([fold, fold[shifts != 0]])
    for index in np.unique(fold):
        trained = novelty(numbered_input("state", len(columns)), good[origin != index], units, seed)
        held_out[fold == index] = evaluate(trained, state[fold == index])[:, 0]
    return novelty(ops.Select(moments, tuple(columns)), good, units, seed), held_out


def _units(values: Doubles, errors: Doubles) -> Doubles:
    """The weights that give each quantity in its spread, less its linear dependence on any pile-up terms.

    Those follow the quantities in `values`. No spread is believed that is below the statistical `errors`.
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
    return np.asarray(weights / np.maximum((high - low) / 2, errors))


def novelty(x: ops.Node, values: Doubles, units: Doubles, seed: int) -> ops.Node:
    """A soft distance to the nearest prototype of the good `values`."""
    middle, count = np.median(values, axis=0), units.shape[1]
    found, shares, widths = _prototypes((values - middle) @ units, np.random.default_rng(seed))
    z = linear(x, middle, units)
    # Each column is (|z - centre|^2 + width) / sqrt(share). Expanding the square would lose float32's digits.
    scale, centres = (shares**-0.25).astype(np.float32), found.astype(np.float32)
    distances: ops.Node = ops.Constant(widths.astype(np.float32) * scale**2)
    for axis, along in zip(np.eye(count, dtype=np.float32), centres.T, strict=True):
        offset = ops.Dense(z, np.outer(axis, scale), -along * scale)
        distances = ops.Arithmetic("add", squared(offset), distances)
    one = ops.Constant.of(1)
    density = total(ops.Arithmetic("divide", ops.Constant(np.ones(len(centres))), squared(distances)))
    return ops.Activate(ops.Activate(ops.Arithmetic("divide", one, density), SQRT), SQRT)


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
