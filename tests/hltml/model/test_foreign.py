"""``hltml model`` and ``hltml score`` on ONNX files from elsewhere."""

import json
import runpy
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import onnxruntime
import pytest
import uproot
import yaml

import hltml
import nn_core
from hltml.model import check_foreign
from nn_core.checking.made_up import made_up_cases
from nn_core.checking.ties import explained_by_ties
from nn_core.onnx.foreign import ForeignModel
from nn_core.onnx.foreign_session import ForeignSession
from support.native import needs_compilers
from support.side_files import (
    CLASSES,
    RANGES,
    expected,
    jets,
    preprocessed,
    salt,
    save,
    tagger,
)  # fmt: skip

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(check_foreign, "_TIMED_ROUNDS", (1, 1))


def made_up(file):
    return made_up_cases(nn_core.load(file), nn_core.OnnxRuntime(file), 8)


@pytest.mark.parametrize("write", [tagger, lambda folder: tagger(folder, None), salt])
def test_a_file_is_checked_with_no_other_input(cli, tmp_path, write):
    outcome = cli("model", "check", write(tmp_path))
    assert outcome.code == 0
    assert all(words in outcome.out for words in ("The engines agree", "speed-up", "inputs are made up"))


def test_a_fault_in_the_core_is_found(cli, tmp_path, monkeypatch):
    """Padded slots tie in each of these jets, and must excuse nothing."""
    sound = ForeignModel.__call__
    monkeypatch.setattr(ForeignModel, "__call__", lambda *a: {"output": sound(*a)["output"] + 3e-4})
    outcome = cli("model", "check", tagger(tmp_path), "--objects", 4)
    assert outcome.code == 1 and "DISAGREE" in outcome.out


@pytest.mark.parametrize(("every", "code"), [(12, 0), (1, 1)])
def test_onnxruntimes_own_rounding_is_excused_in_a_few_objects_only(cli, tmp_path, monkeypatch, every, code):
    sound, inputs = ForeignSession.__call__, np.arange(24, dtype="f").reshape(12, 2) / 24

    def rounded(session, feed):
        return {"y": sound(session, feed)["y"] + 2e-4 * (round(12 * feed["x"][0, 0]) % every == 0)}

    monkeypatch.setattr(ForeignSession, "__call__", rounded)
    np.savez(tmp_path / "x.npz", x=inputs)
    file = save(tmp_path / "m.onnx", "g (float[N,2] x) => (float[N,2] y) { y = Tanh(x) }")
    outcome = cli("model", "check", file, tmp_path / "x.npz")
    assert outcome.code == code and "counted apart" in outcome.out


def test_made_up_masks_come_with_padding(tmp_path):
    cases = made_up(tagger(tmp_path, None))
    assert all(feed["pf_mask"].all() for feed in cases["without padding"])
    for feed in cases["with padding"]:
        assert set(feed["pf_mask"].ravel()) == {0, 1}
        assert ((feed["pf_features"] != 0) == feed["pf_mask"]).all()


def test_made_up_indices_span_what_they_point_into(tmp_path):
    graph = "g (float[n,3] nodes, int64[e] edges) => (float[e,3] y) { y = Gather(nodes, edges) }"
    (feeds,) = made_up(save(tmp_path / "graph.onnx", graph)).values()
    assert all(feed["edges"].min() >= 0 and 3 < feed["edges"].max() < len(feed["nodes"]) for feed in feeds)


@pytest.mark.parametrize("signs", ["-1, -1, -1, 1", "1, -1, -1, -1"])
def test_made_up_four_vectors_have_a_mass(tmp_path, signs):
    graph = f"""g (float[N,n,4] p) => (float[N,n] mass) <float[4] metric = {{{signs}}}> {{
        squares = Mul(p, p)
        squared = MatMul(squares, metric)
        mass = Sqrt(squared) }}"""
    (feeds,) = made_up(save(tmp_path / "mass.onnx", graph)).values()
    masses = np.sqrt(np.square(feeds[0]["p"].astype(float)) @ np.array(signs.split(","), float))
    np.testing.assert_allclose(masses, 0.14, atol=1e-3)


def test_made_up_lengths_are_ones_that_the_model_takes(tmp_path):
    graph = "g (float[N,n] x) => (float[N,40] y) <int64[1] k = {40}> { y, places = TopK(x, k) }"
    (feeds,) = made_up(save(tmp_path / "top.onnx", graph)).values()
    assert len(feeds) == 8 and all(feed["x"].shape[1] >= 40 for feed in feeds)


def test_a_model_that_nothing_suits_asks_for_inputs(cli, tmp_path):
    graph = "g (float[N,2] x) => (float[N,2] y) { zero = Sub(x, x)\n y = Div(zero, zero) }"
    outcome = cli("model", "check", save(tmp_path / "nan.onnx", graph))
    assert outcome.code == 1 and "Give your own in an .npz" in outcome.err


