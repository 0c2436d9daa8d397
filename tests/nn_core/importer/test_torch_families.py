"""Networks of each family, with sizes and spellings drawn from a seed, against torch itself."""

import numpy as np
import pytest

import nn_core
from nn_core.onnx.foreign import imported
from support import graphs
from support.sweep import IS_WIDE
from support.torch_models import FAMILIES, LENGTH

# torch's newer exporter takes seconds for each model, and itself fails on two families.
EXPORTABLE = sorted(FAMILIES.keys() - {"packed_recurrent", "particle_transformer"})
WITH_DYNAMO = EXPORTABLE if IS_WIDE else ["transformer"]


def assert_as_torch(model, network, objects, any_length):
    rng = np.random.default_rng(1)
    for length in (LENGTH, 7, 35) if any_length and network.any_length else (LENGTH, LENGTH):
        feed = network.feed(rng, objects, length)
        graphs.assert_close(model(feed), network(feed), 1e-4)


@pytest.mark.parametrize("seed", range(30 if IS_WIDE else 3))
@pytest.mark.parametrize("family", FAMILIES)
def test_the_tracing_exporter(family, seed):
    network = FAMILIES[family](np.random.default_rng(seed))
    free = [("objects", "length"), ("objects",), ("length",)][seed % 3]
    model = imported(network.exported(free=free, opset_version=(18, 20)[seed % 2]))
    assert_as_torch(model, network, 4 if "objects" in free else 1, "length" in free)


@pytest.mark.parametrize("seed", range(4 if IS_WIDE else 1))
@pytest.mark.parametrize("family", WITH_DYNAMO)
def test_the_dynamo_exporter_with_its_external_weights(tmp_path, family, seed):
    network = FAMILIES[family](np.random.default_rng(seed))
    # It writes the example's length into a recurrent layer, and into some poolings.
    free = ("objects",) if family in ("recurrent", "convolution_1d") else ("objects", "length")
    network.exported(True, free, tmp_path / "m.onnx", opset_version=(23, 18)[seed % 2], external_data=True)
    assert_as_torch(nn_core.load(tmp_path / "m.onnx"), network, 4, "length" in free)


@pytest.mark.parametrize(
    ("family", "operations"),
    [
        ("edge_convolution", {"Positions", "Nearest"}),
        ("transformer", {"Positions", "Attend"}),
        ("transformer_encoder", {"Positions", "Attend"}),
        ("particle_transformer", {"Positions", "Attend"}),
    ],
)
@pytest.mark.parametrize("seed", range(30 if IS_WIDE else 1))
def test_padding_is_skipped_and_searches_and_attention_are_fused(family, operations, seed):
    model = imported(FAMILIES[family](np.random.default_rng(seed)).exported())
    kinds = {type(node).__name__ for node in model.nodes}
    assert operations <= kinds and not kinds & {"TopK", "DotProducts"}
