"""An object's score does not depend on its neighbours, on the thread or on the CPU."""

import os
import pickle
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nn_core import Model, Ragged, ops, reference
from nn_core.runtime import across
from support import graphs


def case(seed, objects, draw=graphs.model):
    rng = np.random.default_rng(seed)
    model = draw(rng)
    return model, graphs.inputs(rng, model, objects, 20)


def part(data, rows):
    return {name: values[rows] for name, values in data.items()}


@pytest.mark.parametrize("seed", range(10))
def test_batch_size_and_order_change_no_bit(seed):
    model, data = case(seed, 2500)
    whole = model(data)
    order = np.random.default_rng(0).permutation(2500)
    for size in (1, 2, 3, 5, 13, 47, 49, 300, 2500):
        graphs.assert_same_bits(model(part(data, order[:size])), part(whole, order[:size]))


@pytest.mark.parametrize("seed", range(10))
def test_one_gives_the_bits_of_the_batch(seed):
    full, data = case(seed, 20)
    for model in (full, Model({"routed": full.outputs["routed"]})):
        whole = model(data)
        for index in range(20):
            alone = [
                {
                    name: v[index : index + 1].values if isinstance(v, Ragged) else v[index]
                    for name, v in each.items()
                }
                for each in (data, whole)
            ]
            graphs.assert_same_bits(model.one(alone[0]), alone[1])


@pytest.mark.parametrize("seed", range(30))
def test_a_small_network_gives_the_same_bits_across_the_lanes_as_in_rows(seed, monkeypatch):
    monkeypatch.setattr(across, "_WRITING", 0)  # So that nearly all of these networks take that way.
    model, data = case(seed, 2500, graphs.small_model)
    assert "write_across" in {each.name for each in model._engine.plan.instructions}
    graphs.assert_close(model(part(data, slice(99))), reference(model, part(data, slice(99))), 1e-4)
    data["s"][::7, 0] = np.resize([np.nan, np.inf, -0.0, 1e30], len(data["s"][::7]))
    data["c"][1000:2000] = 0  # Neighbours are read and written in another way.
    monkeypatch.setattr(across, "spare_lanes", lambda results: None)
    in_rows = Model(model.outputs, inputs=tuple(model.inputs.values()))(data)
    for rows in (slice(None), slice(40), slice(63), slice(65), slice(1000, 1256), slice(None, None, -3)):
        model._engine.workspaces.usual.memory[:] = np.nan
        graphs.assert_same_bits(model(part(data, rows)), part(in_rows, rows))


@pytest.mark.parametrize("seed", range(40))
def test_a_value_that_is_still_needed_is_not_overwritten(seed, monkeypatch):
    model, data = case(seed, 100, graphs.tangled_model)
    in_rows = model(part(data, slice(20)))
    graphs.assert_close(in_rows, reference(model, part(data, slice(20))), 1e-4)
    monkeypatch.setattr(across, "_WRITING", 0)
    graphs.assert_same_bits(part(Model(model.outputs)(data), slice(20)), in_rows)


def test_rows_that_are_long_enough_to_be_prefetched_give_the_same_bits():
    rng = np.random.default_rng(0)
    model = Model({"y": graphs.dense(rng, graphs.dense(rng, graphs.source("x", 8300), 20, ops.RELU), 8300)})
    data = graphs.inputs(rng, model, 50)
    whole = model(data)
    graphs.assert_close(whole, reference(model, data), 1e-4)
    graphs.assert_same_bits(model(part(data, slice(3))), part(whole, slice(3)))


def test_threads_may_score_single_objects_and_plain_arrays_of_one_model():
    model, data = case(0, 2000, graphs.small_model)
    whole = model(data)

    def score(start):
        rows = slice(start, start + 100)
        graphs.assert_same_bits(model(part(data, rows)), part(whole, rows))
        for index in range(start, start + 100):
            graphs.assert_same_bits(model.one(part(data, index)), part(whole, index))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(score, range(0, 2000, 100)))


def test_threads_may_share_a_model():
    model, data = case(0, 4000)
    whole = model(data)
    shares = [slice(start, start + 250) for start in range(0, 4000, 250)] * 3
    with ThreadPoolExecutor(4) as pool:
        for rows, results in zip(shares, pool.map(lambda rows: model(part(data, rows)), shares), strict=True):
            graphs.assert_same_bits(results, part(whole, rows))


ELSEWHERE = """
import pickle, sys
import numpy as np
from nn_core import Model, ops
cases = pickle.load(sys.stdin.buffer)
results = [model(data) for model, data in cases]
x = ops.Input("x", (ops.Variable("a"),))
broken = Model({"y": ops.Dense(x, np.ones((1, 1)), np.ones(1))})
caught = None
if "check" in sys.argv:
    import nn_core.runtime.plan
    nn_core.runtime.plan._sizer = lambda *limits: lambda slot: 4
    try:
        broken.one(np.ones(1))
    except IndexError as error:
        caught = str(error)
pickle.dump((results, caught), sys.stdout.buffer)
"""


def assert_same_elsewhere(environment, *arguments):
    cases = [case(seed, objects) for seed in range(25) for objects in (1, 110)]
    cases += [case(seed, objects, graphs.filtered_model) for seed in range(4) for objects in (1, 250)]
    cases += [case(seed, objects, graphs.small_model) for seed in range(8) for objects in (64, 250)]
    command = [sys.executable, "-c", ELSEWHERE, *arguments]
    done = subprocess.run(
        command, input=pickle.dumps(cases), capture_output=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr.decode()
    results, caught = pickle.loads(done.stdout)
    for (model, data), theirs in zip(cases, results, strict=True):
        graphs.assert_same_bits(theirs, model(data))
    return caught


def test_a_cpu_without_wide_vectors_or_fma_gives_the_same_bits():
    assert_same_elsewhere({"NUMBA_CPU_NAME": "generic"})


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs AVX2 code")
def test_avx2_gives_the_same_bits():
    assert_same_elsewhere({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"})


def test_kernels_stay_inside_their_arrays_and_the_bounds_check_would_notice():
    assert assert_same_elsewhere({"NUMBA_BOUNDSCHECK": "1"}, "check") == "a kernel left its array"