def test_only_the_other_side_of_a_near_tie_is_excused(tmp_path):
    file = tagger(tmp_path, None)
    model, runtime = nn_core.load(file), nn_core.OnnxRuntime(file)

    def feed(last):
        """The first particle's third neighbour is the one at 1, or the one at `last`."""
        points = np.array([[[0, 0, 1, last, 1.2, 1.3, -1.2, -1.3], [0, 0.9, 0, 0, 0, 0, 0, 0]]], "f4")
        features = np.arange(24, dtype="f4").reshape(1, 3, 8) % 5 / 5
        return {
            "pf_points": points, "pf_features": features, "pf_mask": np.ones((1, 1, 8), "f4"),
            "sv_features": np.zeros((1, 2, 1), "f4"),
        }  # fmt: skip

    other = runtime(feed(-0.999999))
    assert np.abs(other["output"] - model(feed(-1.000001))["output"]).max() > 1e-3
    assert explained_by_ties(model, feed(-1.000001), other, 1e-5)
    assert not explained_by_ties(model, feed(-1.01), other, 1e-5)
    assert not explained_by_ties(model, feed(-1.000001), {"output": other["output"] + 1e-4}, 1e-5)


def test_the_users_own_feeds_are_checked(cli, tmp_path):
    file, feeds = tagger(tmp_path), [preprocessed(RANGES, jets(), jet) for jet in range(3)]
    np.savez(
        tmp_path / "calls.npz", **{f"{i}/{n}": x for i, feed in enumerate(feeds) for n, x in feed.items()}
    )
    np.savez(tmp_path / "batch.npz", **{name: x.repeat(5, axis=0) for name, x in feeds[0].items()})
    checked = hltml.model_check(file, [tmp_path / "calls.npz", tmp_path / "batch.npz"])
    assert checked.agree and [d.objects for d in checked.differences] == [3, 5]
    assert "made up" not in str(checked)

    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "pickled.npz", pf_mask=np.array([None]))
    (tmp_path / "text.npz").write_text("1,2")
    for name, words in {
        "other": "has the keys ['x']",
        "pickled": "cannot be read",
        "text": "cannot be read",
    }.items():
        outcome = cli("model", "check", file, tmp_path / f"{name}.npz")
        assert outcome.code == 1 and words in outcome.err


@needs_compilers
@pytest.mark.parametrize("options", [[], ["--named"]])
def test_a_compiled_model_gives_the_same_bits(cli, tmp_path, options):
    graph = """g (float[N,3,n] pf_features) => (float[N,3] y) {
        y = ReduceMean<axes = [2], keepdims = 0>(pf_features) }"""
    (tmp_path / "preprocess.json").write_text(json.dumps(RANGES | {"input_names": ["pf_features"]}))
    file = save(tmp_path / "tagger.onnx", graph)
    assert cli("model", "compile", file, "-o", tmp_path / "lib", *options).code == 0
    assert ("pfcand_pt_log" in (tmp_path / "lib/tagger.hpp").read_text()) == bool(options)
    checked = hltml.model_check(file, library=tmp_path / "lib", objects=3)
    assert checked.agree and checked.library.objects >= 6


def test_info_shows_tensors_variables_and_cost(tmp_path):
    text = hltml.model_info(tagger(tmp_path))
    for words in ("float32 [objects, 3, n_pf]", "cut to 9 and padded to 4", "less 0.3, times 1.7", "label_g"):
        assert words in text
    dense = save(
        tmp_path / "dense.onnx", "g (float[N,5,7] x) => (float[N,5,3] y) { y = MatMul(x, w) }", w=(7, 3)
    )
    assert "multiply-adds for one object  105\n" in hltml.model_info(dense)


@pytest.mark.parametrize("arguments", [["out.json"], ["out.onnx", "--profile", "athena"]])
def test_it_is_not_converted(cli, tmp_path, arguments):
    outcome = cli("model", "convert", salt(tmp_path), tmp_path / arguments[0], *arguments[1:])
    assert outcome.code == 1 and "hltml model compile" in outcome.err
    assert not (tmp_path / arguments[0]).exists()


def ntuple(path, branches):
    with uproot.recreate(path) as file:
        file.mktree("tree", {name: ak.Array(x).type.content for name, x in branches.items()}).extend(branches)
    return path


def scores(path, names):
    with uproot.open(f"{path}:scores") as tree:
        return np.column_stack([tree[name].array(library="np") for name in names])


@pytest.mark.parametrize("masked", [False, True])
def test_a_weaver_ntuple_is_scored_and_checked_as_it_is(tmp_path, masked):
    file, data = tagger(tmp_path), jets()
    if masked:
        data["pfcand_mask"] = 1.0 * (ak.local_index(data["pfcand_deta"]) != 3)
    hltml.score(ntuple(tmp_path / "jets.root", data), file, tmp_path / "scores.root")
    found = scores(tmp_path / "scores.root", [f"p_{name}" for name in CLASSES])
    np.testing.assert_allclose(found, expected(file, RANGES, data), atol=2e-6)
    checked = hltml.model_check(file, tmp_path / "jets.root")
    assert checked.agree and checked.differences[0].objects == 5


