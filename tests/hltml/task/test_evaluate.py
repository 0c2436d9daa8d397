import json
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from sklearn.metrics import roc_auc_score

import hltml
from hltml.report import Report
from nn_core import InputError
from support.ntuples import branches, nano, task, toy
from support.taus import write
from training.splits import Part, Split


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing would take most of the time."""
    monkeypatch.setattr(Report, "figure", lambda *_: None)


def test_models_and_stored_scores_are_compared_on_the_same_objects(cli, folder, tmp_path, undrawn):
    twin, fresh = shutil.copy(folder / "model.onnx", tmp_path / "twin.onnx"), toy(900, 1)
    options = (
        "--set",
        "files=fresh.root",
        "weight=abs(genWeight)",
        "spectators=[Tau_phi]",
        "-o",
        tmp_path / "out",
    )
    models = "--model", folder / "model.onnx", twin, "--score", "Tau_old", "cubed=Tau_old ** 3"
    assert cli("evaluate", folder / "task.yaml", *models, *options).code == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    found = metrics["against"]["jet"]
    flavour, old = (ak.to_numpy(ak.flatten(x)) for x in (fresh.genPartFlav, fresh.old))
    rows, weight = flavour != 1, np.repeat(np.abs(branches(seed=1)["genWeight"]), ak.num(fresh))
    expected = roc_auc_score(flavour[rows] == 5, old[rows], sample_weight=weight[rows])
    assert found["Tau_old"]["auc"]["value"] == pytest.approx(expected, abs=1e-9)
    assert found["model"] == found["twin"]
    assert found["model"]["auc_difference"]["value"] > 0.15
    # The same ordering of the same objects: independent errors would be some 10%.
    assert found["cubed"]["rejection_ratio"] == {"value": [1], "error": [0]}
    assert next(iter(metrics["models"]["model"]["importance"])).startswith(("TauProd", "Tau_eta", "Tau_phi"))
    assert np.mean(metrics["spectators"]["Tau_phi"]["efficiency"]["tau"]["model"]["value"]) == pytest.approx(
        0.9, abs=0.02
    )
    assert metrics["sources"]["files"]["tau"] == [str(folder / "fresh.root")]


def test_of_a_skim_of_the_training_file_only_held_out_events_count(folder, tmp_path, undrawn):
    skim = {name: column[:100:-1] for name, column in branches().items()}
    files = [f"files={write(tmp_path / 'skim.root', skim, 'Events')}"]
    metrics = hltml.evaluate(folder / "task.yaml", folder / "model.onnx", tmp_path / "out", overrides=files)
    held_out = Split().parts(skim["event"]) == Part.TEST
    assert sum(metrics["objects"].values()) == ak.count(skim["Tau_pt"][held_out])
    assert list(metrics["models"]["model"]["train_and_test"]) == ["test", "training"]


def test_another_sample_is_compared_and_plots_come_as_pdf_too(folder, tmp_path):
    shifted = nano(tmp_path / "data.root", change={"Tau_eta": toy(900, 1).eta + 1}, seed=1)
    (tmp_path / "t.yaml").write_text(
        f"objects: Tau\nfiles: {folder / 'fresh.root'}\ncompare: {shifted}\n"
        "spectators: Tau_eta\nlabel: $a$ <b>\n"
        "classes: {tau: {where: Tau_genPartFlav == 5}, rest: {where: Tau_genPartFlav != 5}}"
    )
    metrics = hltml.evaluate(tmp_path / "t.yaml", [], tmp_path / "out", scores="Tau_old")
    # Two unit Gaussians, one apart
    assert metrics["compare"] == {
        "Tau_eta": pytest.approx(0.383, abs=0.04),
        "score Tau_old": pytest.approx(0, abs=1e-9),
    }
    assert (tmp_path / "out" / "plots" / "roc-tau-rest.pdf").read_bytes().startswith(b"%PDF")


def test_the_fold_is_not_among_the_variables_whose_importance_is_shown(folder, tmp_path, undrawn):
    file = task(tmp_path / "t.yaml", files=str(folder / "nano.root"), network="bdt", folds=2)
    hltml.train(file, tmp_path / "m.onnx")
    metrics = hltml.evaluate(file, tmp_path / "m.onnx", tmp_path / "out")
    assert sum(metrics["objects"].values()) == ak.count(toy().pt)
    assert all(name.startswith("Tau") for name in metrics["models"]["m"]["importance"])


def test_nothing_to_evaluate_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="--model, --score or both"):
        hltml.evaluate(folder / "task.yaml", [], tmp_path)


def test_the_stored_taggers_of_real_nanoaod_have_the_aucs_of_scikit_learn(reference_data, tmp_path, undrawn):
    path, taggers = (
        reference_data / "cms/nano_tt_v15.root",
        ["Jet_btagDeepFlavB", "Jet_btagPNetB", "Jet_btagUParTAK4B"],
    )
    codes = {"b": 5, "c": 4, "light": 0}
    classes = ", ".join(f"{name}: {{where: Jet_hadronFlavour == {code}}}" for name, code in codes.items())
    (tmp_path / "t.yaml").write_text(f"objects: Jet\nfiles: {path}\nclasses: {{{classes}}}")
    against = hltml.evaluate(tmp_path / "t.yaml", [], tmp_path / "out", scores=taggers)["against"]
    with uproot.open(f"{path}:Events") as tree:
        flavour, *scores = (
            ak.to_numpy(ak.flatten(tree[name].array())) for name in ("Jet_hadronFlavour", *taggers)
        )
    for background, codes in (("light", [5, 0]), ("c", [5, 4]), ("background", [5, 4, 0])):
        rows = np.isin(flavour, codes)
        for name, score in zip(taggers, scores, strict=True):
            expected = roc_auc_score(flavour[rows] == 5, score[rows])
            assert against[background][name]["auc"].value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("changes", [{}, {"folds": 2}, {"split": {"seed": 1}}])
def test_what_an_earlier_model_learnt_from_stays_out_of_the_evaluation(folder, tmp_path, undrawn, changes):
    brief = {"files": str(folder / "fresh.root"), "training": {"epochs": 1}}
    hltml.train(
        task(tmp_path / "t.yaml", **brief, start_from=str(folder / "model.onnx")), tmp_path / "a.onnx"
    )
    hltml.train(task(tmp_path / "t.yaml", **brief, **changes, start_from="a.onnx"), tmp_path / "b.onnx")
    for name, seed in (("nano", 0), ("fresh", 1)):
        event = branches(seed=seed)["event"]
        unseen = Split().parts(event) == Part.TEST
        if name == "fresh" and "split" in changes:
            unseen &= Split(seed=1).parts(event) == Part.TEST
        metrics = hltml.evaluate(
            folder / "task.yaml", tmp_path / "b.onnx", tmp_path / name, overrides=[f"files={name}.root"]
        )
        assert sum(metrics["objects"].values()) == ak.count(toy(900, seed).pt[unseen])
