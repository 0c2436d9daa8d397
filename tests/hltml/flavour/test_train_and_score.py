import json
from contextlib import nullcontext

import awkward as ak
import numpy as np
import pytest
import uproot

import hltml
from flavtag import Tagger
from flavtag.layout import from_awkward
from hltml.flavour.models import load_tagger
from nn_core import InputError
from nn_core.metrics import Roc
from samples.io.reader import find_chunks
from samples.jets.reader import TREES, read_bookkeeping
from support.jets import MARLIN, SGV, branches, write

QUICK = [
    "training.epochs=8",
    "training.batch_size=64",
    "training.threads=1",
    "split.validation=0.25",
    "split.test=0.2",
]


def table(path):
    with uproot.open(path) as file:
        return file["jets"].arrays(library="np")


def without(columns, name):
    return {key: value for key, value in columns.items() if key != name}


@pytest.fixture(scope="module", params=["tracks", "lcfi"])
def trained(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    hltml.flav_train(MARLIN, path, tagger=request.param, overrides=QUICK)
    return path


def test_a_short_training_learns_to_tag_b_jets(trained):
    events = ak.Array(branches(path=SGV))
    btag, flavour = ak.flatten(Tagger.load(trained)(events).btag), ak.flatten(events.Jet_flavour)
    assert Roc.of(btag[flavour == 5], btag[flavour == 1]).auc().value > 0.93
    assert [path.name for path in trained.parent.iterdir()] == ["model.onnx"]


def test_the_model_carries_a_resolution_fitted_to_its_sample(trained):
    resolution = Tagger.load(trained).settings.resolution
    # The simulation's pulls have a unit core, and far smaller tails than ILD's production values.
    assert resolution.rphi[0] == pytest.approx(0.97, abs=0.1)
    assert resolution.rphi[3] < 0.1


def test_a_trained_model_passes_the_model_check(cli, trained):
    assert cli("model", "check", trained).code == 0


def test_a_training_file_is_evaluated_on_its_held_out_events_only(tmp_path):
    hltml.flav_train(MARLIN, tmp_path / "m.onnx", overrides=[*QUICK, "training.epochs=1"])
    tally = hltml.flav_evaluate(MARLIN, tmp_path / "m.onnx", tmp_path / "report")
    assert tally.jets.sum() == pytest.approx(0.2 * ak.count(branches()["Jet_px"]), rel=0.25)
    assert "held out" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "report" / "metrics.json").read_text(encoding="utf-8"))


def test_a_skim_of_a_training_file_is_recognised_too(trained, tmp_path):
    skim = write(tmp_path / "skim.root", branches(slice(None, 100, -1)))
    tally = hltml.flav_evaluate(skim, trained, tmp_path / "report")
    assert tally.jets.sum() == pytest.approx(0.2 * 2 * 599, rel=0.25)


