import json
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from hltml.jobs import Job
from hltml.report import Report
from hltml.tau.evaluate import EvaluationSettings, evaluate, study
from samples.io.reader import find_chunks
from samples.tau import ntuple
from samples.tau.labelled import Sample
from support.taus import BACKGROUND, SIGNAL, demo, mixed, without_network, write


def evaluated(entries=50_000, **settings):
    samples = [
        Sample(c, path == SIGNAL) for path in (SIGNAL, BACKGROUND) for c in find_chunks(path, entries=entries)
    ]
    with Job() as job:
        return study(job, samples, demo(), EvaluationSettings(**settings)).classes


@pytest.fixture(scope="module")
def classes():
    return evaluated()


def test_the_figures_are_those_of_counting_the_scores():
    measured = evaluated(reweight="none", selection={"max_tracks": 3, "min_pt": 25})["mp"]
    taus, jets = (
        c[(c.nTracks >= 2) & (c.nTracks <= 3) & (c.pt > 25e3)] for c in map(ntuple.read, (SIGNAL, BACKGROUND))
    )
    of_taus, of_jets = demo()(taus), demo()(jets)
    point = measured.points["network"]["medium"]
    assert point.efficiency.value == pytest.approx(
        np.average(of_taus.pass_medium, weights=taus.mcEventWeight)
    )
    assert 1 / point.rejection.value == pytest.approx(
        np.average(of_jets.pass_medium, weights=jets.mcEventWeight), rel=1e-4
    )
    trend, chosen = point.against["pt"], (taus.pt >= 30e3) & (taus.pt < 40e3)
    assert trend.efficiency.value[list(trend.edges).index(30)] == pytest.approx(
        ak.mean(of_taus.pass_medium[chosen])
    )
    labels = np.repeat([1, 0], [len(taus), len(jets)])
    scores, weights = (
        np.r_[of_taus.flat_score, of_jets.flat_score],
        np.r_[taus.mcEventWeight, jets.mcEventWeight],
    )
    assert measured.auc["network"].value == pytest.approx(
        roc_auc_score(labels, scores, sample_weight=weights), abs=1e-3
    )


def test_chunks_add_up_to_the_whole(classes):
    whole, pieces = (each["1p"].points["bdt"]["tight"] for each in (classes, evaluated(entries=1300)))
    assert (pieces.rejection.value, pieces.rejection.error) == pytest.approx(
        (whole.rejection.value, whole.rejection.error)
    )


def test_the_bundled_working_points_meet_their_targets_flat_in_pt_and_pileup(classes):
    for measured in classes.values():
        for points in measured.points.values():
            for point in points.values():
                assert point.efficiency.value == pytest.approx(
                    point.target, abs=0.01 + 3 * point.efficiency.error
                )
            for trend in (points["medium"].against[name] for name in ("pt", "mu")):
                assert trend.chi2 < trend.degrees_of_freedom + 4 * np.sqrt(2 * trend.degrees_of_freedom)


def test_the_bundled_networks_beat_the_bdts(classes):
    for prongs in ("1p", "mp"):
        assert classes[prongs].auc["network"].value > classes[prongs].auc["bdt"].value


def test_the_report_covers_the_classes_that_have_candidates(cli, tmp_path):
    branches = mixed(600)
    one_prong, is_tau = ak.to_numpy(branches["TauJets.nTracks"] == 1), np.arange(1200) < 600
    taus, jets = (
        write(tmp_path / f"{k}.root", {n: x[one_prong & (is_tau == k)] for n, x in branches.items()})
        for k in (1, 0)
    )
    result = cli(
        "tau",
        "evaluate",
        "--signal",
        taus,
        "--background",
        jets,
        "--model",
        "demo",
        "-o",
        tmp_path / "report",
    )
    assert result.code == 0
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert list(metrics["classes"]) == ["1p"]
    assert metrics["classes"]["1p"]["points"]["bdt"]["medium"]["target"] == 0.965
    assert {"plots/1p_roc_high.png", "plots/1p_score_bdt.png", "plots/1p_rejection_mu.png"} < set(
        metrics["plots"]
    )
    assert "no 0-prong taus" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")


def test_the_error_of_the_gain_is_its_spread_over_resampled_candidates():
    gain = evaluated(reweight="none")["mp"].gain["medium"]
    taus, jets = (each[each.nTracks > 1] for each in map(ntuple.read, (SIGNAL, BACKGROUND)))
    scores = [
        [replace(demo(), identifier=choice)(each).flat_score.to_numpy() for each in (taus, jets)]
        for choice in ("bdt", "network")
    ]
    weight, rng, gains = jets.mcEventWeight.to_numpy(), np.random.default_rng(0), []
    for _ in range(200):
        t, j = (rng.integers(len(each), size=len(each)) for each in (taus, jets))
        old, new = (
            weight[j][of_jets[j] > np.quantile(of_taus[t], 0.135)].sum() for of_taus, of_jets in scores
        )
        gains.append(old / new)
    assert gain.error == pytest.approx(np.std(gains), rel=0.4)


def test_a_class_that_the_bdt_decides_for_has_no_network_figures_and_no_gain(tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "figure", lambda _, name, *rest: drawn.append(name))
    drawn, path = [], without_network("1p", tmp_path)
    classes = evaluate(SIGNAL, BACKGROUND, path, tmp_path / "report")
    assert (list(classes["1p"].points), list(classes["1p"].auc), classes["1p"].gain) == (["bdt"], ["bdt"], {})
    assert "1p_score_network" not in drawn and {"1p_score_bdt", "mp_score_network"} < set(drawn)
    assert classes["mp"].gain["medium"].value > 1
