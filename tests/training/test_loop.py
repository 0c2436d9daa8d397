import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

import nn_core
from nn_core import InputError, Model, Ragged, ops
from support import graphs
from support.networks_to_train import all_weights, small_classifier, small_sample
from training import batches, optimiser
from training.examples import Examples
from training.loop import fit
from training.network import Network
from training.settings import TrainingSettings

QUICK = TrainingSettings(epochs=4, batch_size=64, learning_rate=0.03, threads=1)
TRAIN, VALIDATION = small_sample(1500, 0), small_sample(400, 1)


def changed(**settings):
    return QUICK.model_copy(update=settings)


def single_layer(width, outputs, activation=ops.LINEAR):
    return graphs.dense(np.random.default_rng(0), graphs.source("x", width), outputs, activation)


def scores(graph, inputs):
    return Model({"y": graph})(inputs)["y"]


def test_it_learns_from_sorted_tracks_and_reports_the_loss_of_the_graph_it_returns():
    result = fit(small_classifier(), TRAIN, VALIDATION, "binary", QUICK)
    p = scores(result.graph, VALIDATION.inputs)[:, 0]
    assert np.mean((p > 0.5) == VALIDATION.targets) > 0.9
    cross_entropy = -np.log(np.where(VALIDATION.targets, p, 1 - p)).mean()
    assert result.history[result.best_epoch].validation_loss == pytest.approx(cross_entropy, rel=1e-4)


def test_weights_count_and_may_be_negative():
    """With nothing to go by, the best score is the weighted share of signal: (5 - 2) / (5 - 2 + 1)."""
    sample = Examples({"x": np.zeros((3, 1), np.float32)}, np.array([1, 1, 0]), 1e-9 * np.array([5, -2, 1]))
    result = fit(
        single_layer(1, 1, ops.SIGMOID), sample, sample, "binary", changed(epochs=100, learning_rate=0.1)
    )
    assert scores(result.graph, [[0]]).item() == pytest.approx(0.75, abs=0.01)


def test_multiclass_training_finds_the_shares_of_the_classes():
    sample = Examples({"x": np.zeros((10, 1), np.float32)}, np.repeat([0, 1, 2], [5, 3, 2]))
    result = fit(ops.Softmax(single_layer(1, 3)), sample, sample, "multiclass", changed(epochs=100))
    np.testing.assert_allclose(scores(result.graph, [[0]]), [[0.5, 0.3, 0.2]], atol=0.01)


def test_squared_error_reaches_the_least_squares_solution():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(640, 3)).astype(np.float32)
    y = x @ [[1, 0], [-1, 0.5], [0, 2]] + rng.normal(size=(640, 2))
    sample = Examples({"x": x}, y)
    result = fit(single_layer(3, 2), sample, sample, "squared_error", changed(epochs=30, weight_decay=0))
    best, *_ = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)
    np.testing.assert_allclose(np.vstack([result.graph.weights, result.graph.bias]), best, atol=0.02)


def test_a_loss_of_ones_own_is_minimised():
    sample = Examples({"x": np.zeros((5, 1), np.float32)}, np.array([0, 0.2, 0.5, 7, 9]))
    result = fit(
        single_layer(1, 1), sample, sample, lambda out, y: (out[:, 0] - y).abs(), changed(epochs=100)
    )
    assert result.graph.bias.item() == pytest.approx(np.median(sample.targets), abs=0.02)


def test_a_squashed_output_is_not_taken_for_logits():
    with pytest.raises(nn_core.Error, match="must end in a sigmoid"):
        fit(single_layer(1, 1, ops.TANH), TRAIN, VALIDATION, "binary")


def test_the_optimiser_takes_the_steps_of_torchs_adamw():
    ours, theirs = Network(single_layer(5, 3)), Network(single_layer(5, 3))
    stepper = optimiser.Optimiser(ours, changed(weight_decay=0.3))
    groups = [{"params": [theirs.matrices]}, {"params": [theirs.vectors], "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, betas=optimiser.BETAS, weight_decay=0.3)

    def loss(network):
        return (network.matrices - 1).square().sum() + network.vectors.sin().sum()

    for done in np.linspace(0.01, 0.99, 30):
        stepper.step(loss(ours), done)
        for group in adam.param_groups:
            group["lr"] = QUICK.learning_rate * optimiser.schedule(done)
        adam.zero_grad()
        loss(theirs).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), optimiser.MAX_GRADIENT_NORM)
        adam.step()
    np.testing.assert_allclose(all_weights(ours.graph()), all_weights(theirs.graph()), atol=1e-6)


