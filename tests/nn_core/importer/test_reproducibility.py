"""An imported model stays in its arrays, and its bits depend on neither the batch nor the CPU."""

import os
import pickle
import platform
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from nn_core.onnx.foreign import imported
from support import graphs
from support.sweep import IS_WIDE
from support.torch_models import FAMILIES, LENGTH

CASES = [(family, seed) for family in FAMILIES for seed in range(4 if IS_WIDE else 1)]
ELSEWHERE = """
import pickle, sys
from nn_core.onnx.foreign import imported
pickle.dump([imported(data)(feed) for data, feed in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""


@cache
def case(family, seed):
    network = FAMILIES[family](np.random.default_rng(seed))
    data = network.exported(opset_version=18)
    feed = network.feed(np.random.default_rng(1), 60, 19 if network.any_length else LENGTH)
    return data, feed, imported(data)


@pytest.mark.parametrize(("family", "seed"), [each for each in CASES if each[0] != "graph_network"])
def test_batch_size_and_order_change_no_bit(family, seed):
    _, feed, model = case(family, seed)
    whole, order = model(feed), np.random.default_rng(0).permutation(60)
    for rows in (order[:size] for size in (1, 2, 49, 60)):
        graphs.assert_same_bits(model({name: x[rows] for name, x in feed.items()}), {"y": whole["y"][rows]})


@pytest.mark.parametrize(("family", "seed"), CASES)
def test_what_the_workspace_held_before_changes_no_bit(family, seed):
    _, feed, model = case(family, seed)
    expected = model(feed)
    for leftovers in (np.nan, np.inf, -1e30):
        model._engine.workspaces.usual.memory[:] = leftovers
        graphs.assert_same_bits(model(feed), expected)


def test_a_model_that_was_loaded_before_changes_no_bit():
    data, feed, _ = case("transformer", 0)
    (alone,) = elsewhere({}, [(data, feed)])
    for family in ("particle_transformer", "edge_convolution"):
        imported(case(family, 0)[0])
    graphs.assert_same_bits(imported(data)(feed), alone)


def elsewhere(environment, files):
    command, given = [sys.executable, "-c", ELSEWHERE], pickle.dumps(files)
    done = subprocess.run(command, input=given, capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


@pytest.mark.parametrize(
    "environment",
    [
        pytest.param({"NUMBA_CPU_NAME": "generic"}, id="without wide vectors or FMA"),
        pytest.param({"NUMBA_BOUNDSCHECK": "1"}, id="with bounds checks"),
        *[pytest.param({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}, id="with AVX2")]
        * (IS_WIDE and platform.machine() == "x86_64"),
    ],
)
def test_other_code_gives_the_same_bits(environment):
    cases = [case(*each) for each in CASES]
    found = elsewhere(environment, [(data, feed) for data, feed, _ in cases])
    for (_, feed, model), theirs in zip(cases, found, strict=True):
        graphs.assert_same_bits(theirs, model(feed))
