import pickle
from itertools import permutations

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nn_core
from samples.bundled import bundled
from samples.tau import ntuple
from support.taus import MODEL, SIGNAL, demo
from tauid.chains import Chain, Taus
from tauid.energy_scale import EnergyScale
from tauid.records import from_awkward
from tauid.trigger import Trigger

# For 1-prong taus, the trigger's loose point keeps 99% and its medium one 96.5%.
FAILS_LOOSE, FAILS_MEDIUM, PASSES = 0.005, 0.02, 0.5
ENERGY_SCALE = bundled("tau_energy_scale.onnx")


def fires(pt, tracks=1, isolation=0, flat_score=PASSES, **cuts):
    chain = Chain(thresholds=(25,), **cuts)
    taus = Taus(np.array([pt], float), *np.array([[tracks], [isolation], [flat_score]], np.float32))
    return bool(chain.fires(taus.pt, chain.margin(taus, demo().card) > 1, np.zeros(1, np.intp), 1)[0])


@pytest.mark.parametrize(
    ("relaxation", "tracks", "loose", "dropped"),
    [("run2", 200, 330, 410), (2022, 200, 280, 440), (2023, 200, 200, 430)],
)
def test_cuts_relax_at_the_pt_of_each_year(relaxation, tracks, loose, dropped):
    for edge, fault in [
        (tracks, {"tracks": 0, "min_tracks": 1}),
        (tracks, {"isolation": 2}),
        (loose, {"flat_score": FAILS_MEDIUM}),
        (dropped, {"flat_score": FAILS_LOOSE}),
        (dropped, {"tracks": 4}),
    ]:
        assert not fires(edge - 1, relaxation=relaxation, **fault)
        assert fires(edge + 1, relaxation=relaxation, **fault)
        assert not fires(edge + 1, relaxation="none", **fault)


def test_the_track_rules():
    assert [fires(50, tracks=n) for n in range(5)] == [True, True, True, True, False]
    assert [fires(50, tracks=n, min_tracks=1) for n in range(5)] == [False, True, True, True, False]
    assert [fires(50, isolation=n) for n in range(3)] == [True, True, False]


def test_relaxing_never_tightens_the_very_loose_point():
    assert fires(300, flat_score=0.009, working_point="very_loose")


def test_an_unscored_candidate_fails_even_where_the_identification_is_dropped():
    assert not fires(1000, flat_score=np.nan)
    assert not fires(np.nan)


TAU = st.tuples(st.sampled_from([20.0, 30.0, 40.0, 60.0]), st.sampled_from([np.nan, 0.5, 2.0, 3.0, np.inf]))


@given(
    st.lists(st.lists(TAU, max_size=4), max_size=4),
    st.lists(st.sampled_from([25, 35, 50]), min_size=1, max_size=3),
)
def test_an_event_has_the_margin_of_its_best_assignment_of_taus_to_legs(events, thresholds):
    def best(taus):
        ways = [
            min(margin for _, margin in way)
            for way in permutations([tau for tau in taus if not np.isnan(tau[1])], len(thresholds))
            if all(pt > low for (pt, _), low in zip(way, thresholds, strict=True))
        ]
        return max(ways, default=np.nan)

    pt, margin = np.array([tau for taus in events for tau in taus]).reshape(-1, 2).T
    event = np.repeat(np.arange(len(events)), np.array(list(map(len, events)), int))
    found = Chain(thresholds=thresholds).event_margin(pt, margin, event, len(events))
    np.testing.assert_array_equal(found, list(map(best, events)))


def test_the_trigger_decides_on_events_as_the_model_and_the_cuts_do():
    taus = ntuple.read(SIGNAL)
    events = ak.unflatten(taus[taus.pt < 200e3], ak.run_lengths(taus.mcEventNumber[taus.pt < 200e3]))
    events = ak.concatenate([events[:1, :0], events])
    good = events[demo()(events).pass_medium & (events.nTracks <= 3) & (events.nTracksIsolation <= 1)]
    fired = pickle.loads(pickle.dumps(Trigger(demo())))(events)
    assert fired.tau160.tolist() == ak.any(good.pt > 160e3, axis=1).tolist()
    pair = (ak.sum(good.pt > 25e3, axis=1) >= 2) & ak.any(good.pt > 35e3, axis=1)
    assert fired.tau35_tau25.tolist() == pair.tolist()
    assert 100 < ak.sum(pair) < len(events)


def test_the_bundled_energy_scale_centres_and_narrows_the_response():
    taus, scale = ntuple.read(SIGNAL), EnergyScale.load(ENERGY_SCALE)
    taus = taus[taus.truthPtVis > 30e3]
    columns, true = from_awkward(taus, scale.variables), taus.truthPtVis.to_numpy()
    low, median, high = np.quantile(scale(columns) / true, [0.16, 0.5, 0.84])
    assert median == pytest.approx(1, abs=0.01)
    assert high - low < 0.85 * np.ptp(np.quantile(taus.pt.to_numpy() / true, [0.16, 0.84]))
    by_runtime = nn_core.OnnxRuntime(ENERGY_SCALE)(columns.inputs(scale.model.inputs))["pt"][:, 0]
    np.testing.assert_allclose(scale(columns), by_runtime, rtol=1e-5)


def test_another_model_is_no_energy_scale():
    with pytest.raises(nn_core.LoadError, match="not an energy scale"):
        EnergyScale.load(MODEL)


@pytest.mark.parametrize("cuts", [{"seed": [30, 15]}, {"delta_r": [0.3, 3]}, {"seed": 20, "delta_r": [1, 2]}])
def test_a_seed_and_a_distance_hold_for_the_very_pair_that_fires(cuts):
    rng, chain = np.random.default_rng(0), Chain(thresholds=(35, 25), **cuts)
    event, (pt, seed, margin) = rng.integers(100, size=400), rng.uniform(10, 60, (3, 400))
    eta, phi = rng.uniform(-2, 2, 400), rng.uniform(-np.pi, np.pi, 400)
    (first_seed, second_seed), (near, far) = np.resize(cuts.get("seed", 0), 2), cuts.get("delta_r", (0, 9))
    expected = np.full(101, np.nan)
    for a, b in (pair for k in range(100) for pair in permutations(np.flatnonzero(event == k), 2)):
        distance = np.hypot(eta[a] - eta[b], np.angle(np.exp(1j * (phi[a] - phi[b]))))
        if (
            pt[a] > 35
            and pt[b] > 25
            and seed[a] > first_seed
            and seed[b] > second_seed
            and near < distance < far
        ):
            expected[event[a]] = np.fmax(expected[event[a]], min(margin[a], margin[b]))
    columns = {"TauJets.ptJetSeed": 1000 * seed, "TauJets.eta": eta, "TauJets.phi": phi}
    np.testing.assert_array_equal(chain.event_margin(pt, margin, event, 101, columns), expected)
    np.testing.assert_array_equal(chain.fires(pt, margin > 30, event, 101, columns), expected > 30)
    assert not chain.fires(pt, margin > 99, event, 101, columns).any()


def test_back_to_back_taus_fail_a_cut_on_their_distance():
    taus = ntuple.read(SIGNAL)
    events = ak.unflatten(taus, ak.run_lengths(taus.mcEventNumber))
    chains = {"all": Chain(thresholds=(35, 25)), "near": Chain(thresholds=(35, 25), delta_r=(0.3, 2.5))}
    fired = Trigger(demo(), chains)(events)
    assert ak.all(fired.all[fired.near])
    assert 0 < ak.sum(fired.near) < ak.sum(fired.all) / 2
