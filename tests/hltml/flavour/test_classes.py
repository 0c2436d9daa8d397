"""Any classes, from files or from truth; working points; a user's own branches; vertex charge."""

import json

import awkward as ak
import numpy as np
import pytest
import uproot
from sklearn.metrics import roc_auc_score

import hltml
from benchmarks.tag_events import build_program, run_program
from flavtag import Jets, Tagger
from flavtag.classes import by_truth
from flavtag.layout import from_awkward, to_awkward
from hltml.flavour.models import load_tagger
from nn_core import InputError
from support.jets import MARLIN, SGV, branches, measured_as, with_neutrals, write
from support.native import needs_compilers

QUICK = ["training.epochs=8", "training.batch_size=32", "training.threads=1", "split.validation=0.3"]
OWN = ["chain.jet_branches=[Jet_hint, mu]", "chain.track_branches=Track_noise"]
NAMES = ["b", "c", "s", "ud"]


def sample(path):
    """Half of the light events become strange: their hard tracks are kaons. Jet_hint gives charm away."""
    rng, events = np.random.default_rng(len(str(path))), from_awkward(ak.Array(branches(path=path)))
    code = np.maximum.reduceat(events.jets.flavour, events.jets.offsets[:-1])
    code[(code == 1) & (np.arange(700) % 2 == 0)] = 3
    kaon = np.repeat(code == 3, np.diff(events.tracks.offsets)) & (np.abs(events.tracks.helix[:, 2]) < 5e-4)
    array = to_awkward(with_neutrals(measured_as(np.where(kaon, 0.493677, 0.13957), events, rng)))
    columns = {name: array[name] for name in array.fields} | {"mu": rng.random(700)}
    columns["Jet_e"] = array.Jet_e * (1.001 if path == SGV else 1)  # or a few jets would be in both files
    columns["Jet_flavour"] = 0 * array.Jet_flavour + code
    columns["Jet_hint"] = ak.unflatten(np.repeat(code == 4, 2) + rng.normal(0, 0.1, 1400), 2 + 0 * code)
    return ak.Array(columns | {"Track_noise": np.sin(1e3 * array.Track_phi)}), code


def written(path, events):
    return write(path, {name: events[name] for name in events.fields})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (events, code) = tmp_path_factory.mktemp("classes"), sample(MARLIN)
    files = {
        name: written(folder / f"{name}.root", ak.without_field(events[code == own], "Jet_flavour"))
        for name, own in zip(NAMES, (5, 4, 3, 1), strict=True)
    }
    points = "working_points={tight: {tag: p_s, efficiency: 0.5}, pure: {mistag: 0.02}}"
    hltml.flav_train((), folder / "m.onnx", classes=files, overrides=[*QUICK, *OWN, points])
    written(folder / "fresh.root", sample(SGV)[0])
    hltml.flav_score(folder / "fresh.root", folder / "m.onnx", folder / "scores.root")
    return folder


@pytest.fixture(scope="module")
def scores(folder):
    with uproot.open(folder / "scores.root") as file:
        return file["jets"].arrays(library="np") | {"code": np.repeat(sample(SGV)[1], 2)}


def test_kaons_and_a_users_branch_are_learnt(scores):
    light = scores["code"] < 4
    assert roc_auc_score(scores["code"][light] == 3, (scores["p_s"] / scores["p_ud"])[light]) > 0.93
    assert roc_auc_score(scores["code"] == 4, scores["ctag"]) > 0.97


def test_the_tags_keep_their_meaning_and_working_points_their_rates(scores):
    b, c = scores["p_b"], scores["p_c"]
    np.testing.assert_allclose(sum(scores[f"p_{name}"] for name in NAMES), 1, atol=1e-6)
    np.testing.assert_allclose([scores[tag] for tag in ("btag", "ctag", "bctag")], [b, c, c / (b + c)], 1e-5)
    assert scores["pass_tight"][scores["code"] == 3].mean() == pytest.approx(0.5, abs=0.15)
    assert scores["pass_pure"][scores["code"] != 5].mean() == pytest.approx(0.02, abs=0.02)


def test_arrays_give_what_files_give_and_a_nan_costs_its_jet_alone(folder, scores):
    events, tagger = sample(SGV)[0][:3], Tagger.load(folder / "m.onnx")
    events["Jet_hint"] = events.Jet_hint + ak.Array([[0, 0], [np.nan, 0], [0, 0]])
    tags = ak.flatten(tagger(events))
    np.testing.assert_array_equal(tags.p_s, np.where(np.arange(6) == 2, np.nan, scores["p_s"][:6]))
    assert not (tags.pass_tight[2] or tags.pass_pure[2])
    with pytest.raises(InputError, match="Track_noise"):
        tagger(ak.without_field(events, "Track_noise"))


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [("Jet_hint", 0, "varied in training"), ("Track_noise", 1e3, "median size")],
)
def test_a_users_branch_that_is_unfilled_or_in_other_units_is_refused(folder, name, factor, message):
    events = sample(SGV)[0]
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        Tagger.load(folder / "m.onnx")(ak.with_field(events, factor * events[name], name))


