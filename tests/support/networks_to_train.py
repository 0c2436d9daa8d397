"""A small classifier and its samples, for the tests of the training loop."""

import numpy as np

from nn_core import Ragged, ops
from nn_core.ragged import offsets_of
from support import graphs
from training.examples import Examples
from training.initial import parameters


def small_classifier():
    """Its front sorts and truncates, so the first step is the one with the largest ``tracks0``."""
    rng = np.random.default_rng(0)
    tracks = graphs.source("tracks", 2, sequence=True, limit=3, sort_by="tracks0")
    states = graphs.recurrent(rng, graphs.dense(rng, tracks, 8, ops.RELU), "lstm", 8, (ops.TANH, ops.SIGMOID))
    merged = ops.Concat((ops.Pool(states, "last"), graphs.source("jet", 2)))
    return graphs.dense(rng, graphs.dense(rng, merged, 8, ops.RELU), 1, ops.SIGMOID)


def small_sample(count, seed):
    """Signal where the leading track's second value plus the jet's first one is positive."""
    rng = np.random.default_rng(seed)
    offsets = offsets_of(rng.integers(0, 6, count))
    tracks = Ragged(rng.normal(size=(offsets[-1], 2)).astype(np.float32), offsets)
    jet = rng.normal(size=(count, 2)).astype(np.float32)
    steps = np.split(tracks.values, offsets[1:-1])
    leading = np.array([s[s[:, 0].argmax(), 1] if len(s) else 0 for s in steps])
    return Examples({"tracks": tracks, "jet": jet}, leading + jet[:, 0] > 0)


def all_weights(graph):
    return np.concatenate(
        [array.ravel() for node in ops.ordered([graph]) for array in parameters(node).values()]
    )
