"""The bare tau network and forests, against onnxruntime and XGBoost."""

import time
from collections.abc import Iterator
from functools import cache, partial

import lightgbm
import numpy as np
import xgboost

from benchmarks.harness import Row, agree, latency, race
from benchmarks.plain_onnx import Plain
from nn_core import Model, OnnxRuntime, Ragged, ops
from nn_core.encoding import LANES
from nn_core.formats.lightgbm import from_text
from nn_core.jit import kernel
from nn_core.kernels.tile import TILE_ROWS, TILE_VECTORS
from nn_core.kernels.vector import first_lane, fma, splat
from nn_core.ops.node import Array
from nn_core.ragged import offsets_of
from tauid.networks import bare_network
from tauid.settings import Architecture
from training.boosting import Boosted
from training.initial import initialised

OBJECTS = 8192
SUMS = int(TILE_VECTORS * TILE_ROWS[TILE_VECTORS])  # The vectors that the registers hold.
BATCH_SIZES = (16, 32, 64, 128, 256, 512, 2048, OBJECTS)
Inputs = dict[str, Array | Ragged]


@kernel
def _spin(rounds: int, x: float) -> float:
    a, b, c, d, e, f = splat(x), splat(x + 1), splat(x + 2), splat(x + 3), splat(x + 4), splat(x + 5)
    g, h, i, j, k, m = splat(x + 6), splat(x + 7), splat(x + 8), splat(x + 9), splat(x + 10), splat(x + 11)
    for _ in range(rounds):
        a, b, c, d, e, f = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d), fma(x, x, e), fma(x, x, f)
        if SUMS >= 12:
            g, h, i, j, k, m = (
                fma(x, x, g),
                fma(x, x, h),
                fma(x, x, i),
                fma(x, x, j),
                fma(x, x, k),
                fma(x, x, m),
            )
    return first_lane(a + b + c + d + e + f + g + h + i + j + k + m)


@cache
def peak() -> float:
    """Multiply-adds a second, of independent fused multiply-adds on registers."""
    rounds, times = 2_000_000, []
    for _ in range(20):
        start = time.perf_counter()
        _spin(rounds, 0.37)
        times.append(time.perf_counter() - start)
    return rounds * min(SUMS, 12) * LANES / min(times)


def multiply_adds(model: Model, data: Inputs) -> int:
    """Those that the batch needs. The product with the zero state of a first step is not counted."""
    total = 0
    for node in model.nodes:
        if isinstance(node, ops.Dense | ops.Recurrent):
            steps = data[node.steps.name].counts if node.steps else np.ones(OBJECTS, int)
            total += node.weights.size * steps.sum()
            if isinstance(node, ops.Recurrent):
                total += node.recurrent.size * np.maximum(steps - 1, 0).sum()
    return int(total)


def candidates(tracks: tuple[int, int], clusters: tuple[int, int]) -> Inputs:
    """Unsorted candidates whose numbers of tracks and of clusters are even between these bounds."""
    rng = np.random.default_rng(0)
    data: Inputs = {"scalar": rng.normal(size=(OBJECTS, 9)).astype(np.float32)}
    for name, width, (least, most) in (("tracks", 9, tracks), ("clusters", 7, clusters)):
        offsets = offsets_of(rng.integers(least, most + 1, OBJECTS))
        data[name] = Ragged(rng.normal(size=(offsets[-1], width)).astype(np.float32), offsets)
    return data


def singles(data: Inputs, count: int = 1000) -> list[dict[str, Array]]:
    parts = [{name: whole[i : i + 1] for name, whole in data.items()} for i in range(count)]
    return [{name: p.values if isinstance(p, Ragged) else p[0] for name, p in part.items()} for part in parts]


def one_at_a_time(work: str, model: Model, data: Inputs, target: float | None) -> Row:
    plain, objects = Plain.of(model, lengths=False), singles(data)
    feeds = plain.batches({name: whole[: len(objects)] for name, whole in data.items()}, 1)
    agree([model.one(each)["y"] for each in objects], plain.run(feeds))
    contenders = (model.one, objects), (partial(plain.session.run, None), feeds)
    turns = [[latency(call, arguments, rounds=2) for call, arguments in contenders] for _ in range(5)]
    (ours, our_tail), (theirs, their_tail) = np.median(turns, axis=0) * 1e6
    note = f"99th percentile {our_tail:.1f} against {their_tail:.1f} µs"
    return Row(f"{work}, one", ours, "µs", "onnxruntime", theirs, target, note)


def best_batches(model: Model, data: Inputs) -> tuple[partial[list[Array]], int]:
    """onnxruntime at its best batch size."""
    plain = Plain.of(model, lengths=True)
    runs = {size: partial(plain.run, plain.batches(data, size)) for size in BATCH_SIZES}
    size = BATCH_SIZES[int(np.argmin(race(*runs.values(), seconds=0, least=2)))]
    agree(model(data)["y"], np.concatenate(runs[size]()))
    return runs[size], size


