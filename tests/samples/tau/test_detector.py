import numpy as np
import pytest
from scipy.integrate import solve_ivp

from samples.simulation.tau.calorimeter import read_calorimeter
from samples.simulation.tau.cells import region_cells
from samples.simulation.tau.tracker import find_tracks
from samples.simulation.tau.transport import (
    ELECTROMAGNETIC,
    HADRON,
    IMPACT,
    MUON,
    PARTICLE,
    impacts,
    interact,
)
from support.regions import groups, one_each, records
from tauid.regions import AXIS

DISPLACED = {"pt": 1500, "phi": 2.5, "x": -8, "y": 9, "z": 20, "kind": MUON, "last_radius": np.inf}


def copies(row, count):
    return one_each(np.repeat(records(PARTICLE, [{"last_radius": np.inf} | row]), count))


def follow(particle, until, sense=1):
    """Integrate the Lorentz force of 2 T along the transverse path; the state is x, y, z, phi."""

    def slope(_, state):
        turn = -0.2998 * 2 * particle["charge"] / particle["pt"]
        return [np.cos(state[3]), np.sin(state[3]), np.sinh(particle["eta"]), turn]

    def stop(_, state):
        return until(*state)

    stop.terminal = True
    start = [particle[name] for name in ("x", "y", "z", "phi")]
    return solve_ivp(slope, (0, sense * 1e4), start, events=stop, rtol=1e-9, atol=1e-9).y[:, -1]


@pytest.mark.parametrize("charge", [-1, 0, 1])
@pytest.mark.parametrize("eta", [0.4, -2.3])
def test_particles_reach_the_calorimeter_where_the_field_takes_them(charge, eta):
    particle = DISPLACED | {"charge": charge, "eta": eta}
    x, y, z, _ = follow(particle, lambda x, y, z, _: max(np.hypot(x, y) - 1500, abs(z) - 3700))
    (found,) = impacts(groups(PARTICLE, [particle])).values
    assert (found["eta"], found["phi"]) == pytest.approx(
        (np.arcsinh(z / np.hypot(x, y)), np.arctan2(y, x)), abs=1e-5
    )


@pytest.mark.parametrize("charge", [-1, 1])
def test_impact_parameters_scatter_about_the_closest_approach_as_their_errors_say(charge):
    particle = DISPLACED | {"charge": charge, "eta": 0.8}
    x, y, z, phi = follow(particle, lambda x, y, _, phi: x * np.cos(phi) + y * np.sin(phi), sense=-1)
    tracks = find_tracks(copies(particle, 4000), np.random.default_rng(1)).values
    for name, true in (("d0", y * np.cos(phi) - x * np.sin(phi)), ("z0", z)):
        pull = np.quantile((tracks[name] - true) / tracks[f"{name}_error"], [0.16, 0.5, 0.84])
        assert pull == pytest.approx([-1, 0, 1], abs=0.1)


def test_secondaries_carry_the_momentum_of_what_interacted():
    for kind, charge in ((ELECTROMAGNETIC, 0), (HADRON, 1)):
        after = interact(copies({"pt": 10e3, "kind": kind, "charge": charge}, 500), np.random.default_rng(1))
        assert len(after.values) > 600
        assert after.values["pt"][np.isinf(after.values["last_radius"])].sum() == pytest.approx(500 * 10e3)


def test_pions_are_lost_more_often_than_muons_and_most_in_the_forward_material():
    def efficiency(kind, eta):
        rng = np.random.default_rng(2)
        particles = interact(copies({"pt": 10e3, "eta": eta, "charge": 1, "kind": kind}, 3000), rng)
        tracks = find_tracks(particles, rng).values
        return np.sum(tracks["enough_hits"] & (tracks["pt"] > 9e3)) / 3000

    assert 1 > efficiency(MUON, 0) > efficiency(HADRON, 0) + 0.03 > efficiency(HADRON, 2) + 0.06 > 0.8


def test_a_late_conversion_has_no_inner_hits():
    electron = {"pt": 5e3, "x": 100, "charge": 1, "kind": ELECTROMAGNETIC}
    tracks = find_tracks(copies(electron, 500), np.random.default_rng(3)).values
    assert np.median(tracks["nPixelHitsPlusDeadSensors"]) == 1
    assert tracks["nIBLHitsAndExp"].mean() < 0.2


def shoot(*particles, count=150):
    """The seeds and the hardest cluster of each of `count` regions, without pile-up."""
    jets = records(AXIS, [{"eta": 0.3, "phi": 3.1}] * count)
    rows = [{"eta": 0.3, "phi": 3.1} | particle for particle in particles]
    hard, pileup = groups(IMPACT, *[rows] * count), groups(IMPACT, *[[]] * count)
    seeds, clusters, _ = read_calorimeter(
        jets, hard, pileup, np.zeros(count), region_cells(), np.random.default_rng(4)
    )
    return seeds, [
        np.sort(clusters.values[a:b], order="et")[::-1] for a, b in zip(*clusters[1:], strict=True)
    ]


def test_photons_are_measured_better_than_pions_and_shower_earlier_and_narrower():
    found = {}
    for kind in (ELECTROMAGNETIC, HADRON):
        seeds, clusters = shoot({"energy": 50e3 * np.cosh(0.3), "kind": kind})
        assert np.median(seeds["pt"]) == pytest.approx(50e3, rel=0.08)
        assert np.median(seeds["eta"]) == pytest.approx(0.3, abs=0.005)
        hardest = np.array([own[0] for own in clusters])
        moments = [np.median(hardest[name]) for name in ("CENTER_LAMBDA", "SECOND_R", "SECOND_LAMBDA")]
        found[kind] = np.array([seeds["pt"].std(), *moments])
    assert (2 * found[ELECTROMAGNETIC] < found[HADRON]).all()


@pytest.mark.parametrize(("apart", "count"), [(0.01, 1), (0.12, 2)])
def test_two_photons_give_two_clusters_only_when_they_are_apart(apart, count):
    photon = {"energy": 20e3, "kind": ELECTROMAGNETIC}
    _, clusters = shoot(photon, photon | {"phi": 3.1 + apart - 2 * np.pi}, count=30)
    assert np.median([np.sum(own["et"] > 3e3) for own in clusters]) == count


def test_noise_alone_seldom_makes_a_cluster():
    assert np.mean([len(own) for own in shoot()[1]]) < 0.05