def test_a_comparison_leaves_the_training_events_out_of_both_sides_purities(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("hltml.report.Report.figure", lambda *_: None)
    found = hltml.flav_compare(SGV, MARLIN, trained, tmp_path / "report")
    held_out = found.shared.count - found.trained_on
    assert held_out == pytest.approx(0.2 * 700, rel=0.25)
    for tally in (found.a.tally, found.b.tally):
        assert tally.histogram("btag curve", list(tally.counts)).total == 2 * held_out
        assert tally.histogram("NumVertices", list(tally.counts)).total == 2 * 700


def test_a_sample_too_small_to_validate_every_net_trains_with_a_warning(cli, tmp_path):
    path = write(tmp_path / "jets.root", branches(slice(100)))
    settings = ("--tagger", "lcfi", "--set", "training.epochs=1", "--set", "split.validation=0.01")
    outcome = cli("flav", "train", path, "-o", tmp_path / "m.onnx", *settings)
    assert (outcome.code, "No jet was left to validate" in outcome.err) == (0, True)
    assert "bc_net-3vtx" not in Tagger.load(tmp_path / "m.onnx").model.metadata["training"]["validation_loss"]


def test_a_net_without_jets_is_refused_before_any_is_trained(tmp_path):
    path = write(tmp_path / "jets.root", branches(slice(100)))
    with pytest.raises(InputError, match="no jet to train b_net-2vtx, b_net-3vtx"):
        hltml.flav_train(path, tmp_path / "m.onnx", tagger="lcfi", overrides=["chain.vertexing.min_pt=99"])
    assert [file.name for file in tmp_path.iterdir()] == ["jets.root"]


def test_a_bad_first_event_costs_that_event_alone(tmp_path):
    path = write(tmp_path / "j.root", branches(slice(4)) | {"bField": np.array([np.nan, 3.5, 3.5, 3.5])})
    hltml.flav_score(path, "demo-lcfi", tmp_path / "o.root")
    assert np.isnan(table(tmp_path / "o.root")["btag"]).tolist() == [True] * 2 + [False] * 6


def test_leptons_that_training_never_saw_change_nothing(tmp_path):
    columns = branches(slice(200))
    path = write(tmp_path / "plain.root", without(columns, "Track_lepton"))
    tagger = hltml.flav_train(path, tmp_path / "m.onnx", overrides=[*QUICK, "training.epochs=1"])
    assert ak.any(columns["Track_lepton"])
    assert tagger(ak.Array(columns)).tolist() == tagger(ak.Array(without(columns, "Track_lepton"))).tolist()


def test_neutrals_are_used_where_the_files_have_them(cli, tmp_path):
    columns = branches(slice(200))
    neutrals = {f"Neutral_{axis}": 0.01 * columns[f"Jet_{axis}"] for axis in ("px", "py", "pz")}
    path = write(
        tmp_path / "flow.root", columns | neutrals | {"Neutral_jet": ak.local_index(columns["Jet_px"])}
    )
    tagger = hltml.flav_train(path, tmp_path / "m.onnx", overrides=[*QUICK, "training.epochs=1"])
    assert tagger.settings.neutrals
    assert cli("flav", "score", path, "--model", tmp_path / "m.onnx", "-o", tmp_path / "a.root").code == 0
    refused = cli("flav", "score", SGV, "--model", tmp_path / "m.onnx", "-o", tmp_path / "b.root")
    assert refused.code == 1
    assert "jets_sgv.root: the model was trained with neutral particles" in refused.err
    with pytest.raises(InputError, match="wrong without them"):
        hltml.flav_score(SGV, tmp_path / "m.onnx", tmp_path / "b.root", overrides=["chain.neutrals=false"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda columns: without(columns, "Jet_flavour"), "no true flavour"),
        (lambda columns: columns | {"Jet_flavour": 0 * columns["Jet_flavour"] + 1}, "0 b, 0 c, 200 light"),
    ],
)
def test_training_needs_all_three_flavours(cli, tmp_path, change, message):
    path = write(tmp_path / "jets.root", change(branches(slice(100))))
    outcome = cli("flav", "train", path, "-o", tmp_path / "m.onnx", "--set", "split.test=0")
    assert (outcome.code, message in outcome.err) == (1, True)
    assert [file.name for file in tmp_path.iterdir()] == ["jets.root"]


def test_scores_are_in_input_order_with_truth_where_there_is_some(cli, tmp_path):
    first, second = branches(slice(3)), without(branches(slice(3, 5)), "Jet_flavour")
    files = [write(tmp_path / f"{i}.root", c) for i, c in enumerate([second, branches(slice(0)), first])]
    assert cli("flav", "score", *files, "--model", "demo", "-o", tmp_path / "out.root").code == 0
    out = table(tmp_path / "out.root")
    assert out["file"].tolist() == [0] * 4 + [2] * 6
    assert out["entry"].tolist() == [0, 0, 1, 1, 0, 0, 1, 1, 2, 2]
    assert out["jet"].tolist() == [0, 1] * 5
    assert out["flavour"].tolist() == [0] * 4 + ak.flatten(first["Jet_flavour"]).tolist()
    expected = ak.flatten(load_tagger("demo")(ak.Array(first)))
    for name in expected.fields:
        assert out[name][4:].tolist() == expected[name].tolist()
    px, py, pz = (ak.flatten(first[f"Jet_{axis}"]).to_numpy() for axis in ("px", "py", "pz"))
    np.testing.assert_allclose(out["cos_theta"][4:], pz / np.sqrt(px**2 + py**2 + pz**2), rtol=1e-6)


def test_broken_tracks_and_jets_are_marked_and_counted(cli, tmp_path):
    columns = branches(slice(2))
    bad = (columns["Track_jet"] == 1) & (ak.local_index(columns["Track_jet"]) % 3 == 0)
    columns["Track_cov0"] = ak.where(bad, np.float32(-1), columns["Track_cov0"])
    columns["Jet_px"] = ak.Array([[np.nan, columns["Jet_px"][0, 1]], columns["Jet_px"][1].tolist()])
    outcome = cli(
        "flav", "score", write(tmp_path / "j.root", columns), "--model", "demo", "-o", tmp_path / "o.root"
    )
    out, broken = table(tmp_path / "o.root"), ak.sum(bad, axis=1).tolist()
    assert np.isnan(out["btag"]).tolist() == [True, False, False, False]
    assert out["broken_tracks"].tolist() == [0, broken[0], 0, broken[1]]
    assert f"1 could not be tagged, {sum(broken)} broken tracks" in outcome.err


