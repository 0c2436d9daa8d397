"""A foreign model on named, ragged, raw variables, against onnxruntime behind a preprocessing in NumPy."""

import copy
import json
import pickle

import awkward as ak
import numpy as np
import onnxruntime
import pytest

import nn_core
from nn_core import InputError, LoadError, Ragged
from nn_core.formats.profiles import Cmssw, to_profile
from support.side_files import (
    CLASSES,
    FIXED,
    PARTICLE,
    RANGES,
    VERTEX,
    expected,
    jets,
    lists,
    preprocessed,
    salt,
    save,
    side_file,
    tagger,
)  # fmt: skip


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tagger(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="module")
def model(path):
    return nn_core.load(path)


@pytest.mark.parametrize(
    ("side", "settings"),
    [(RANGES, {}), (FIXED, {"name": "preprocess.json"}), (FIXED, {"n": 8, "s": 2})],
    ids=["a range of lengths", "one length", "one length, fixed in the file"],
)
def test_every_engine_preprocesses_as_cmssw_does(tmp_path, side, settings):
    file, data = tagger(tmp_path, side, **settings), jets()
    data["pfcand_pt_log"] = ak.where(data["pfcand_deta"] > 1, np.inf, data["pfcand_pt_log"])
    data["sv_dxy"] = ak.Array([[], [np.nan], [-1e33, 9, -9, 0, 0], [None, 1], [0, 0, -np.inf]])
    loaded, wanted = nn_core.load(file), expected(file, side, data)
    for results in (loaded(data), nn_core.reference(loaded.named(), data), nn_core.OnnxRuntime(file)(data)):
        close(results["output"], wanted)


def test_both_ways_in_give_the_same_bits_whatever_the_batch(model):
    data = jets()
    together = model(data)["output"]
    for jet, scores in enumerate(together):
        assert (model(preprocessed(RANGES, data, jet))["output"] == scores).all()
        assert (model({name: x[jet : jet + 1] for name, x in data.items()})["output"] == scores).all()
        assert model.one({name: x[jet].to_numpy() for name, x in data.items()})["label_c"] == scores[1]
    assert model({name: x[:0] for name, x in data.items()})["label_b"].shape == (0,)


def test_variables_come_in_any_container(model):
    data = jets()
    wanted = model(data)["output"]
    nested = {"pf": ak.zip({v: data[v] for v in PARTICLE}), "sv": ak.zip({v: data[v] for v in VERTEX})}
    plain = {name: x.to_list() for name, x in data.items()}
    for given in (ak.Array(data), nested, ak.zip(nested, depth_limit=1), plain):
        assert (model(given)["output"] == wanted).all()
    assert (pickle.loads(pickle.dumps(model))(data)["output"] == wanted).all()


def test_the_columns_have_the_side_files_names(model):
    results = model(jets())
    assert list(results) == ["output", *CLASSES]
    assert (np.column_stack([results[name] for name in CLASSES]) == results["output"]).all()


def test_a_mask_that_is_given_is_used(model, path):
    data = jets()
    masked = data | {"pfcand_mask": ak.local_index(data["pfcand_deta"]) != 3}
    close(model(masked)["output"], expected(path, RANGES, masked))
    assert np.abs(model(masked)["output"] - model(data)["output"]).max() > 1e-3


def test_a_missing_variable_or_tensor_is_named(model):
    data, feed = jets(), preprocessed(RANGES, jets(), 0)
    del data["pfcand_dphi"], feed["pf_points"]
    with pytest.raises(InputError, match="'pf' lacks 'pfcand_dphi'"):
        model(data)
    with pytest.raises(InputError, match=r"needs the inputs \['pf_points'"):
        model(feed)


def test_one_step_without_a_mask_is_the_jets_own_variable(tmp_path):
    side = side_file({"var_length": 8}, {"var_length": 1})
    file, data = tagger(tmp_path, side), jets() | lists(VERTEX, [1] * 5)
    flat = data | {name: ak.flatten(data[name]) for name in VERTEX}
    close(nn_core.load(file)(flat)["output"], expected(file, side, data))


def changed(*keys, to=None):
    side = inner = copy.deepcopy(RANGES)
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = to
    return json.dumps(side)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "Invalid JSON"),
        (changed("input_names", to=["x"]), "for a model with the inputs ['x']"),
        (changed("pf_points"), "pf_points: "),
        (changed("pf_features", "var_names", to=PARTICLE[:2]), "2 variables for up to 9 steps do not fit"),
        (changed("pf_features", "var_infos", to={}), "'pfcand_pt_log' has no entry"),
        (changed("sv_features", "var_infos", "sv_dxy", "median", to="a"), "sv_dxy.median"),
        (changed("sv_features", "var_infos", "sv_dxy", "lower_bound", to=7), "above its upper_bound"),
        (changed("sv_features", "min_length", to=4), "max_length no smaller"),
        (changed("sv_features", "max_length", to=10**9), "65535"),
    ],
    ids=lambda value: value[:20],
)
def test_a_side_file_that_does_not_fit_costs_only_the_names(tmp_path, caplog, model, text, words):
    file, feed = tagger(tmp_path, None), preprocessed(RANGES, jets(), 2)
    (tmp_path / "preprocess.json").write_text(text)
    loaded = nn_core.load(file)
    assert words in caplog.text and (loaded(feed)["output"] == model(feed)["output"]).all()
    with pytest.raises(InputError, match="does not name its variables"):
        loaded.named()


