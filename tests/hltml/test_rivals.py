"""``tau evaluate`` and ``flav evaluate`` with several models and stored scores."""

import json

import awkward as ak
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import hltml
from hltml.report import Report
from nn_core import InputError
from support import jets, taus


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(Report, "figure", lambda *_: None)


def test_tau_models_and_a_stored_score_meet_on_the_same_candidates(cli, tmp_path):
    both, older = taus.mixed(600), taus.MODEL.parents[2] / "tests/tauid/data/identifier_v1.onnx"
    sides = {"signal": slice(600), "background": slice(600, None)}
    files = [
        taus.write(tmp_path / f"{n}.root", {k: x[rows] for k, x in both.items()}) for n, rows in sides.items()
    ]
    options = "--model", "demo", older, "--score", "narrow=TauJets.centFrac", "--set", "reweight=none"
    assert (
        cli(
            "tau",
            "evaluate",
            "--signal",
            files[0],
            "--background",
            files[1],
            *options,
            "-o",
            tmp_path / "out",
        ).code
        == 0
    )
    found = json.loads((tmp_path / "out" / "metrics.json").read_text())["comparison"]["1p"]
    rows = ak.to_numpy(both["TauJets.nTracks"] == 1)
    signal, weight = (np.arange(1200) < 600)[rows], both["TauJets.mcEventWeight"][rows]
    for name, score in (("narrow", both["TauJets.centFrac"]), ("demo", taus.scored(both)["flat_score"])):
        assert found[name]["auc"]["value"] == pytest.approx(
            roc_auc_score(signal, score[rows], sample_weight=weight), abs=1e-6
        )
    assert found["identifier_v1"]["reference"] == "narrow"


def test_flavour_taggers_and_a_stored_tag_meet_on_the_same_jets(tmp_path):
    events = jets.branches(slice(300))
    file = jets.write(tmp_path / "jets.root", events | {"Jet_cheat": events["Jet_flavour"] == 5})
    hltml.flav_evaluate(file, ["demo", "demo-lcfi"], tmp_path / "out", scores="Jet_cheat")
    found = json.loads((tmp_path / "out" / "metrics.json").read_text())["comparison"]["c"]
    assert found["Jet_cheat"]["auc"]["value"] == pytest.approx(1)
    assert 0.8 < found["demo-lcfi"]["auc"]["value"] < found["demo"]["auc"]["value"] < 1
    with pytest.raises(InputError, match="event has 300 values for 600 objects"):
        hltml.flav_evaluate(file, "demo", tmp_path / "out", scores="event")