def test_a_setting_replaces_only_that_one_of_the_models(cli, tmp_path):
    path, own = write(tmp_path / "j.root", branches(slice(50))), load_tagger("demo-lcfi")
    cli(
        "flav",
        "score",
        path,
        "--model",
        "demo-lcfi",
        "-o",
        tmp_path / "o.root",
        "--set",
        "chain.vertexing.min_pt=99",
    )
    out, usual = table(tmp_path / "o.root"), own.run(from_awkward(ak.Array(branches(slice(50)))))
    single = usual.reconstruction.n_vertices == 1
    assert (out["n_vertices"] == 1).all() and not single.all()
    np.testing.assert_array_equal(out["btag"][single], usual.tags[single, 0])


@pytest.mark.parametrize("model", ["demo", "lcfi/ILD_00"])
def test_real_files_of_every_layout_score_without_a_branch_map(reference_data, tmp_path, model):
    model = model if model == "demo" else reference_data / model
    scored = hltml.flav_score(str(reference_data / "jets" / "*.root"), model, tmp_path / "o.root")
    out = table(tmp_path / "o.root")
    assert (scored.untagged, set(out["file"])) == (0, set(range(5)))
    assert Roc.of(out["btag"][out["flavour"] == 5], out["btag"][out["flavour"] == 1]).auc().value > 0.9


def test_events_that_all_have_one_number_are_still_split(tmp_path):
    columns = branches(slice(200))
    path = write(tmp_path / "jets.root", columns | {"event": 0 * columns["event"]})
    tagger = hltml.flav_train(path, tmp_path / "m.onnx", overrides=[*QUICK, "training.epochs=1"])
    assert sum(tagger.model.metadata["training"]["jets"].values()) == pytest.approx(0.8 * 400, rel=0.1)


def test_a_delphes_file_trains_with_its_neutrals_and_its_own_event_numbers(reference_data, tmp_path):
    path = reference_data / "jets" / "delphes_zqq.root"
    assert read_bookkeeping(find_chunks(path, TREES)[0]).number.tolist() == list(range(1500))
    tagger = hltml.flav_train(path, tmp_path / "m.onnx", overrides=[*QUICK, "training.epochs=1"])
    assert tagger.settings.neutrals


def test_the_logits_are_the_mean_of_networks_from_successive_seeds(tmp_path):
    path = write(tmp_path / "jets.root", without(branches(slice(200)), "Track_lepton"))

    def odds(members, seed):
        chosen = ["training.epochs=1", f"network.members={members}", f"training.seed={seed}"]
        tagger = hltml.flav_train(path, tmp_path / "m.onnx", overrides=[*QUICK, *chosen])
        return np.diff(np.log(tagger.run(from_awkward(ak.Array(branches(slice(20))))).tags[:, :2]))

    first, second = odds(1, 5), odds(1, 6)
    assert np.abs(first - second).max() > 0.05
    np.testing.assert_allclose(odds(2, 5), (first + second) / 2, atol=1e-4)


def test_an_interrupted_training_goes_on_to_the_same_file(tmp_path, monkeypatch):
    path, epochs = write(tmp_path / "jets.root", branches(slice(200))), []
    overrides = [*QUICK, "training.epochs=4", "copies=1", "network.members=2"]
    hltml.flav_train(path, tmp_path / "straight.onnx", overrides=overrides)

    def show(state):
        if state.fraction == 1:
            epochs.append(state.epoch)
            if len(epochs) == 3:
                raise KeyboardInterrupt

    monkeypatch.setattr("hltml.flavour.train.epoch_meter", lambda label, epochs: nullcontext(show))
    with pytest.raises(KeyboardInterrupt):
        hltml.flav_train(path, tmp_path / "resumed.onnx", overrides=overrides)
    assert not (tmp_path / "resumed.onnx").exists()
    hltml.flav_train(path, tmp_path / "resumed.onnx", overrides=overrides)
    assert epochs == [1, 2, 1, 2]
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "straight.onnx").read_bytes()