def test_it_stops_when_validation_worsens_and_keeps_the_best_epoch():
    opposite = replace(VALIDATION, targets=~VALIDATION.targets)
    result = fit(small_classifier(), TRAIN, opposite, "binary", changed(epochs=20, patience=2))
    assert (result.best_epoch, len(result.history)) == (0, 3)
    p = scores(result.graph, opposite.inputs)[:, 0]
    cross_entropy = -np.log(np.where(opposite.targets, p, 1 - p)).mean()
    assert cross_entropy == pytest.approx(result.history[0].validation_loss, rel=1e-3)


def test_the_seed_alone_decides_the_result_and_torchs_state_is_left_alone():
    def trained(**settings):
        return all_weights(
            fit(small_classifier(), TRAIN, VALIDATION, "binary", changed(epochs=1, **settings)).graph
        )

    first = trained(dropout=0.2)
    state, threads = torch.manual_seed(99).get_state(), torch.get_num_threads()
    np.testing.assert_array_equal(trained(dropout=0.2), first)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert not np.allclose(trained(dropout=0.2, seed=1), first)
    assert not np.allclose(trained(), first)


def test_a_warm_start_begins_at_the_weights_given():
    graph = small_classifier()
    result = fit(graph, TRAIN, VALIDATION, "binary", changed(epochs=1, learning_rate=1e-9), initialise=False)
    np.testing.assert_allclose(all_weights(result.graph), all_weights(graph), atol=1e-6)


def test_a_broken_example_costs_only_itself():
    jet, targets, weights = TRAIN.inputs["jet"].copy(), TRAIN.targets.astype(float), np.ones(len(TRAIN))
    jet[3, 0], targets[4], weights[5] = np.inf, np.nan, np.nan
    broken = Examples({**TRAIN.inputs, "jet": jet}, targets, weights)
    without = replace(TRAIN, rows=np.delete(np.arange(len(TRAIN)), [3, 4, 5]))
    found, expected = (
        fit(small_classifier(), s, VALIDATION, "binary", changed(epochs=1)) for s in (broken, without)
    )
    assert (found.skipped, expected.skipped) == (3, 0)
    np.testing.assert_array_equal(all_weights(found.graph), all_weights(expected.graph))


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        (replace(VALIDATION, rows=np.zeros(0, int)), "validation sample has 0 usable examples"),
        (replace(VALIDATION, weights=-np.ones(400)), "weights add up to -400"),
        (replace(VALIDATION, targets=np.full(400, 3e38)), "loss became NaN or infinite in epoch 1"),
    ],
)
def test_a_sample_that_cannot_be_trained_on_is_refused(validation, message):
    with pytest.raises(InputError, match=message):
        fit(small_classifier(), TRAIN, validation, "binary", QUICK)


def test_a_missing_device_is_refused():
    with pytest.raises(InputError, match="cannot train on cuda:99"):
        fit(small_classifier(), TRAIN, VALIDATION, "binary", changed(device="cuda:99"))


@pytest.mark.parametrize(
    "settings", [{"epoch": 3}, {"epochs": 0}, {"device": "gpu"}, {"learning_rate": np.inf}]
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        TrainingSettings(**settings)


def test_progress_is_told_of_each_finished_epoch():
    told = []
    result = fit(small_classifier(), TRAIN, VALIDATION, "binary", changed(epochs=2), progress=told.append)
    finished = [(p.epoch, p.validation_loss) for p in told if p.fraction == 1]
    assert finished == [(number, epoch.validation_loss) for number, epoch in enumerate(result.history, 1)]


def test_a_large_sample_is_read_from_disk_in_mixed_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "SHARD_BYTES", 1 << 20)
    count = 60_000
    values = np.lib.format.open_memmap(tmp_path / "tracks.npy", "w+", np.float32, (4 * count, 20))
    values[:, 0] = np.repeat(np.arange(count), 4)
    sample = Examples({"t": Ragged(values, 4 * np.arange(count + 1))}, np.arange(count))
    tracks = graphs.source("t", 20, sequence=True)
    feed = batches.Feed([tracks], sample, torch.device("cpu"))

    seen = np.zeros(count, int)
    tracemalloc.start()
    for batch in feed.batches(500, np.random.default_rng(0)):
        np.testing.assert_array_equal(batch.packings[tracks].mean(batch.values[0])[:, 0], batch.targets)
        assert np.ptp(batch.rows) > count / 2
        seen[batch.rows] += 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (seen == 1).all()
    assert peak < values.nbytes / 4
