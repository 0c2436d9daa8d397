import json

import numpy as np
import onnx
import onnxruntime
import pytest

import nn_core
from nn_core import InputError, Model, Ragged
from nn_core.formats.profiles import Athena, Cmssw, deployed, to_profile
from support import graphs

TRACKS = np.array([[0.5], [-1], [2]], np.float32)
JET = np.array([[25]], np.float32)


@pytest.fixture(scope="module")
def model(samples):
    return nn_core.load(samples / "graph.json")


def session(profile):
    proto = to_profile(profile)
    onnx.checker.check_model(proto)
    return onnxruntime.InferenceSession(proto.SerializeToString())


def signature(tensors):
    assert {tensor.type for tensor in tensors} == {"tensor(float)"}
    return {tensor.name: tensor.shape for tensor in tensors}


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_athena_takes_one_object_without_padding_and_gives_a_scalar_for_each_quantity(model, steps):
    run = session(Athena(model, "GN1"))
    assert signature(run.get_inputs()) == {"jet_features": [1, 1], "track_features": ["n_tracks", 1]}
    assert signature(run.get_outputs()) == {"GN1_light": [], "GN1_b": []}
    found = run.run(None, {"jet_features": JET, "track_features": TRACKS[:steps]})
    expected = nn_core.reference(model, {"jet": JET, "tracks": Ragged(TRACKS, [0, steps])})["flavour"]
    np.testing.assert_allclose(found, expected[0], atol=1e-6)


def test_athena_finds_its_configuration_in_the_metadata(model):
    config = json.loads(session(Athena(model, "GN1")).get_modelmeta().custom_metadata_map["gnn_config"])
    assert (config["onnx_model_version"], config["model_name"]) == ("v1", "GN1")
    assert config["output_names"] == ["GN1_light", "GN1_b"]
    assert config["inputs"] == [
        {"name": "jet_var", "variables": [{"name": "pt", "offset": 0, "scale": 1, "unit": ""}]}
    ]
    assert config["input_sequences"] == [
        {"name": "tracks", "variables": [{"name": "d0", "offset": 0, "scale": 1, "unit": ""}]}
    ]
    assert config["layers"] == config["nodes"] == []


def test_an_underscore_in_an_athena_name_is_refused(model):
    with pytest.raises(InputError, match="letters and digits only"):
        Athena(model, "my_model")


def test_cmssw_takes_features_first_with_a_float_mask_and_gives_one_flat_output(model):
    run = session(Cmssw(model))
    shapes = {
        "jet_features": ["n", 1, 1],
        "tracks_features": ["n", 1, "n_tracks"],
        "tracks_mask": ["n", 1, "n_tracks"],
    }
    assert signature(run.get_inputs()) == shapes
    assert signature(run.get_outputs()) == {"output": ["n", 2]}
    side = json.loads(Cmssw(model).preprocess_json())
    assert (side["input_names"], side["output_names"]) == (list(shapes), ["light", "b"])

    # The third jet's pT was NaN, and CMSSW has put its replacement there.
    jets = np.float32([[25], [25], [side["jet_features"]["var_infos"]["pt"]["replace_inf_value"]]])
    mask = np.float32([[[1, 1, 0]], [[0, 0, 0]], [[1, 0, 0]]])
    (found,) = run.run(
        None,
        {
            "jet_features": jets[:, :, None],
            "tracks_features": np.tile(TRACKS.T, (3, 1, 1)),
            "tracks_mask": mask,
        },
    )
    expected = nn_core.reference(
        model, {"jet": [[25], [25], [np.nan]], "tracks": Ragged(TRACKS, [0, 2, 2, 3])}
    )
    np.testing.assert_allclose(found, expected["flavour"], atol=1e-6)


@pytest.mark.parametrize("profile", [Athena, Cmssw])
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_run_and_read_back_in_each_profile(profile, seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = graphs.model(rng)
    if profile is Cmssw:
        with pytest.raises(InputError, match="'steps' has a row for each step"):
            Cmssw(model)
        model = Model({name: output for name, output in model.outputs.items() if name != "steps"})
    onnx.save(to_profile(profile(model)), tmp_path / "model.onnx")
    again, runtime = nn_core.load(tmp_path / "model.onnx"), deployed(tmp_path / "model.onnx")
    for inputs in (
        graphs.inputs(rng, model, 20),
        graphs.inputs(rng, model, 2, 0),
        graphs.inputs(rng, model, 0),
    ):
        graphs.assert_close(runtime(inputs), nn_core.reference(model, inputs))
        graphs.assert_same_bits(again(inputs), model(inputs))