def test_the_models_own_side_file_comes_first_and_may_have_a_byte_order_mark(tmp_path):
    file = tagger(tmp_path, FIXED, "preprocess.json")
    (tmp_path / "tagger.preprocess.json").write_text(json.dumps(RANGES), "utf-8-sig", newline="\r\n")
    close(nn_core.load(file)(jets())["output"], expected(file, RANGES, jets()))


def test_lengths_that_contradict_the_model_are_refused(tmp_path):
    file = tagger(tmp_path, json.loads(changed("pf_mask", "max_length", to=12)))
    with pytest.raises(LoadError, match="where the model needs"):
        nn_core.load(file).named()


def test_athenas_metadata_name_the_variables(tmp_path):
    file, counts = salt(tmp_path), [2, 0, 600, 1]
    data = {"pt": [1, 2, 3, 4], "eta": [0, -1, 1, 0]} | lists(["d0", "z0", "dphi"], counts)
    session = onnxruntime.InferenceSession(file)
    for results in (nn_core.load(file)(data), nn_core.OnnxRuntime(file)(data)):
        for jet in range(4):
            tracks = np.column_stack([data[name][jet].to_numpy() for name in ("d0", "z0", "dphi")])
            own = np.array([[data["pt"][jet], data["eta"][jet]]], "f4")
            pb, origin = session.run(None, {"jet_features": own, "track_features": tracks})
            close(results["pb"][jet], pb)
            assert results["origin"][jet : jet + 1].values.ravel().tolist() == origin.tolist()


def test_names_that_the_user_gives_are_padded_with_zeros(tmp_path):
    graph = "g (float[N,4,2] x) => (float[N,4,3] y) { y = MatMul(x, w) }"
    loaded = nn_core.load(save(tmp_path / "keras.onnx", graph, w=(2, 3)))
    padded = np.array([[[1, 2], [0, 0], [0, 0], [0, 0]], [[3, 4]] * 4], "f4")
    named = loaded.with_variables({"x": ["a", "b"]})({"a": [[1], [3] * 6], "b": [[2], [4] * 6]})
    assert (named["y"] == loaded({"x": padded})["y"]).all()
    with pytest.raises(LoadError, match="3 variables do not fit"):
        loaded.with_variables({"x": ["a", "b", "c"]})


def test_an_output_for_each_particle_loses_its_padding(tmp_path):
    graph = "g (float[N,2,n] sv_features) => (float[N,2,n] y) { y = Neg(sv_features) }"
    for side in (RANGES, FIXED):
        (tmp_path / "preprocess.json").write_text(json.dumps(side | {"input_names": ["sv_features"]}))
        loaded = nn_core.load(save(tmp_path / "each.onnx", graph))
        data = {"sv_mass": [[], [0.3], [1.3, 9]], "sv_dxy": [[], [0.6], [-9, 0.6]]}
        for results in (
            loaded(data),
            nn_core.reference(loaded.named(), data),
            nn_core.OnnxRuntime(loaded)(data),
        ):
            assert results["y"].counts.tolist() == [0, 1, 2]
            close(results["y"].values, [[0, 0], [-1.5, 2], [-1.5, 0]])


def test_onnxruntime_takes_many_objects_for_a_file_that_has_no_batch(tmp_path):
    file, rng = salt(tmp_path), np.random.default_rng(0)
    feed = {
        "jet_features": rng.normal(size=(3, 2)),
        "track_features": Ragged(rng.normal(size=(7, 3)), [0, 1, 5, 7]),
    }
    ours, theirs = nn_core.load(file)(feed), nn_core.OnnxRuntime(file)(feed)
    close(theirs["pb"], ours["pb"])
    assert theirs["pb"].shape == (3,) and (theirs["origin"].values == ours["origin"].values).all()


def test_a_foreign_model_takes_no_profile(model):
    with pytest.raises(LoadError, match="takes no profile"):
        to_profile(Cmssw(model))


@pytest.mark.parametrize(
    "name", ["cms_hlt_pnet_ak4", "cms_hlt_pnet_ak8_2026", "cms_higgs_in", "ilc_part_11cat"]
)
def test_real_models_with_their_side_files(reference_data, name):
    file = reference_data / "onnx" / f"{name}.onnx"
    side, data = json.loads(file.with_suffix(".preprocess.json").read_text()), {}
    for seed, tensor in enumerate(side["input_names"]):
        names = [variable for variable in side[tensor]["var_names"] if not variable.endswith("mask")]
        counts = [0, 2, 11] if "sv" in tensor else [5, 30, 130]
        for variable, x in lists(names, counts, seed).items():
            info = side[tensor]["var_infos"][variable]
            data[variable] = 0.1 * x / info["norm_factor"] + info["median"] + variable.endswith("_e")
    results, wanted = nn_core.load(file)(data), expected(file, side, data)
    np.testing.assert_allclose(np.column_stack([results[n] for n in side["output_names"]]), wanted, atol=1e-4)
