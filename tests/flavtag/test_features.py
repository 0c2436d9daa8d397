from dataclasses import replace

import numpy as np
import pytest

from flavtag import ChainSettings, Neutrals
from flavtag.chain import run_chain
from flavtag.inputs.variables import JET_QUANTITIES, TRACK_QUANTITIES
from flavtag.records import Depth
from nn_core import InputError
from support.toy_jets import AXIS, Particle, event_of, prompt, spray, two_body, with_tracks

PION = 0.139567


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def described(events, neutrals=False, **settings):
    """The jet's quantities and its tracks' by name, the most displaced track first."""
    chain = ChainSettings(neutrals=neutrals, **settings)
    jet, tracks, *_ = run_chain(events, chain, Depth.PARTICLE_INPUTS)[1].values()
    return (
        {quantity.name: value for quantity, value in zip(JET_QUANTITIES, jet[0], strict=True)},
        {quantity.name: column for quantity, column in zip(TRACK_QUANTITIES, tracks.values.T, strict=True)},
    )


def test_each_column_holds_what_its_name_says(rng):
    events = event_of(two_body(3 * AXIS, 1.8, PION, 12.0) + prompt(rng))
    jet, tracks = described(with_tracks(events, lepton=np.array([13, -13] + [0] * 12)))
    across = np.sqrt(0.81 - PION**2)
    p, energy = np.hypot(6, across), np.hypot(6, 0.9)
    expected = {
        **dict.fromkeys(["muon", "selected", "attached", "in_first", "partners", "displaced"], 1),
        **dict.fromkeys(["electron", "in_primary", "in_later", "in_primary_fit", "v0", "vertex_charge"], 0),
        **dict.fromkeys(["pt_rel", "pt_flight", "pt_displaced"], across),
        **dict.fromkeys(["vertex_mass", "pair_mass", "heaviest_pair", "mass_with_displaced"], 1.8),
        **dict.fromkeys(["vertex_flight", "pair_flight"], 3),
        "momentum_fraction": p / 45,
        "jet_angle": np.arctan2(across, 6),
        "impact_3d": 3 * across / p,
        "chain_fraction": 1,
        "vertex_tracks": 2,
        "vertex_momentum_fraction": 12 / 45,
        "pair_charge": -1,
        "rapidity": np.arctanh(6 / energy),
    }
    assert {name: tracks[name][0] for name in expected} == pytest.approx(expected, rel=0.01, abs=1e-3)
    for name in ("jet_crossing", "flight_crossing"):
        assert tracks[name][0] == pytest.approx(3, rel=0.1)
    assert tracks["jet_forward"][0] > 50 > 1 > tracks["jet_sideways"][0]
    assert tracks["in_primary"][2:].tolist() == [1] * 4
    expected = {"abs_cos_theta": 0.48, "n_tracks": 6, "tight_tracks": 2, "vertexed_mass": 1.8}
    expected |= {"mass_fraction": np.sqrt(45**2 - 44**2) / 45, "flight_jet_angle": 0, "cone3_energy": 0}
    assert {name: jet[name] for name in expected} == pytest.approx(expected, rel=0.01, abs=1e-3)


def test_a_distant_k0s_is_flagged_and_left_out_of_the_displaced_sums(rng):
    jet, tracks = described(event_of(two_body(80 * AXIS, 0.4976, PION, 8.0) + prompt(rng)))
    assert tracks["v0"].tolist() == [1, 1, 0, 0, 0, 0]
    assert jet["loose_tracks"] == 0


def test_neutrals_along_the_flight_add_to_the_decay(rng):
    events = event_of(two_body(3 * AXIS, 1.8, PION, 12.0) + prompt(rng))
    momenta = np.array([2 * AXIS, 3 * AXIS, -9 * AXIS, 7 * AXIS, np.nan * AXIS])
    neutrals = Neutrals(np.array([0, 5]), np.array([0, 0, 0, -1, 0]), momenta, np.arange(5) > 0)
    jet, _ = described(replace(events, neutrals=neutrals), neutrals=True)
    mass = np.sqrt((np.hypot(12, 1.8) + 5) ** 2 - 17**2)
    found = [jet[f"cone0_{name}"] for name in ("neutrals", "energy", "hadron_energy", "mass_with_displaced")]
    assert found == pytest.approx([2, 5, 3, mass], rel=0.01)


def test_a_model_that_needs_neutrals_refuses_events_without(rng):
    with pytest.raises(InputError, match=r"chain\.neutrals=false"):
        described(event_of(prompt(rng)), neutrals=True)


def test_nothing_depends_on_the_azimuth_or_on_where_the_beams_collide(rng):
    particles = spray(rng, 2 * AXIS, 3) + spray(rng, 6 * AXIS, 2) + prompt(rng)
    turn = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])
    moved = event_of(
        [Particle(turn @ p.origin + [0, 0, 30], turn @ p.momentum, p.charge, p.jet) for p in particles]
    )
    moved.jets.momentum[0, :3] = turn @ moved.jets.momentum[0, :3]
    for here, there in zip(described(event_of(particles)), described(moved), strict=True):
        for name in set(here) - {"D0Significance2", "Z0Significance2"}:
            # The prompt tracks miss by rounding alone, so their order is arbitrary.
            np.testing.assert_allclose(
                np.ravel(here[name])[:5], np.ravel(there[name])[:5], 1e-3, 0.02, err_msg=name
            )
