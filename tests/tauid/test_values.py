"""Values that cannot be right, in the bundled identifier and in one of format 1."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import nn_core
from nn_core import InputError
from samples.bundled import bundled
from support.taus import MODEL, assert_same, demo, mixed, nested, replaced, scored
from tauid import Identifier, Trigger
from tauid.energy_scale import EnergyScale
from tauid.records import from_awkward

LARGEST = float(np.finfo(np.float32).max)
UNSCORED, NETWORK, BDT = range(3)
BRANCHES = mixed()
PRONGS = BRANCHES["TauJets.nTracks"].to_numpy()


@cache
def format_1():
    return Identifier.load(Path(__file__).parent / "data" / "identifier_v1.onnx")


@cache
def deployed():
    return nn_core.OnnxRuntime(MODEL)


def with_one(name, prongs, value):
    few = (ak.num(BRANCHES["TauTracks.pt"]) <= 10) & (ak.num(BRANCHES["TauClusters.et"]) <= 6)
    victim = int(np.flatnonzero(few & (prongs == PRONGS))[0])
    return victim, BRANCHES | {name: replaced(BRANCHES[name], victim, value)}


@pytest.mark.parametrize(
    ("name", "prongs", "value", "decider"),
    [
        ("TauJets.EMPOverTrkSysP", 1, -1111, UNSCORED),
        ("TauJets.ptRatioEflowApprox", 3, -1111, UNSCORED),
        ("TauJets.centFrac", 1, 80, UNSCORED),
        ("TauJets.etOverPtLeadTrk", 1, 9999, UNSCORED),
        ("TauJets.trFlightPathSig", 3, -999, UNSCORED),
        ("TauJets.mu", 1, -1, UNSCORED),
        ("TauJets.mEflowApprox", 3, LARGEST, UNSCORED),
        ("TauJets.mEflowApprox", 1, LARGEST, BDT),
        ("TauJets.dRmax", 1, -1111, BDT),
        ("TauJets.SumPtTrkFrac", 3, 1.5, BDT),
        ("TauTracks.d0", 1, -999, BDT),
        ("TauTracks.dPhi", 3, -999, BDT),
        ("TauTracks.nSCTHitsPlusDeadSensors", 1, -1, BDT),
        ("TauClusters.CENTER_LAMBDA", 1, 9999, BDT),
        ("TauJets.innerTrkAvgDist", 1, -1111, NETWORK),
        ("TauJets.absipSigLeadTrk", 3, -1111, NETWORK),
    ],
)
def test_an_impossible_value_rules_out_the_classifiers_that_read_it(name, prongs, value, decider):
    victim, branches = with_one(name, prongs, value)
    for identifier in (demo(), format_1()):
        found, clean = scored(branches, identifier), scored(BRANCHES, identifier)
        expected = {NETWORK: clean, BDT: scored(BRANCHES, replace(identifier, identifier="bdt"))}.get(decider)
        assert found["identifier"][victim] == decider
        np.testing.assert_equal(found["score"][victim], expected["score"][victim] if expected else np.nan)
        assert found["pass_very_loose"][victim] == bool(expected and expected["pass_very_loose"][victim])
        np.testing.assert_array_equal(*(np.delete(each["score"], victim) for each in (found, clean)))
    inputs = from_awkward(nested(branches), demo().variables).inputs(demo().model.inputs)
    assert deployed()(inputs)["identifier"][victim] == decider
    assert deployed()({name: x[victim : victim + 1] for name, x in inputs.items()})["identifier"] == decider


def test_the_sentinels_of_a_clean_sample_are_scored():
    assert ak.all(BRANCHES["TauJets.EMPOverTrkSysP"][PRONGS == 0] == -1111) and (PRONGS == 0).any()
    _, branches = with_one("TauJets.ChPiEMEOverCaloEME", 1, -1111)
    for identifier in (demo(), format_1()):
        assert set(scored(branches, replace(identifier, identifier="bdt"))["identifier"]) == {BDT}


@pytest.mark.parametrize(
    ("name", "value"), [("TauJets.pt", 5e6), ("TauJets.pt", 8e3), ("TauJets.mu", 200), ("TauTracks.d0", 300)]
)
def test_a_possible_value_far_from_training_is_scored_and_marked(name, value):
    victim, branches = with_one(name, 1, value)
    found = scored(branches)
    assert found["identifier"][victim] == NETWORK
    assert np.flatnonzero(found["far_out"]).tolist() == [victim]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("TauClusters.SECOND_R", lambda x: 0 * x, "is 0 in .* varied in training"),
        ("TauJets.mEflowApprox", lambda x: 0 * x + 800, "is 800 in"),
        ("TauTracks.nSCTHitsPlusDeadSensors", lambda x: 0 * x, "is 0 in"),
        ("TauJets.centFrac", lambda x: 100 * x, "is impossible"),
        ("TauJets.SumPtTrkFrac", lambda x: 100 * x, "is impossible"),
        ("TauJets.centFrac", lambda x: np.r_[0.5, np.full(len(x) - 1, -1111)], "is impossible"),
        ("TauJets.EMPOverTrkSysP", lambda x: 0 * x - 1111, "is impossible"),
        ("TauTracks.dPhi", lambda x: 1000 * x, "is impossible"),
    ],
)
def test_a_constant_or_mostly_impossible_input_is_refused_by_name(name, change, message):
    for identifier in (demo(), format_1()):
        with pytest.raises(InputError, match=f"{name} {message}"):
            scored(BRANCHES | {name: change(BRANCHES[name])}, identifier)


def test_what_may_well_be_constant_is_scored():
    candidates = nested(BRANCHES)
    assert ak.all(demo()(ak.with_field(candidates, 40.0, "mu")).identifier == NETWORK)
    assert ak.all(demo()(candidates[[5] * 400]).identifier == NETWORK)
    assert ak.sum(demo()(ak.mask(candidates, np.arange(300) < 20)).identifier) == 20
    isolated = ak.with_field(candidates, 0.0, "SumPtTrkFrac")
    assert ak.all(replace(demo(), check_units=False)(isolated).identifier == NETWORK)


def test_angles_from_0_to_two_pi_are_wrapped():
    turned = {name: BRANCHES[name] % np.float32(2 * np.pi) for name in ("TauTracks.dPhi", "TauClusters.dPhi")}
    np.testing.assert_allclose(scored(BRANCHES | turned)["score"], scored(BRANCHES)["score"], atol=1e-4)


def test_the_deployed_file_gives_no_network_an_angle_beyond_pi():
    inputs = from_awkward(nested(BRANCHES), demo().variables).inputs(demo().model.inputs)
    clean, tracks = deployed()(inputs), inputs["tracks"]
    angles = tracks.values[:, demo().model.inputs["tracks"].variables.index("dPhi")]
    angles %= np.float32(2 * np.pi)
    found, by_bdt = deployed()(inputs), scored(BRANCHES, replace(demo(), identifier="bdt"))
    fallen = found["identifier"][:, 0] == BDT
    assert 0.3 < fallen.mean() < 1
    np.testing.assert_allclose(found["score"][~fallen], clean["score"][~fallen], atol=1e-6)
    np.testing.assert_allclose(found["score"][fallen, 0], by_bdt["score"][fallen], atol=1e-5)


def test_the_rule_changes_no_score_of_a_clean_candidate():
    inputs = from_awkward(nested(BRANCHES), format_1().variables).inputs(format_1().model.inputs)
    stored, found = format_1().model(inputs), scored(BRANCHES, format_1())
    expected = {name: stored[name][:, 0] for name in ("score", "flat_score", "identifier")}
    assert_same(found, found | expected | {"pass_medium": stored["pass"][:, 2] > 0})


def test_the_energy_scale_calibrates_nothing_impossible():
    scale = EnergyScale.load(bundled("tau_energy_scale.onnx"))
    victim, branches = with_one("TauJets.innerTrkAvgDist", 1, -1111)
    assert np.flatnonzero(np.isnan(scale(from_awkward(nested(branches), scale.variables)))).tolist() == [
        victim
    ]


def test_a_sentinel_passes_no_isolation_cut():
    trigger = Trigger(demo())
    victim = int(np.flatnonzero(trigger(nested(BRANCHES)).tau25 & (BRANCHES["TauJets.pt"] < 1e5))[0])
    name = "TauJets.nTracksIsolation"
    assert not trigger(nested(BRANCHES | {name: replaced(BRANCHES[name], victim, -1111)})).tau25[victim]
    with pytest.raises(InputError, match="nTracksIsolation is impossible"):
        trigger(nested(BRANCHES | {name: np.full(300, -999)}))
