import json
import shutil

import awkward as ak
import numpy as np
import pytest

import hltml
import nn_core
from flavtag import ChainSettings, Tagger
from hltml.model.cases import Maker
from hltml.model.files import load, path_of
from nn_core import LoadError
from samples.tau import ntuple
from support import frameworks, graphs, taus
from support.jets import branches
from tauid import Identifier
from tauid.layout import INPUT_NAMES
from training.seen import Seen


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("graph.json", "onnx"),
        ("net.txt", "onnx"),
        ("forest.xml", "onnx"),
        ("graph.json", "json"),
        ("net.txt", "xml"),
    ],
)
def test_a_converted_model_gives_the_same(cli, samples, tmp_path, name, suffix):
    assert cli("model", "convert", samples / name, tmp_path / f"new.{suffix}").code == 0
    old, new = load(samples / name), load(tmp_path / f"new.{suffix}")
    inputs = Maker(old)(20)
    graphs.assert_close(new(inputs), old(inputs), 1e-6)


@pytest.fixture(scope="module")
def candidates():
    """With one of each class that has a broken track, which the identifier leaves to its BDT."""
    sample = taus.mixed(60)
    broken = [int(np.flatnonzero(sample["TauJets.nTracks"] == prongs)[0]) for prongs in (1, 2)]
    for row, value in zip(broken, (np.nan, -999), strict=True):
        sample["TauTracks.d0"] = taus.replaced(sample["TauTracks.d0"], row, value)
    return taus.nested(sample).tolist(), taus.scored(sample), broken


def test_athenas_tau_tools_give_our_scores_and_working_points(cli, candidates, tmp_path):
    objects, ours, broken = candidates
    (path,) = hltml.model_convert("demo", tmp_path / "in_gev.onnx", units="GeV")
    assert cli("model", "convert", path, tmp_path / "tau_v2.onnx", "--profile", "athena").code == 0
    settings = json.loads((tmp_path / "tau_v2_settings.json").read_text())
    assert settings["units"] == ["MeV", "mm"] and "BDT" in settings["left_out"][0]
    assert settings["TauGNNEvaluator"]["NodeNameTau"] == "tauv2_ptau"
    scores = frameworks.tau_gnn_evaluator(tmp_path, settings["TauGNNEvaluator"], objects)
    np.testing.assert_allclose(scores, np.where(ours["identifier"] == 1, ours["score"], -1111), atol=1e-5)
    flat, passes = frameworks.tau_wp_decorator(tmp_path, settings["TauWPDecorator"], objects, scores)
    assert not passes[broken].any()
    # Athena's histograms are a percent apart, and resolve nothing below the first.
    np.testing.assert_allclose(np.delete(flat, broken), np.delete(ours["flat_score"], broken), atol=0.01)
    assert np.mean(np.delete(passes[:, 2] == ours["pass_medium"], broken)) > 0.98
    assert hltml.model_check(tmp_path / "tau_v2_1p.onnx", tolerance=1e-5).agree


def test_cmssws_stock_producer_gives_our_decisions(cli, candidates, tmp_path):
    objects, ours, _ = candidates
    path = tmp_path / "tau.onnx"
    assert cli("model", "convert", "demo", path, "--profile", "cmssw").code == 0
    side = (tmp_path / "tau.preprocess.json").read_text()
    assert json.loads(side)["output_names"] == taus.FIELDS[:-1]
    assert json.loads(side)["tracks_features"]["var_infos"]["d0"]["unit"] == "mm"

    def features(tau):
        found = {}
        for name, node in taus.demo().model.inputs.items():
            rows = tau[name] if node.sequence else [tau]
            for variable in node.variables:
                shared = variable in ("pt", "dEta", "dPhi")
                found[f"{name}_{variable}" if shared else variable] = [row[variable] for row in rows]
            found[f"{name}_mask"] = [1] * len(rows)
        return found

    found = frameworks.jet_tags_producer(path, side, map(features, objects))
    np.testing.assert_allclose(found, np.column_stack([ours[name] for name in taus.FIELDS[:-1]]), atol=1e-5)
    assert hltml.model_check(path, tolerance=1e-5).agree


def test_the_nine_nets_go_to_marlins_files_and_back_into_one(cli, tmp_path):
    assert cli("model", "convert", "demo-lcfi", tmp_path / "nets", "--to", "lcfi").code == 0
    names = {f"{tag}_net-{n}vtx.xml" for tag in ("b", "c", "bc") for n in (1, 2, 3)}
    assert {path.name for path in (tmp_path / "nets").iterdir()} == names | {"chain.json", ".hltml.manifest"}
    assert cli("model", "convert", tmp_path / "nets", tmp_path / "nine.onnx").code == 0
    inputs = Maker(original := load("demo-lcfi"))(100)
    np.testing.assert_allclose(
        Tagger.load(tmp_path / "nine.onnx").tags(inputs), original(inputs)["tags"], atol=1e-6
    )


def test_exported_nets_keep_the_resolution_that_they_were_trained_with(tmp_path):
    hltml.model_convert("demo-lcfi", tmp_path, to="lcfi")
    events, trained = ak.Array(branches(slice(50))), Tagger.load(path_of("demo-lcfi"))
    exported = Tagger.load(tmp_path)
    np.testing.assert_allclose(ak.flatten(exported(events).btag), ak.flatten(trained(events).btag), atol=1e-5)
    assert Seen.by(exported.model) == Seen.by(trained.model)

    (tmp_path / "chain.json").write_text("[]")
    with pytest.raises(LoadError, match=r"chain\.json is not as"):
        Tagger.load(tmp_path)
    (tmp_path / "chain.json").unlink()
    assert Tagger.load(tmp_path).settings == ChainSettings() != trained.settings


