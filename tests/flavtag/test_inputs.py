import math

import numpy as np
import pytest
from scipy import special, stats

from flavtag import ChainSettings, reconstruct
from flavtag.inputs.resolution import EDGES, fit_resolution
from flavtag.results import INPUTS, Use
from flavtag.settings import Resolution
from nn_core import InputError
from support.toy_jets import AXIS, Particle, event_of, prompt, spray, two_body, with_tracks

PION = 0.139567


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def inputs_of(events, settings=None):
    return dict(zip(INPUTS, reconstruct(events, settings).inputs[0].tolist(), strict=True))


def test_a_fully_seen_decay_gives_its_length_mass_and_momentum(rng):
    found = inputs_of(event_of(two_body(2 * AXIS, 1.8, PION, 12.0) + prompt(rng)))
    expected = {"NumVertices": 2, "NumTracksInVertices": 2, "DecayLength": 2, "RawMomentum": 12}
    expected |= {"PTCorrectedMass": 1.8, "SecondaryVertexProbability": 1, "JetEnergy": 45}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=2e-3)


def test_momentum_across_the_flight_is_added_to_the_mass(rng):
    across = np.cross(AXIS, [0, 0, 1]) / np.hypot(*AXIS[:2])
    found = inputs_of(event_of(two_body(10 * (AXIS + 0.05 * across), 1.8, PION, 12.0) + prompt(rng)))
    # The vertex errors let the axis tilt back by up to 2 * 8 um in 10 mm.
    assert math.hypot(1.8, 0.57) + 0.57 < found["PTCorrectedMass"] < math.hypot(1.8, 0.6) + 0.6


def test_the_decay_length_is_the_most_significant_step_not_the_whole_flight(rng):
    found = inputs_of(event_of(spray(rng, 2 * AXIS, 3) + spray(rng, 11 * AXIS, 3) + prompt(rng)))
    assert (found["DecayLength"], found["NumTracksInVertices"]) == pytest.approx((9, 6), abs=1e-3)


def test_the_c_vertex_charge_leaves_out_the_first_half_of_the_flight(rng):
    particles = spray(rng, 3 * AXIS, 3) + spray(rng, 8 * AXIS, 2) + prompt(rng)
    assert reconstruct(event_of(particles)).vertex_charge.tolist() == [[1, 0]]


def test_significances_are_positive_ahead_of_the_primary_and_negative_behind(rng):
    ahead, behind = spray(rng, 2 * AXIS, 1, spread=0.3), spray(rng, -2 * AXIS, 1, spread=0.3)
    events = event_of(ahead + behind + prompt(rng, count=60))
    expected = np.abs(events.tracks.helix[:2, 0]) / 0.005 * [1, -1]
    np.testing.assert_allclose(reconstruct(events).significance[:2, 0], expected, rtol=0.1)


@pytest.mark.parametrize(
    ("mass", "daughter", "vetoed"),
    [(0.4976, PION, True), (0.45, PION, False), (0.55, PION, False), (0.018, 0.000511, True)],
)
def test_k0s_decays_and_conversions_do_not_lead(rng, mass, daughter, vetoed):
    events = event_of(two_body(15 * AXIS, mass, daughter, 3.0) + prompt(rng))
    assert (reconstruct(events).use[:2] & Use.VETOED != 0).tolist() == [vetoed] * 2
    assert (inputs_of(events)["D0Significance1"] < 1) == vetoed


def test_the_joint_probability_combines_the_tracks_as_fisher_does(rng):
    events = event_of(spray(rng, 0.1 * AXIS, 2) + prompt(rng), rng)
    shapes = (1.1, 0.1, 0.3, 0.05, 0.02), (0.9, 0.2, 0.4, 0.1, 0.03)
    found = reconstruct(events, ChainSettings(resolution=Resolution(rphi=shapes[0], z=shapes[1])))
    for column, (p0, p1, p2, p3, p4) in enumerate(shapes):
        s = np.array([0, 200, *np.abs(found.significance[:6, column])])
        tail = special.erfc(s / (math.sqrt(2) * p0)) + p1 * np.exp(-p2 * s) + p3 * np.exp(-p4 * s)
        expected = stats.combine_pvalues((tail[2:] - tail[1]) / (tail[0] - tail[1])).pvalue
        assert found.inputs[0, column] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("others", [0, 1, 8])
def test_a_jet_without_tracks_gets_the_sentinels(rng, others):
    events = event_of(prompt(rng, count=0)[:others])
    assert reconstruct(events).inputs.tolist() == [[-1, -1, *[-100] * 4, *[0] * 8, 1, 45]]


@pytest.mark.parametrize(
    ("hits", "momentum", "selected", "leads"),
    [
        ((6, 0, 0), 1.5, True, True),
        ((4, 0, 200), 1.5, True, False),
        ((4, 0, 200), 2.5, True, True),
        ((0, 3, 0), 5.0, True, False),
        ((2, 2, 19), 5.0, False, False),
        ((-1, -1, -1), 1.5, True, True),
    ],
)
def test_hit_counts_decide_which_tracks_are_used(rng, hits, momentum, selected, leads):
    track = Particle(np.zeros(3), momentum * AXIS, 1)
    events = with_tracks(event_of([track, *prompt(rng, count=0)]), hits=np.array([hits] * 9))
    found = reconstruct(events)
    assert bool(found.use[0] & Use.INPUTS) == selected
    assert found.input("Momentum1")[0] == pytest.approx(momentum * leads)


def test_the_resolution_fit_recovers_a_known_mixture(rng):
    parts = (
        np.abs(rng.normal(0, 1.1, 400_000)),
        rng.exponential(1 / 0.4, 80_000),
        rng.exponential(1 / 0.015, 40_000),
    )
    counts = np.histogram(np.concatenate(parts), EDGES)[0]
    assert fit_resolution(np.array([counts, counts])).z == pytest.approx(
        (1.1, 0.2, 0.4, 0.1, 0.015), rel=0.04
    )


def test_the_resolution_fit_refuses_too_few_tracks():
    with pytest.raises(InputError, match="more events"):
        fit_resolution(np.ones((2, len(EDGES) - 1)) / 2)
