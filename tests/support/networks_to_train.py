"""Small graphs and samples for the tests of the training loop."""

import numpy as np

from nn_core import Ragged, ops
from nn_core.ragged import offsets_of
from training.examples import Examples


def source(name, width, **options):
    return ops.Input(name, tuple(ops.Variable(f"{name}{i}") for i in range(width)), **options)


def dense(x, width, activation=ops.LINEAR):
    return ops.Dense(x, np.zeros((x.width, width)), np.zeros(width), activation)


def recurrent(x, size, cell="lstm", activation=ops.TANH, gate=ops.SIGMOID):
    columns = size * {"lstm": 4, "gru": 3, "rnn": 1}[cell]
    arrays = np.zeros((x.width, columns)), np.zeros((size, columns)), np.zeros(columns)
    return ops.Recurrent(x, cell, *arrays, activation, gate)


def ragged(rng, lengths, width):
    offsets = offsets_of(lengths)
    return Ragged(rng.normal(size=(offsets[-1], width)).astype(np.float32), offsets)


def small_classifier():
    """Its front sorts and truncates, so the first step is the one with the largest ``tracks0``."""
    tracks = source("tracks", 2, sequence=True, limit=3, sort_by="tracks0")
    state = ops.Pool(recurrent(dense(tracks, 8, ops.RELU), 8), "last")
    return dense(dense(ops.Concat((state, source("jet", 2))), 8, ops.RELU), 1, ops.SIGMOID)


def small_sample(count, seed):
    """Signal where the leading track's second value plus the jet's first one is positive."""
    rng = np.random.default_rng(seed)
    tracks = ragged(rng, rng.integers(0, 6, count), 2)
    jet = rng.normal(size=(count, 2)).astype(np.float32)
    steps = np.split(tracks.values, tracks.offsets[1:-1])
    leading = np.array([s[s[:, 0].argmax(), 1] if len(s) else 0 for s in steps])
    return Examples({"tracks": tracks, "jet": jet}, leading + jet[:, 0] > 0)