def batched(work: str, model: Model, data: Inputs, target: float | None) -> Row:
    run, size = best_batches(model, data)
    ours, theirs = race(partial(model, data), run)
    share = multiply_adds(model, data) / ours / peak()
    note = (f"{share:.0%} of peak; " if share else "") + f"peer's batch {size}"
    return Row(
        f"{work}, batch", ours / OBJECTS * 1e6, "µs", "onnxruntime", theirs / OBJECTS * 1e6, target, note
    )


def network(**architecture: object) -> Model:
    return Model({"y": initialised(bare_network(Architecture.model_validate(architecture)), seed=0)})


def network_rows() -> Iterator[Row]:
    usual = candidates(tracks=(1, 9), clusters=(2, 6))
    untuned = {
        "shared": (14, 20), "track_lstm": (44, 20), "cluster_lstm": (20, 14),
        "scalar": (100, 44, 14), "head": (100, 20),
    }  # fmt: skip
    for cell, target in (("tanh", 2.5), ("atlas", 3.5)):
        model = network(cell=cell)
        yield one_at_a_time(f"tau network, {cell} cell", model, usual, 6)
        yield batched(f"tau network, {cell} cell", model, usual, target)
    model = network(cell="tanh", **untuned)
    yield one_at_a_time("tau network, widths 14, 20, 44, 100", model, usual, 5)
    yield batched("tau network, widths 14, 20, 44, 100", model, usual, 2)
    model = network(cell="tanh")
    yield batched("tau network, 0 or 1 steps", model, candidates((0, 1), (0, 1)), None)
    yield batched("tau network, up to 60 steps", model, candidates((0, 60), (0, 20)), None)


def forest_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 12)).astype(np.float32)
    label = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2:8]).sum(axis=1) + rng.normal(size=len(x)) > 0
    source = ops.Input("x", tuple(ops.Variable(f"x{i}") for i in range(12)))
    data: Inputs = {"x": rng.normal(size=(OBJECTS, 12)).astype(np.float32)}
    shapes = {
        "300 trees of depth 6": (300, {"max_depth": 6}),
        "500 trees of depth 3": (500, {"max_depth": 3}),
        "100 trees of depth 12": (100, {"max_depth": 12}),
        "200 lopsided trees of 40 leaves": (
            200,
            {"max_depth": 0, "max_leaves": 40, "grow_policy": "lossguide"},
        ),
    }
    for name, (trees, shape) in shapes.items():
        parameters = {"objective": "binary:logistic", "base_score": 0.5, "eta": 0.05, "nthread": 1} | shape
        booster = xgboost.train(parameters, xgboost.DMatrix(x, label), trees)
        model = Model({"y": Boosted(booster, 0, 0, 0).forest(source)})
        predict = partial(booster.inplace_predict, predict_type="margin", validate_features=False)
        agree(model(data)["y"], predict(data["x"]))
        single = one_at_a_time(f"BDT, {name}", model, data, 5)
        # XGBoost is far slower for one row; the check keeps that statement true.
        assert latency(predict, list(data["x"][:200, None]), rounds=1)[0] * 1e6 > single.theirs
        yield single
        ours, *others = race(partial(model, data), best_batches(model, data)[0], partial(predict, data["x"]))
        theirs, peer = min(zip(others, ("onnxruntime", "XGBoost"), strict=True))
        yield Row(f"BDT, {name}, batch", ours / OBJECTS * 1e6, "µs", peer, theirs / OBJECTS * 1e6, 6)


def lightgbm_row() -> Row:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000 + OBJECTS, 20)).astype(np.float32)
    label = np.digitize(x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2:8]).sum(axis=1), [-1, 1])
    x[rng.random(x.shape) < 0.1] = np.nan
    parameters = {"objective": "multiclass", "num_class": 3, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x[OBJECTS:], label[OBJECTS:]), 100)
    model, x = from_text(booster.model_to_string()), x[:OBJECTS]
    predict, runtime = partial(booster.predict, x, num_threads=1), partial(OnnxRuntime(model), x)
    agree(model(x)["score"], predict())
    ours, *others = np.array(race(partial(model, x), runtime, predict)) / OBJECTS * 1e6
    theirs, peer = min(zip(others, ("onnxruntime", "LightGBM"), strict=True))
    return Row("LightGBM, 300 trees, three classes, missing values, batch", ours, "µs", peer, theirs, 6)


def rows() -> Iterator[Row]:
    yield Row("fused multiply-add peak of one core", peak() / 1e9, "GMAC/s")
    yield from network_rows()
    yield from forest_rows()
    yield lightgbm_row()
