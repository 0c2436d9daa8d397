"""Training one histogram's autoencoder.

It starts as an exact PCA, since ``relu(z) - relu(-z) = z``, and learns curvature from there. Started at
random, or bent to a handful of runs, it fits those runs and misses the next one that has drifted further.
"""

from dataclasses import dataclass

import numpy as np
import xxhash

from datacert.autoencoder import Layer, hidden_width, network, numbered_input
from datacert.conditions import Doubles
from datacert.kernels import Floats
from nn_core import ops
from training.cert.components import Components
from training.cert.settings import AutoencoderSettings
from training.examples import Examples
from training.trainer import Trainer

ORDINARY = 0.95
"""The share of the sample to learn from. Golden data holds oddities, which would be learnt first."""


@dataclass(frozen=True, eq=False)
class Whitened:
    """Unit-area histograms less their mean, in counting errors, so that a sparse tail has its weight."""

    mean: Doubles
    error: Doubles
    pulls: Floats
    components: Components

    @classmethod
    def of(cls, counts: Floats) -> "Whitened":
        entries = counts.sum(axis=1, keepdims=True)
        shares = counts / entries
        mean = shares.mean(axis=0, dtype=np.float64)
        error = np.sqrt(mean + 1 / np.median(entries))
        pulls = ((shares - mean) / error).astype(np.float32)
        return cls(mean, error, pulls, Components.of(_ordinary(pulls, pulls, 0.99)))


def train_autoencoder(
    counts: Floats, runs: int, settings: AutoencoderSettings, seed: int, trainer: Trainer | None = None
) -> list[Layer]:
    """The layers for `datacert.autoencoder`, from good histograms, shape (n, bins), of so many runs."""
    whitened = Whitened.of(counts)
    mean, error, pulls, found = whitened.mean, whitened.error, whitened.pulls, whitened.components
    # The largest variance that counting noise alone gives to a component (Marchenko and Pastur).
    noise = np.mean(1 / counts.sum(axis=1)) * (1 + np.sqrt(counts.shape[1] / len(counts))) ** 2
    hidden = hidden_width(counts.shape[1])
    code = min(
        found.needed(settings.explained, noise if (counts[::10] % 1 == 0).mean() > 0.9 else 0), hidden // 4
    )
    layers = _as_pca(found, code, hidden, np.random.default_rng(seed))

    # In these units the code is of order one. They are folded into the outer layers afterwards.
    scale = np.sqrt(max(found.variance[:code].sum(), 1e-12))
    if runs >= settings.min_runs:
        centred = ((pulls - found.mean) / scale).astype(np.float32)
        axes = found.directions[:, :code].astype(np.float32)
        ordinary = _ordinary(centred, centred - centred @ axes @ axes.T, ORDINARY)
        layers = _refined(layers, ordinary, settings, seed, trainer or Trainer(settings.loop))
    centre, unit = mean + found.mean * error, scale * error
    (first, first_bias), (last, last_bias) = layers[0], layers[-1]
    first = first / unit[:, None]
    return [(first, first_bias - centre @ first), *layers[1:-1], (last * unit, last_bias * unit + centre)]


def _ordinary(rows: Floats, residuals: Floats, share: float) -> Floats:
    distance = (residuals**2).sum(axis=1)
    return np.asarray(rows[distance <= np.quantile(distance, share)])


def _as_pca(found: Components, code: int, hidden: int, rng: np.random.Generator) -> list[Layer]:
    """The spare neurons get random inputs and no outputs."""
    axes, unit = found.directions[:, :code], np.eye(code)
    bins, spare = len(axes), hidden - 2 * code
    kinks = np.concatenate([np.zeros(2 * code), rng.normal(0, 0.7, spare)])
    return [
        (np.hstack([axes, -axes, rng.normal(0, bins**-0.5, (bins, spare))]), np.zeros(hidden)),
        (np.vstack([unit, -unit, np.zeros((spare, code))]), np.zeros(code)),
        (np.hstack([unit, -unit, rng.normal(0, 1, (code, spare))]), kinks),
        (np.vstack([axes.T, -axes.T, np.zeros((spare, bins))]), np.zeros(bins)),
    ]


def _refined(
    layers: list[Layer], values: Floats, settings: AutoencoderSettings, seed: int, trainer: Trainer
) -> list[Layer]:
    # Adam moves every weight equally far, and the weights of a wide layer are small.
    rate = settings.loop.learning_rate * min(1, 10 / np.sqrt(values.shape[1]))
    loop = settings.loop.model_copy(update={"seed": seed, "learning_rate": float(rate)})
    graph = network(numbered_input("x", values.shape[1]), layers)
    # Held-out runs measure the result. The loop's own validation only watches for divergence.
    watched = Examples({"x": values[::8]}, values[::8])
    name = f"autoencoders/{xxhash.xxh3_64_hexdigest(values.tobytes())}"
    examples = Examples({"x": values}, values), watched
    trained = trainer.fit(name, graph, examples, "squared_error", loop, initialise=False).graph
    dense = [node for node in ops.ordered([trained]) if isinstance(node, ops.Dense)]
    return [(node.weights.astype(np.float64), node.bias.astype(np.float64)) for node in dense]
