"""Hadron identity, V0s and neutral particles as inputs."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

from flavtag import ChainSettings, Jets, Neutrals
from flavtag.chain import run_chain
from flavtag.inputs.calibration import fit_response, hadron_measurements
from flavtag.inputs.variables import (
    FIRST_WIDTHS,
    JET_QUANTITIES,
    NEUTRAL_QUANTITIES,
    SIGNED,
    TRACK_QUANTITIES,
)
from flavtag.layout import from_awkward
from flavtag.records import Depth
from nn_core import InputError
from support.jets import RESPONSE, branches, measured_as, read
from support.toy_jets import AXIS, Particle, collisions, event_of, prompt, spray, two_body, with_tracks

PION, KAON, PROTON = 0.139567, 0.493677, 0.938272


def described(events, **settings):
    """By input and quantity."""
    inputs = run_chain(events, ChainSettings(**settings), Depth.PARTICLE_INPUTS)[1]
    names = {"jet": JET_QUANTITIES, "tracks": TRACK_QUANTITIES, "neutrals": NEUTRAL_QUANTITIES}
    return {
        key: dict(zip((q.name for q in names[key]), getattr(rows, "values", rows).T, strict=False))
        for key, rows in inputs.items()
    }


@pytest.fixture(scope="module")
def mixture():
    events, rng = from_awkward(ak.Array(branches(slice(300)))), np.random.default_rng(3)
    masses = rng.choice([PION, KAON, PROTON], len(events.tracks), p=[0.72, 0.2, 0.08])
    return measured_as(masses, events, rng)


def test_the_response_is_fitted_without_truth(mixture):
    found = fit_response(hadron_measurements(mixture), ionisation=True, time=True)
    np.testing.assert_allclose(found.ionisation[2:11], RESPONSE.ionisation[2:11], atol=0.01)
    assert found.ionisation_spread == pytest.approx(0.02, rel=0.15)
    assert (found.time_offset, found.time_resolution) == pytest.approx((0.5, 0.03), abs=0.004)


def test_the_curve_is_not_dragged_down_where_most_tracks_are_kaons():
    rng, knots = np.random.default_rng(0), np.arange(-1, 7, 0.5)
    curve = np.minimum(0.12 * knots, 0.48 + 0.06 * (knots - 4)).clip(max=0.55)
    momentum = np.exp(rng.uniform(np.log(0.3), np.log(60), 12_000))
    beta_gamma = momentum / np.where(rng.random(len(momentum)) < 0.1 + momentum / 70, KAON, PION)
    value = np.exp(np.interp(np.log(beta_gamma), knots, curve) + rng.normal(0, 0.02, len(momentum)))
    value *= 1 + beta_gamma**-2
    found = fit_response(np.c_[momentum, value, 0.02 * value, value, value], ionisation=True, time=False)
    np.testing.assert_allclose(found.ionisation[4:14], curve[4:14], atol=0.004)


@pytest.mark.parametrize("unused", [{}, {"ionisation_spread": 0}, {"time_resolution": 0}])
def test_either_measurement_tells_kaons_and_protons_from_pions(unused):
    rng = np.random.default_rng(1)
    events = event_of(spray(rng, (0, 0, 0), 3, momentum=0.5, spread=0.05) + prompt(rng, count=0))
    events = measured_as(np.array([PION, KAON, PROTON] + [PION] * 8), events)
    events = with_tracks(events, extras={"which": np.arange(11)})
    chain = ChainSettings(hadrons=RESPONSE.model_copy(update=unused), track_branches="which")
    rows = run_chain(events, chain, Depth.PARTICLE_INPUTS)[1]["tracks"].values
    columns = [[q.name for q in TRACK_QUANTITIES].index(name) for name in ("kaon", "proton")]
    np.testing.assert_allclose(rows[np.argsort(rows[:, -1])][:, columns], [[0, 0], [1, 0], [0, 1]], atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"ionisation": None}, "no track has it.*input.ionisation=false"),
        (lambda t: {"flight": 0 * t.flight}, "no track has it.*input.time=false"),
        (lambda t: {"ionisation": t.ionisation * 1.2}, "Track_ionisation is mostly"),
        (lambda t: {"flight": t.flight * [1e3, 1]}, "Track_time is mostly"),
    ],
)
def test_measurements_that_are_missing_or_in_other_units_are_refused(mixture, change, message):
    assert described(mixture, hadrons=RESPONSE)["tracks"]["kaon"].mean() == pytest.approx(0.17, abs=0.04)
    with pytest.raises(InputError, match=message):
        described(with_tracks(mixture, **change(mixture.tracks)), hadrons=RESPONSE)


def test_times_in_other_units_are_refused_in_training(mixture):
    with pytest.raises(InputError, match="must be in ns"):
        fit_response(hadron_measurements(mixture) * [1, 1, 1, 1e3, 1], ionisation=False, time=True)


@pytest.mark.parametrize(("flight", "mass", "found"), [(20, 0.4976, 2), (900, 0.4976, 2), (900, 0.6, 0)])
def test_a_k0s_is_found_anywhere_in_the_tracker(flight, mass, found):
    rng = np.random.default_rng(2)
    inputs = described(event_of(two_body(flight * AXIS, mass, PION, 18.0) + prompt(rng)))
    assert inputs["tracks"]["in_k0s"].sum() == found
    assert inputs["tracks"]["v0_flight"].max() == pytest.approx(flight * found / 2, rel=0.01)
    assert inputs["jet"]["leading_strange_fraction"] == pytest.approx(0.4 * found / 2, abs=0.03)


def test_the_hardest_neutral_particles_of_the_jet_have_rows():
    sizes = np.random.default_rng(0).permutation(np.arange(1, 31)) / 10
    neutrals = Neutrals(np.array([0, 30]), np.where(sizes == 3, -1, 0), sizes[:, None] * AXIS, sizes > 2.75)
    inputs = described(replace(event_of(prompt(np.random.default_rng(0))), neutrals=neutrals), neutrals=True)
    np.testing.assert_allclose(45 * inputs["neutrals"]["momentum_fraction"], np.arange(29, 13, -1) / 10, 1e-6)
    assert inputs["neutrals"]["hadron"].tolist() == [1, 1] + [0] * 14
    assert inputs["jet"]["n_neutrals"] == 29


@pytest.mark.parametrize(
    ("second", "tracks", "neutrals"),
    [((*(-44 * AXIS), 45), [4, 3 + 2], [2 + 1, 1]), ((*(-44 * AXIS), np.nan), [4 + 2, 0], [2, 0])],
    ids=["sound", "broken"],
)
def test_particles_count_for_the_nearest_axis_of_a_sound_jet(second, tracks, neutrals):
    rng = np.random.default_rng(0)
    strays, own = spray(rng, (0, 0, 0), 2, -AXIS, jet=0), spray(rng, (0, 0, 0), 3, -AXIS, jet=1)
    sides, jets = np.array([1, 1, 1, -1, -1]), np.array([0, 0, 1, 1, -1])
    events = replace(
        event_of(prompt(rng) + strays + own),
        jets=Jets(np.array([0, 2]), np.array([(*(44 * AXIS), 45), second])),
        neutrals=Neutrals(np.array([0, 5]), jets, sides[:, None] * AXIS, np.zeros(5, bool)),
    )
    found = described(events, neutrals=True)["jet"]
    assert np.nan_to_num(found["nearest_tracks"]).tolist() == tracks
    assert np.nan_to_num(found["nearest_neutrals"]).tolist() == neutrals


def test_tracks_of_other_collisions_count_for_no_axis():
    hard, soft = collisions()
    assert described(event_of(hard + soft))["jet"]["nearest_tracks"] == 8


def test_only_the_signed_quantities_change_with_all_charges():
    rng = np.random.default_rng(5)
    particles = spray(rng, 3 * AXIS, 3) + prompt(rng)
    masses = np.array([KAON] + [PION] * 14)
    here, mirrored = (
        described(measured_as(masses, event_of(each)), hadrons=RESPONSE)["jet"]
        for each in (particles, [Particle(p.origin, p.momentum, -p.charge, p.jet) for p in particles])
    )
    for name in [quantity.name for quantity in JET_QUANTITIES[FIRST_WIDTHS[0] :]]:
        assert mirrored[name] == pytest.approx(-here[name] if name in SIGNED else here[name], abs=0.02), name
    assert here["b_vertex_charge"] == 1


@pytest.mark.parametrize("name", ["delphes_zqq", "edm4hep_ww"])
def test_idea_files_give_their_cards_timing_and_a_relativistic_rise(reference_data, name):
    found = fit_response(hadron_measurements(read(reference_data / f"jets/{name}.root")), True, True)
    assert (found.time_offset, found.time_resolution) == pytest.approx((0, 0.03), abs=0.006)
    assert 0.2 < found.ionisation[10] - found.ionisation[5] < 0.4
