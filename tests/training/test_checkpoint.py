import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nn_core import InputError, ops
from nn_core.ops.rewrite import rewritten
from support.networks_to_train import all_weights, small_classifier, small_sample
from training.checkpoint import Checkpoint
from training.loop import fit
from training.settings import TrainingSettings

SETTINGS = TrainingSettings(epochs=3, batch_size=64, dropout=0.1, threads=1)
TRAIN, VALIDATION = small_sample(200, 0), small_sample(50, 1)


def train(checkpoint, graph=None, sample=TRAIN, settings=SETTINGS, progress=None):
    return fit(graph or small_classifier(), sample, VALIDATION, "binary", settings, checkpoint, progress)


def interrupt(progress):
    if progress.fraction == 1:
        raise KeyboardInterrupt


@pytest.fixture
def interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "checkpoint", progress=interrupt)
    return tmp_path / "checkpoint"


def test_a_resumed_training_ends_bit_for_bit_as_an_unbroken_one(interrupted):
    resumed, unbroken = train(interrupted), train(None)
    assert resumed.resumed == 1 and resumed.history == unbroken.history
    np.testing.assert_array_equal(all_weights(resumed.graph), all_weights(unbroken.graph))


def other_cell():
    graph = small_classifier()
    (lstm,) = (node for node in ops.ordered([graph]) if isinstance(node, ops.Recurrent))
    return rewritten([graph], {lstm: {"activation": ops.RELU}})[graph]


@pytest.mark.parametrize(
    "change",
    [
        {"settings": SETTINGS.model_copy(update={"learning_rate": 0.01})},
        {"sample": replace(TRAIN, targets=TRAIN.targets ^ (np.arange(200) == 7))},
        {"sample": replace(TRAIN, weights=1.0 + (np.arange(200) == 7))},
        {"sample": replace(TRAIN, inputs={**TRAIN.inputs, "jet": TRAIN.inputs["jet"] * 1.001})},
        {"graph": other_cell()},
    ],
    ids=["settings", "label", "weight", "input", "graph"],
)
def test_a_checkpoint_of_another_training_is_not_resumed(interrupted, change):
    result = train(interrupted, **change)
    assert result.resumed == 0 and result.history == train(None, **change).history


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-100], lambda data: data[:900] + bytes(8) + data[908:], lambda _: pickle.dumps({})],
)
def test_a_file_that_is_no_whole_checkpoint_is_refused_and_kept(interrupted, damage):
    interrupted.write_bytes(damaged := damage(interrupted.read_bytes()))
    with pytest.raises(InputError, match="not a readable checkpoint"):
        train(interrupted)
    assert interrupted.read_bytes() == damaged


def test_a_checkpoint_of_format_1_is_read():
    saved = Checkpoint.read(Path(__file__).with_name("checkpoint_format_1.npz"), "fixture")
    assert (saved.optimiser.shape, saved.steps, saved.losses.tolist()) == ((4, 2), 7, [[0.5, 0.25]])


def test_kills_at_random_moments_and_a_full_disk_change_nothing(tmp_path):
    command = [sys.executable, "-m", "support.training_mishaps", tmp_path / "checkpoint"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