def test_a_plain_model_is_scored_on_the_columns_that_the_user_lists(cli, tmp_path):
    file = save(tmp_path / "mlp.onnx", "g (float[1,3] x) => (float[1,2] y) { y = MatMul(x, w) }", w=(3, 2))
    pt, eta = np.array([20, 30, 45], "f4"), np.array([-1, 0.5, 2], "f4")
    command = (
        "score",
        ntuple(tmp_path / "in.root", {"pt": pt, "eta": eta}),
        "--model",
        file,
        "-o",
        tmp_path / "o.root",
    )
    assert "columns: {'x': [" in cli(*command).err
    assert "2 variables do not fit" in cli(*command, "--set", "columns.x=[pt, eta]").err
    assert cli(*command, "--set", "columns.x=[log(pt), eta, hypot(eta, 1)]").code == 0
    session, rows = onnxruntime.InferenceSession(file), np.column_stack([np.log(pt), eta, np.hypot(eta, 1)])
    wanted = np.vstack([session.run(None, {"x": row[None]})[0] for row in rows])
    np.testing.assert_allclose(scores(tmp_path / "o.root", ["y_0", "y_1"]), wanted, atol=1e-5)


def constituents(events, table, collection, link, sort_by):
    """For each jet, its rows of a link table by falling pT, with what they point to. -1 points to NaN."""
    for event in events:
        for jet in range(len(event["Jet_pt"])):
            rows = np.flatnonzero(event[f"{table}_jetIdx"] == jet)
            places = {table: rows, collection: event[f"{table}_{link}"][rows], "Jet": np.full(len(rows), jet)}
            found = {
                name: np.append(x, np.nan)[places[prefix]]
                for name, x in event.items()
                if (prefix := name.split("_")[0]) in places
            }
            yield {name: x[np.argsort(-found[sort_by], kind="stable")] for name, x in found.items()}


@pytest.fixture
def pfnano(reference_data):
    with uproot.open(reference_data / "cms/pfnano.root") as file:
        names = ["Jet_pt", "Jet_eta", "Jet_phi", "JetPFCands_*", "PFCands_*", "JetSVs_*", "SV_eta"]
        arrays = file["Events"].arrays(filter_name=names, library="np")
    events = [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]
    return {
        "pf": list(constituents(events, "JetPFCands", "PFCands", "pFCandsIdx", "PFCands_pt")),
        "sv": list(constituents(events, "JetSVs", "SV", "sVIdx", "JetSVs_pt")),
    }


def delta_phi(a, b):
    return (a - b + np.pi) % (2 * np.pi) - np.pi


def test_the_hlt_particlenet_on_pfnano_by_score_and_in_coffea(reference_data, pfnano, tmp_path):
    file, config = reference_data / "onnx/cms_hlt_pnet_ak4.onnx", EXAMPLES / "pfnano_particlenet.yaml"
    hltml.score(
        reference_data / "cms/pfnano.root", file, tmp_path / "s.root", config=config, overrides=["where=1"]
    )
    functions = {"deltaPhi": delta_phi, "max": np.maximum} | {
        f: getattr(np, f) for f in ("log", "hypot", "cosh", "where")
    }
    with np.errstate(all="ignore"):
        data = {
            variable: [eval(str(text), functions, jet) + 0 * jet["Jet_pt"] for jet in pfnano[name]]
            for name, sequence in yaml.safe_load(config.read_text())["sequences"].items()
            for variable, text in sequence["variables"].items()
        }
    side = json.loads(file.with_suffix(".preprocess.json").read_text())
    found = scores(tmp_path / "s.root", [f"p_{name}" for name in side["output_names"]])
    np.testing.assert_allclose(found, expected(file, side, data), atol=1e-4)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # coffea's, about its own dependencies and the file's other links
        example = runpy.run_path(str(EXAMPLES / "coffea_foreign.py"))
        jets = example["tagged"](example["read"](str(reference_data / "cms/pfnano.root")), file)
    wanted = found[:, side["output_names"].index("label_b")]
    np.testing.assert_allclose(ak.flatten(jets.prob_b), wanted, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["acts_exatrkx_gnn", "cms_hlt_deepjet", "cms_hlt_photon_xgb", "untrained_gn2_aux"]
)
def test_real_models_agree_on_made_up_inputs_that_tell_something(reference_data, name):
    checked = hltml.model_check(reference_data / "onnx" / f"{name}.onnx", objects=2)
    assert checked.agree and not any(d.not_finite or d.saturated for d in checked.differences)
