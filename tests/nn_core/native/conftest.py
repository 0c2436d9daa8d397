import numpy as np
import pytest

from nn_core import Model, Output, ops
from nn_core.native.build import build
from nn_core.native.targets import target_named
from support import graphs


@pytest.fixture(scope="session")
def model():
    """With both kinds of sequence, a route, and an output that has steps."""
    rng = np.random.default_rng(0)
    jet, category = graphs.source("jet", 3), graphs.source("c", 2)
    tracks = graphs.source("tracks", 5, sequence=True, limit=4, sort_by="tracks0")
    hits = graphs.source("hits", 2, sequence=True)
    states = graphs.recurrent(rng, tracks, "lstm", 20, (ops.TANH, ops.SIGMOID))
    joined = ops.Concat((graphs.transform(rng, jet), ops.Pool(states, "last"), ops.Pool(hits, "sum")))
    network = graphs.dense(rng, graphs.dense(rng, joined, 33, ops.RELU), 1, ops.SIGMOID)
    outputs = {
        "score": ops.Route(ops.Select(category, (0,)), (network, graphs.forest(rng, jet))),
        "p": Output(graphs.dense(rng, jet, 2, ops.SIGMOID), ("b", "light")),
        "origin": graphs.dense(rng, tracks, 3, ops.RELU),
    }
    return Model(outputs, inputs=(jet, category, tracks, hits))


@pytest.fixture(scope="session")
def folder(model, tmp_path_factory):
    """The model, compiled as `tagger`."""
    made = tmp_path_factory.mktemp("tagger")
    build(model, made, "tagger", target_named(None), max_length=50)
    return made