def test_the_report_has_each_pair_of_classes_and_the_working_points(cli, folder, scores, tmp_path):
    assert (
        cli("flav", "evaluate", folder / "fresh.root", "--model", folder / "m.onnx", "-o", tmp_path).code == 0
    )
    metrics, light = json.loads((tmp_path / "metrics.json").read_text()), scores["code"] < 4
    expected = roc_auc_score(scores["code"][light] == 3, (scores["p_s"] / scores["p_ud"])[light])
    assert metrics["classes"]["pairs"]["s"]["ud"]["auc"]["value"] == pytest.approx(expected, abs=1e-3)
    passing = metrics["working_points"]["tight"]["s"]["value"]
    assert passing == pytest.approx(scores["pass_tight"][scores["code"] == 3].mean(), abs=1e-5)


def test_the_model_passes_the_check(folder):
    assert hltml.model_check(folder / "m.onnx", folder / "fresh.root").agree


@needs_compilers
def test_cpp_gives_the_probabilities_and_working_points_of_python(folder, tmp_path):
    tagger = Tagger.load(folder / "m.onnx")
    events = from_awkward(sample(SGV)[0][:100], chain=tagger.settings)
    run_program(build_program(tagger, tmp_path), tagger, events)


def test_a_tagger_without_heavy_classes_has_no_tags_but_a_report(cli, folder, tmp_path):
    classes = [word for name in ("s", "ud") for word in ("--class", f"{name}={folder / name}.root")]
    model, settings = tmp_path / "m.onnx", ("--set", "training.epochs=1", "--set", "split.test=0.3")
    assert "will be NaN" in cli("flav", "train", *classes, "-o", model, *settings).err
    tags = ak.flatten(Tagger.load(model)(sample(SGV)[0][:5]))
    assert np.isnan(tags.btag.to_numpy()).all() and np.isfinite(tags.p_s.to_numpy()).all()
    assert cli("flav", "evaluate", *classes, "--model", model, "-o", tmp_path / "report").code == 0
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert ("btag" in metrics, list(metrics["working_points"])) == (False, ["s80", "ud80"])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["b", "c", "light"], [0, 0, 1, 2, 2, 2, 2, 2, -1]),
        (["b", "bbar", "s", "sbar", "ud", "g", "tau"], [0, 1, -1, 2, 3, 4, 5, 6, -1]),
        (["light", "g"], [-1, -1, -1, 0, 0, 0, 1, 0, -1]),
    ],
)
def test_truth_gives_the_classes(names, expected):
    flavour, parton = np.array([[5, 5, 4, 1, 1, 1, 1, 1, 0], [5, -5, -4, 3, -3, -2, 21, -15, 0]])
    assert by_truth(Jets(np.array([0, 9]), np.ones((9, 4)), flavour, parton), names).tolist() == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([MARLIN, "--class", "b", "--class", "top"], "top needs files"),
        ([MARLIN, "--class", "s", "--class", "light"], "overlap"),
        ([MARLIN, "--class", "b", "--class", "bbar"], "truth has no signs"),
        ([MARLIN, "--class", "b", "--class", "s"], "0 s"),
        (["--class", f"b={MARLIN}", "--class", f"c={MARLIN}"], "twice"),
        (["--class", f"b={MARLIN}", SGV], "belong to none"),
        (["--class", f"b={MARLIN}"], "two classes"),
        (["--class", MARLIN], "NAME=FILES"),
        ([MARLIN, "--set", "working_points.x={tag: p_s, efficiency: 0.5}"], "it can be btag"),
        ([MARLIN, "--set", "chain.jet_branches=Track_d0"], "not one value for each jet"),
        ([], "no input files"),
    ],
)
def test_what_cannot_be_meant_is_refused(cli, tmp_path, words, message):
    outcome = cli("flav", "train", *words, "-o", tmp_path / "m.onnx")
    assert (outcome.code, message in outcome.err) == (1, True), outcome.err


def test_vertex_charge_is_judged_against_signed_truth(tmp_path, monkeypatch):
    monkeypatch.setattr("hltml.report.Report.figure", lambda *_: None)
    columns, sign = branches(), np.where(np.arange(700) % 3, 1, -1)
    charge = load_tagger("demo-lcfi")(ak.Array(columns)).b_vertex_charge
    is_b = columns["Jet_flavour"] == 5
    # A b quark is negative. Here two events in three agree with that.
    columns["Jet_parton"] = ak.where(is_b & (charge * sign > 0), -5, columns["Jet_flavour"])
    hltml.flav_evaluate(write(tmp_path / "j.root", columns), "demo-lcfi", tmp_path / "report")
    found = json.loads((tmp_path / "report/metrics.json").read_text())["vertex_charge"]["b"]
    assert found["charged"]["value"] == pytest.approx(ak.mean(charge[is_b] != 0), abs=1e-5)
    assert found["right"]["value"] == pytest.approx(
        ak.mean((0 * charge + sign)[is_b & (charge != 0)] > 0), abs=1e-5
    )
