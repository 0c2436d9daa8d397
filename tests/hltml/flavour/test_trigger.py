import json

import awkward as ak
import numpy as np
import pytest

import hltml
from hltml.flavour.models import load_tagger
from nn_core import InputError
from support.jets import MARLIN, SGV, branches, write

CHAINS = "chains={b30: {thresholds: 30, cut: 0.7}, b20_j35: {thresholds: 20, jets: [35, 20], max_eta: 1}}"


def jets_of(path):
    events = ak.Array(branches(path=path))
    pt = np.hypot(events.Jet_px, events.Jet_py)
    eta = np.arcsinh(events.Jet_pz / pt)
    return pt, abs(eta), load_tagger("demo-lcfi")(events).btag, events.Jet_flavour == 5


def test_efficiencies_and_rates_are_those_of_counting_by_hand(cli, tmp_path):
    (pt, eta, btag, is_b), weight = jets_of(MARLIN), np.random.default_rng(0).uniform(0.5, 2, 700)
    signal = write(tmp_path / "signal.root", branches() | {"Jet_truePt": 1.3 * pt})
    background = write(tmp_path / "qcd.root", branches(path=SGV) | {"weight": weight})
    words = "--signal", signal, "--background", background, "--cross-section", "3e4", "--luminosity", "1e34"
    assert (
        cli("flav", "trigger", *words, "--model", "demo-lcfi", "--set", CHAINS, "-o", tmp_path / "r").code
        == 0
    )
    metrics = json.loads((tmp_path / "r/metrics.json").read_text())
    found = {name: steps["tag"] for name, steps in metrics["chains"].items()}

    on_plateau = ak.any(is_b & (eta < 2.5) & (1.3 * pt > 36), axis=1)
    fired = ak.any(is_b & (eta < 2.5) & (pt > 30) & (btag >= 0.7), axis=1)
    assert found["b30"]["efficiency"]["value"] == pytest.approx(ak.mean(fired[on_plateau]), abs=1e-5)

    pt, eta, btag, _ = jets_of(SGV)
    pt = pt * (eta < 1)
    fired = ak.any((pt > 20) & (btag >= 0.5), axis=1) & ak.any(pt > 35, axis=1) & ak.all(pt > 20, axis=1)
    assert found["b20_j35"]["rate"]["value"] == pytest.approx(300 * np.average(fired, weights=weight), 1e-4)
    assert {"plots/b30_turn_on.png", "plots/b30_rate.png"} <= set(metrics["plots"])


def test_the_turn_on_rises_where_the_measured_pt_crosses_the_threshold(tmp_path, monkeypatch):
    monkeypatch.setattr("hltml.report.Report.figure", lambda *_: None)
    signal = write(tmp_path / "signal.root", branches() | {"Jet_truePt": 1.1 * jets_of(MARLIN)[0]})
    study = hltml.flav_trigger(signal, SGV, "demo-lcfi", tmp_path / "r", overrides=[CHAINS])
    result = study.chains["b30"]["pt"]
    curve = result.turn_on
    assert np.nan_to_num(curve.values.value).tolist() == (curve.edges[:-1] > 32.9).tolist()
    assert result.rates.values.value[result.rates.edges == 30] == pytest.approx(result.rate.value)


def test_a_working_point_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"chains\.b100\.cut"):
        hltml.flav_trigger(MARLIN, SGV, "demo-lcfi", tmp_path, overrides=["chains.b100.cut=tightest"])
