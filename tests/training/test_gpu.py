import numpy as np
import pytest
import torch

from nn_core import Model, ops
from support import graphs
from support.networks_to_train import all_weights, small_classifier, small_sample
from training.loop import fit
from training.settings import TrainingSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def attentive_classifier():
    rng = np.random.default_rng(0)
    x = graphs.dense(rng, graphs.source("tracks", 2, sequence=True), 16, ops.RELU)
    normed = ops.LayerNorm(x, np.ones(16), np.zeros(16))
    x = ops.Arithmetic("add", x, ops.Attention(graphs.dense(rng, normed, 48, ops.LINEAR), 2))
    merged = ops.Concat((ops.Pool(x, "max"), ops.Pool(x, "mean"), graphs.source("jet", 2)))
    return graphs.dense(rng, graphs.dense(rng, merged, 16, ops.RELU), 1, ops.SIGMOID)


@pytest.mark.parametrize("architecture", [small_classifier, attentive_classifier])
def test_a_gpu_trains_as_the_cpu_does_and_repeats_itself(architecture, tmp_path):
    train, validation = small_sample(1500, 0), small_sample(400, 1)

    def trained(device, checkpoint=None):
        settings = TrainingSettings(epochs=3, batch_size=64, learning_rate=0.02, device=device)
        return fit(architecture(), train, validation, "binary", settings, checkpoint)

    gpu, cpu = trained("cuda", tmp_path / "checkpoint"), trained("cpu")
    assert gpu.history[-1].validation_loss == pytest.approx(cpu.history[-1].validation_loss, rel=0.05)
    scores = Model({"y": gpu.graph})(validation.inputs)["y"][:, 0]
    assert np.mean((scores > 0.5) == validation.targets) > 0.8
    for again in (trained("cuda"), trained("cuda", tmp_path / "checkpoint")):
        np.testing.assert_array_equal(all_weights(again.graph), all_weights(gpu.graph))
