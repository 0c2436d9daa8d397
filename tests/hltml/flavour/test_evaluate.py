import json

import awkward as ak
import numpy as np
import pytest
import uproot
from sklearn.metrics import roc_auc_score

from support.jets import MARLIN, branches, write


def test_the_report_of_several_weighted_files_has_the_auc_of_their_scores(cli, tmp_path):
    weight = np.random.default_rng(1).choice([-0.5, 1, 2], 700, p=[0.1, 0.6, 0.3])
    parts = [slice(300), slice(300, 300), slice(300, 700)]
    files = [
        write(tmp_path / f"<b>${i}$.root", branches(rows) | {"weight": weight[rows]})
        for i, rows in enumerate(parts)
    ]
    assert cli("flav", "evaluate", *files, "--model", "demo-lcfi", "-o", tmp_path / "report").code == 0
    assert cli("flav", "score", MARLIN, "--model", "demo-lcfi", "-o", tmp_path / "scores.root").code == 0

    with uproot.open(tmp_path / "scores.root") as file:
        jets = file["jets"].arrays(library="np")
    b, weights = jets["flavour"] == 5, weight[jets["entry"]]
    beats = (np.sign(jets["btag"][b, None] - jets["btag"][~b]) + 1) / 2
    expected = weights[b] @ beats @ weights[~b] / weights[b].sum() / weights[~b].sum()
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert metrics["btag"]["auc"]["value"] == pytest.approx(expected, abs=5e-4)
    assert roc_auc_score(b, jets["btag"]) > 0.93
    assert metrics["jets"]["b"] == b.sum()
    assert {"plots/purity.png", "plots/mistag_ctag.png", "plots/PTCorrectedMass.png"} <= set(metrics["plots"])
    assert "<b>" not in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize(
    ("flavour", "message"), [(None, "has no true flavours"), (5, "at least two flavours")]
)
def test_a_sample_that_cannot_give_a_purity_is_refused(flavour, message, cli, tmp_path):
    columns = branches(slice(20))
    truth = columns.pop("Jet_flavour")
    path = write(
        tmp_path / "jets.root", columns | ({"Jet_flavour": ak.full_like(truth, flavour)} if flavour else {})
    )
    outcome = cli("flav", "evaluate", path, "--model", "demo-lcfi", "-o", tmp_path / "report")
    assert (outcome.code, message in outcome.err) == (1, True)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("name", "jets"),
    [("delphes_zqq", 3000), ("edm4hep_fcc_2021", 516), ("edm4hep_ww", 26), ("edm4hep_cld_full_sim", 2)],
)
def test_delphes_and_edm4hep_files_score_with_no_branch_map(name, jets, reference_data, cli, tmp_path):
    path, nets = reference_data / f"jets/{name}.root", reference_data / "lcfi/ILD_00"
    assert cli("flav", "score", path, "--model", nets, "-o", tmp_path / "scores.root").code == 0
    with uproot.open(tmp_path / "scores.root") as file:
        scores = file["jets"].arrays(library="np")
    btag, flavour = scores["btag"], scores["flavour"]
    assert np.isfinite(btag).sum() == jets
    assert not (flavour == 5).any() or btag[flavour == 5].mean() > 0.3
    assert not (flavour == 1).any() or btag[flavour == 1].mean() < 0.2


@pytest.mark.parametrize(
    "command",
    [("evaluate", "--model", "demo-lcfi"), ("train", "--tagger", "lcfi", "--set", "training.epochs=1")],
)
def test_a_sector_whose_tracks_stand_out_is_named(command, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hltml.report.Report.figure", lambda *_: None)
    columns = branches()
    columns["Track_z0"] = columns["Track_z0"] + 0.1 * (columns["Track_phi"] < np.pi / 3)
    outcome = cli("flav", *command, write(tmp_path / "jets.root", columns), "-o", tmp_path / "out.onnx")
    assert outcome.code == 0
    assert "The tracks at phi from 0 to 60 degrees stand out" in outcome.err
