import json
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

from hltml.jobs import Job
from hltml.report import Report
from hltml.settings import load_settings
from hltml.tau.trigger import calibration, command, trigger
from hltml.tau.trigger.command import TriggerSettings
from nn_core import InputError
from samples.io.writer import write_tree
from samples.tau import ntuple
from support.taus import BACKGROUND, SIGNAL, demo, without_network, write
from tauid.energy_scale import EnergyScale
from tauid.records import from_awkward

PLAIN = ["chains={tau25: {relaxation: none}, tau35_tau25: {relaxation: none, working_point: very_loose}}"]
IN_HERTZ = ["cross_section=1e8", "luminosity=2e34"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The study without its plots."""
    monkeypatch.setattr(command, "write", lambda *_: None)

    def call(*settings, signal=SIGNAL, background=BACKGROUND, energy_scale="none"):
        chosen = [*PLAIN, *settings]
        return trigger(
            signal, background, "demo", tmp_path / "out", energy_scale=energy_scale, overrides=chosen
        )

    return call


def by_event(path):
    candidates = ntuple.read(path)
    return ak.unflatten(candidates, ak.run_lengths(candidates.mcEventNumber))


def saved(path, candidates):
    with write_tree(path, "tree") as out:
        out.append(ntuple.branches(candidates))
    return path


def passing(candidates, identifier="network", point="medium", min_tracks=0):
    decided = replace(demo(), identifier=identifier)(candidates)[f"pass_{point}"]
    return (
        decided
        & (candidates.nTracks >= min_tracks)
        & (candidates.nTracks <= 3)
        & (candidates.nTracksIsolation <= 1)
    )


def test_rates_are_those_of_events_and_in_hertz(run):
    study, jets = run(*IN_HERTZ), by_event(BACKGROUND)
    weight = jets.mcEventWeight[:, 0].to_numpy().astype(float)
    single = ak.any(passing(jets, "bdt", min_tracks=1) & (jets.pt > 25e3), axis=1).to_numpy()
    pt = jets.pt[passing(jets, point="very_loose")]
    pair = ((ak.sum(pt > 25e3, axis=1) > 1) & ak.any(pt > 35e3, axis=1)).to_numpy()
    assert pair.any()
    # 100 microbarn at 2e34 is 2 MHz.
    for found, fired in (
        (study.chains["tau25"].variants[0], single),
        (study.chains["tau35_tau25"].variants[-1], pair),
    ):
        assert found.rate.value == pytest.approx(2e6 * weight[fired].sum() / weight.sum())
        assert found.rate.error == pytest.approx(2e6 * np.linalg.norm(weight[fired]) / weight.sum())
    rates = study.chains["tau25"].rates_without_cuts
    hardest = ak.max(jets.pt, axis=1).to_numpy() / 1000
    assert rates.values.value[50] == pytest.approx(
        2e6 * weight[hardest >= rates.edges[50]].sum() / weight.sum()
    )


def test_efficiency_and_recovery_are_of_true_taus_on_the_plateau(run):
    study, taus = run(), ntuple.read(SIGNAL)
    taus = taus[taus.truthPtVis > 30e3]
    passed = passing(taus) & (taus.pt > 25e3)
    assert study.rate_unit == "relative"
    assert study.chains["tau25"].variants[-1].efficiency.value == pytest.approx(ak.mean(passed))
    for prongs, group, tracks in ((1, "no_track", 0), (3, "two_tracks", 2)):
        expected = ak.mean((passed & (taus.nTracks == tracks))[taus.truthProng == prongs])
        assert study.recovery[prongs].overall[group].value == pytest.approx(expected)


def test_the_same_rejection_cut_passes_as_many_jets_as_the_bdt(run, tmp_path):
    jets = ntuple.read(BACKGROUND)
    jets["mcEventWeight"] = np.ones(len(jets), np.float32)
    study = run(background=saved(tmp_path / "unweighted.root", jets))
    jets = jets[(jets.nTracks >= 2) & (jets.nTracksIsolation <= 1) & (jets.pt > 25e3)]
    point, by_bdt = study.same_rejection["mp"]["medium"], ak.sum(passing(jets, "bdt"))
    assert point.rejection.value == pytest.approx(len(jets) / by_bdt)
    assert ak.sum(demo()(jets).flat_score > point.cut) == pytest.approx(by_bdt, abs=2)

    # A network that has the lower rate at its own working point can afford a looser one.
    bdt, network, _ = study.chains["tau25"].variants
    assert (network.rate.value < bdt.rate.value) == (
        network.efficiency_at_equal_rate.value > network.efficiency.value
    )


def test_events_that_straddle_chunks_count_once_and_whole(run, monkeypatch):
    def figures(study):
        pair = study.chains["tau35_tau25"].variants[-1]
        return [x.value for step in pair.cut_flow.values() for x in step]

    whole, chunks = figures(run()), Job.chunks
    monkeypatch.setattr(Job, "chunks", lambda *arguments: chunks(*arguments, entries=300))
    assert figures(run()) == pytest.approx(whole, rel=1e-12)


def test_events_without_a_candidate_have_their_share_of_the_cross_section(run, tmp_path):
    jets = by_event(BACKGROUND)
    weight = jets.mcEventWeight[:, 0]
    table = {
        f"TauJets.{name}": jets[name] for name in jets.fields if jets[name].ndim == 2 and name[:2] != "mc"
    }
    table |= {
        f"Tau{group.title()}.{name}": jets[group, name]
        for group in ("tracks", "clusters")
        for name in jets[group].fields
    }
    table = {name: ak.concatenate([values, values[:, :0]]) for name, values in table.items()}
    table["TauJets.mcEventWeight"] = ak.concatenate([weight, 3 * weight])
    path = write(tmp_path / "events.root", table, rntuple=True)
    rates = [run(background=file).chains["tau25"].variants[0].rate.value for file in (BACKGROUND, path)]
    assert rates[1] == pytest.approx(rates[0] / 4)


def test_event_numbers_that_are_all_alike_are_refused(run, tmp_path):
    jets = ntuple.read(BACKGROUND)[:500]
    jets["mcEventNumber"] = np.zeros(500, np.int64)
    with pytest.raises(InputError, match="Rates need true event numbers"):
        run(background=saved(tmp_path / "alike.root", jets))


def test_a_fitted_energy_scale_removes_a_bias_and_is_saved(run, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "FEWEST_TAUS", 100)
    taus = ntuple.read(SIGNAL)
    taus["truthPtVis"] = taus.pt * np.float32(1.25)
    study = run(signal=saved(tmp_path / "biased.root", taus), energy_scale="fit")
    assert np.nanmedian(study.response["raw"].median.values.value) == pytest.approx(0.8, abs=0.01)
    assert np.nanmedian(study.response["calibrated"].median.values.value) == pytest.approx(1, abs=0.02)
    scale = EnergyScale.load(tmp_path / "out" / "energy_scale.onnx")
    assert np.median(scale(from_awkward(taus, scale.variables)) / taus.pt.to_numpy()) == pytest.approx(
        1.25, abs=0.02
    )


def test_without_true_pt_or_prongs_the_study_says_so_and_goes_on(run, tmp_path):
    taus = ntuple.read(SIGNAL)
    bare = taus[[name for name in taus.fields if not name.startswith("truth")]]
    study = run(signal=saved(tmp_path / "bare.root", bare), energy_scale="fit")
    assert "no true pT" in " ".join(study.notes)
    assert (study.response, list(study.recovery)) == ({}, [0])


def test_the_command_writes_a_report_in_which_names_stay_text(cli, tmp_path):
    outcome = cli(
        "tau", "trigger", "--signal", SIGNAL, "--background", BACKGROUND, "--model", "demo", "-o", tmp_path,
        "--energy-scale", "demo", "--cross-section", "1e8", "--luminosity", "2e34",
        "--set", "chains={'<b>$x^$': {thresholds: 40}}",
    )  # fmt: skip
    assert outcome.code == 0, outcome.err
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["rate_unit"], list(metrics["chains"])) == ("Hz", ["<b>$x^$"])
    assert "<b>$x" not in (tmp_path / "report.html").read_text()
    assert all((tmp_path / plot).exists() for plot in metrics["plots"])


def test_presets_are_chosen_by_name_and_changed_by_key():
    assert list(load_settings(TriggerSettings, None, ["chains=[tau160, tau25]"]).chains) == [
        "tau160",
        "tau25",
    ]
    (chain,) = load_settings(TriggerSettings, None, ["chains.tau35.min_tracks=1"]).chains.values()
    assert (chain.thresholds, chain.min_tracks) == ((35,), 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["luminosity=2e34"], "needs both"),
        (["luminosity=2", "cross_section=1"], "such as 2e34"),
        (["chains=[tau24]"], "tau24 needs thresholds"),
        (["chains.mine.thresholds=25000"], "less than or equal to 7000"),
    ],
)
def test_settings_in_the_wrong_units_or_half_given_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_settings(TriggerSettings, None, settings)


def test_the_rate_plot_passes_through_the_rate_and_names_who_decides(tmp_path, monkeypatch):
    figures = {}
    monkeypatch.setattr(Report, "figure", lambda _, name, figure, *rest: figures.update({name: figure}))
    model, settings = without_network("1p", tmp_path), ["chains=[tau35_tau25]", *IN_HERTZ]
    study = trigger(SIGNAL, BACKGROUND, model, tmp_path / "out", energy_scale="none", overrides=settings)
    rates = figures["tau35_tau25_rate"]
    for line, variant in zip(rates.marks, study.chains["tau35_tau25"].variants, strict=False):
        assert np.interp(25, line.x, line.y) == pytest.approx(variant.rate.value)
        assert variant.rate.error > 0.5 * variant.rate.value
    assert list(rates.legend)[1] == "RNN (BDT for 1-prong), 1-3 tracks"
    assert list(study.same_rejection) == ["0p", "mp"]
    for points in figures["tau35_tau25_turn_on"].marks:
        assert np.nanmax(points.y_bars) <= 1 + 1e-12