@pytest.fixture(scope="module")
def tau_nets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lwtnn")
    hltml.model_convert("demo", folder, to="lwtnn")
    (folder / "rnnid_mp.json").rename(folder / "rnnid_mc16d_config_3p.json")
    return folder


def test_assembled_tau_nets_reach_their_working_points_on_the_signal_given(cli, tau_nets, tmp_path):
    path = tmp_path / "tau.onnx"
    assert (
        cli("model", "convert", tau_nets, path, "--signal", taus.SIGNAL, "--working-points", "offline").code
        == 0
    )
    signal = ntuple.read(taus.SIGNAL)
    signal = signal[signal.IsTruthMatched > 0]
    passed = Identifier.load(path)(signal).pass_medium
    for chosen, target in ((signal.nTracks == 1, 0.75), (signal.nTracks > 1, 0.6)):
        efficiency = np.average(passed[chosen].to_numpy(), weights=signal.mcEventWeight[chosen].to_numpy())
        assert efficiency == pytest.approx(target, abs=0.03)


def test_tau_nets_need_signal_or_a_request_for_raw_scores(cli, tau_nets, tmp_path):
    assert "--signal" in cli("model", "convert", tau_nets, tmp_path / "tau.onnx").err
    assert not (tmp_path / "tau.onnx").exists()
    assert cli("model", "convert", tau_nets, tmp_path / "tau.onnx", "--raw-scores").code == 0
    assert (
        cli("tau", "score", taus.SIGNAL, "--model", tmp_path / "tau.onnx", "-o", tmp_path / "out.root").code
        == 0
    )


def test_a_net_of_the_folder_is_never_passed_over(cli, tau_nets, tmp_path):
    folder = shutil.copytree(tau_nets, tmp_path / "nets")
    shutil.copy(folder / "rnnid_1p.json", folder / "old_1p.json")
    assert "same prong class" in cli("model", "convert", folder, tmp_path / "tau.onnx", "--raw-scores").err


def test_a_two_prong_net_gets_its_own_working_points_and_is_written_back(tau_nets, tmp_path):
    folder = shutil.copytree(tau_nets, tmp_path / "nets")
    shutil.copy(folder / "rnnid_1p.json", folder / "net_2p.json")
    (path,) = hltml.model_convert(folder, tmp_path / "tau.onnx", signal=taus.SIGNAL, working_points="offline")
    signal = ntuple.read(taus.SIGNAL)
    passed = Identifier.load(path)(signal).pass_medium
    for chosen in (signal.nTracks == 2, signal.nTracks > 2):
        assert ak.mean(passed[chosen & (signal.IsTruthMatched > 0)]) == pytest.approx(0.6, abs=0.04)
    hltml.model_convert(path, again := tmp_path / "again", to="lwtnn")
    settings = json.loads((again / "rnnid_settings.json").read_text())
    assert (again / settings["TauJetRNNEvaluator"]["NetworkFile2P"]).read_text() == (
        folder / "net_2p.json"
    ).read_text()
    assert (again / settings["TauWPDecorator"]["flatteningFile2Prong"]).is_file()
    assert settings["TauWPDecorator"]["DecorWPCutEffs2P"] == [0.95, 0.75, 0.6, 0.45]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forest.xml", "new.json"], "Forest cannot be written as lwtnn"),
        (["graph.json", "new.xml"], "LCFIVertex net cannot hold"),
        (["net.xml", "new.h5"], "end new.h5 in .onnx"),
        (["net.xml", "new.onnx", "--to", "lwtnn"], "end new.onnx in"),
        (["net.xml", "new.json", "--profile", "athena"], "ONNX files only"),
        (["net.xml", "new.onnx", "--raw-scores"], "for a folder of lwtnn tau networks"),
        (["net.xml", "net.xml"], "would replace the input"),
        (["demo", "new.json"], "give a folder"),
        (["demo-flav", "new.onnx", "--units", "cm"], "--units applies to tau identifiers"),
        (["demo", "new.onnx", "--units", "GeV,MeV"], "an energy, a length or one of each"),
        (["demo-flav", "new", "--to", "lcfi"], "not a tagger of nine LCFI nets"),
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_is_written(
    cli, samples, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(folder := shutil.copytree(samples, tmp_path / "work"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = cli("model", "convert", *arguments)
    assert outcome.code == 1 and message in outcome.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_model_converted_to_other_units_scores_values_in_those(tmp_path):
    (path,) = hltml.model_convert("demo", tmp_path / "cgs.onnx", units="GeV, cm")
    model, branches = nn_core.load(path), taus.mixed(30)
    sizes = {"": 1, "GeV": 1000, "cm": 10, "cm^2": 100}
    data = {
        name: {c.name: branches[f"{group}.{c.name}"] / sizes[c.unit] for c in model.inputs[name].columns}
        for group, name in INPUT_NAMES.items()
    }
    expected = taus.scored(branches)
    np.testing.assert_allclose(nn_core.OnnxRuntime(path)(data)["score"][:, 0], expected["score"], atol=1e-4)
    taus.assert_same(taus.scored(branches, Identifier(model)), expected)
    assert Seen.by(model).files == Seen.by(taus.demo().model).files != ()
