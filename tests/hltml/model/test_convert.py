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
from support import graphs, taus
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


def test_the_tau_model_in_athenas_profile_is_named_after_its_file(cli, tmp_path):
    path = tmp_path / "tau_v2.onnx"
    assert cli("model", "convert", "demo", path, "--profile", "athena").code == 0
    outputs = [output.name for output in nn_core.OnnxRuntime(path).session.get_outputs()]
    assert outputs == [f"tauv2_{name}" for name in taus.FIELDS[:-1]]
    assert hltml.model_check(path, tolerance=1e-5).agree


def test_the_tau_model_in_cmssws_profile_comes_with_its_side_file(cli, tmp_path):
    assert cli("model", "convert", "demo", tmp_path / "tau.onnx", "--profile", "cmssw").code == 0
    assert json.loads((tmp_path / "tau.preprocess.json").read_text())["output_names"] == taus.FIELDS[:-1]
    assert hltml.model_check(tmp_path / "tau.onnx", tolerance=1e-5).agree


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


@pytest.mark.parametrize(
    ("name", "message"), [("old_1p.json", "same prong class"), ("net_2p.json", "2-prong")]
)
def test_a_net_of_the_folder_is_never_passed_over(cli, tau_nets, tmp_path, name, message):
    folder = shutil.copytree(tau_nets, tmp_path / "nets")
    shutil.copy(folder / "rnnid_1p.json", folder / name)
    assert message in cli("model", "convert", folder, tmp_path / "tau.onnx", "--raw-scores").err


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
