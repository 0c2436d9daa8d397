"""Single particles through the two detector chains."""

import numpy as np
import pytest

from hltml.flavour.simulate import load_geometry
from nn_core import InputError
from samples.bundled import bundled
from samples.simulation.jets import marlin, sgv
from samples.simulation.jets.collisions import convert_photons
from samples.simulation.jets.particles import Particles
from samples.simulation.jets.stepping import digitise, kicks

CHAINS = pytest.mark.parametrize("chain", [sgv, marlin], ids=["sgv", "marlin"])
COUNT, ILD = 3000, load_geometry("ild")


def gun(momentum, cos_theta, *, flight=0.0, pdg=211, count=COUNT):
    """One particle an event, born `flight` mm along its own direction."""
    random = np.random.default_rng(1)
    phi, sin_theta = random.uniform(-3, 3, count), np.sqrt(1 - cos_theta**2)
    direction = np.column_stack([sin_theta * np.cos(phi), sin_theta * np.sin(phi), np.full(count, cos_theta)])
    charge, mass = (random.choice([-1, 1], count), 0.13957) if pdg == 211 else (np.zeros(count, int), 0)
    four = np.column_stack([momentum * direction, np.full(count, np.hypot(momentum, mass))])
    return Particles(np.arange(count), np.full(count, pdg), charge, four, flight * direction)


def track(chain, particles, geometry=ILD):
    return chain.track(geometry, particles, np.random.default_rng(2))


def pulls(particles, tracks, field=3.5):
    """Of particles from the origin."""
    px, py, pz, _ = particles.momentum.T
    pt, zero = np.hypot(px, py), np.zeros(len(px))
    truth = np.column_stack(
        [zero, np.arctan2(py, px), particles.charge * field * 2.99792458e-4 / pt, zero, pz / pt]
    )
    difference = tracks.helix - truth
    difference[:, 1] = (difference[:, 1] + np.pi) % (2 * np.pi) - np.pi
    return (difference / np.sqrt(np.einsum("tii->ti", tracks.covariance)))[tracks.found]


def half_width(values):
    return np.diff(np.percentile(values, [15.87, 84.13], axis=0), axis=0)[0] / 2


KINEMATICS = pytest.mark.parametrize(("momentum", "cos_theta"), [(0.3, 0.1), (1, 0.7), (50, 0.3), (2, -0.97)])


@KINEMATICS
def test_sgv_pulls_are_unit_gaussians(momentum, cos_theta):
    particles = gun(momentum, cos_theta)
    pull = pulls(particles, track(sgv, particles))
    assert pull.shape == (COUNT, 5)
    np.testing.assert_allclose(pull.mean(axis=0), 0, atol=0.07)
    np.testing.assert_allclose(pull.std(axis=0), 1, atol=0.05)
    assert np.abs(pull).max() < 5


@KINEMATICS
def test_marlin_pulls_have_a_unit_core(momentum, cos_theta):
    # The particles scatter in space and know nothing of the fit's derivatives, so this checks those too.
    particles = gun(momentum, cos_theta)
    pull = pulls(particles, track(marlin, particles))
    assert len(pull) > 0.99 * COUNT
    np.testing.assert_allclose(np.median(pull, axis=0), 0, atol=0.1)
    np.testing.assert_allclose(half_width(pull), 1.03, atol=0.1)


def test_marlin_pulls_have_tails_and_hits_get_lost():
    particles = gun(1, 0.3)
    tracks = track(marlin, particles)
    assert 0.005 < np.mean(np.abs(pulls(particles, tracks)[:, 0]) > 4) < 0.03
    assert 0.06 < np.mean(tracks.hits(ILD)[:, 0] < 6) < 0.15


def test_the_fit_to_hits_finds_the_covariance_that_sgv_computes():
    particles = gun(2, 0.5, count=200)
    fast, full = track(sgv, particles), track(marlin, particles)
    same = (fast.surfaces == full.surfaces).all(axis=1)
    np.testing.assert_allclose(
        np.median(np.einsum("tii->ti", full.covariance / fast.covariance)[same], axis=0), 1, atol=0.01
    )


@CHAINS
@pytest.mark.parametrize(("momentum", "cos_theta"), [(0.5, 0.05), (1, 0.05), (1, 0.7), (3, 0.05), (10, 0.5)])
def test_the_d0_resolution_is_near_that_of_ild(chain, momentum, cos_theta):
    ild = np.hypot(3.5, 8.6 / (momentum * (1 - cos_theta**2) ** 0.75))
    assert 1000 * half_width(track(chain, gun(momentum, cos_theta, count=1500)).helix[:, 0]) == pytest.approx(
        ild, rel=0.3
    )


def test_a_track_takes_hits_of_a_close_neighbour():
    alone = gun(1, 0.3, count=500)
    twins = alone[np.repeat(np.arange(500), 2)]
    apart = Particles(np.arange(1000), twins.pdg, twins.charge, twins.momentum, twins.vertex)
    assert np.mean(track(marlin, twins).helix[:, 0] != track(marlin, apart).helix[:, 0]) > 0.02


def test_a_late_decay_leaves_no_inner_hits_and_one_outside_the_tracker_no_track():
    assert track(sgv, gun(5, 0.1, flight=45, count=20)).hits(ILD).tolist() == [[2, 0, 224]] * 20
    for chain in (sgv, marlin):
        assert not track(chain, gun(5, 0.1, flight=1600, count=20)).found.any()


def test_hits_of_a_stiff_track_have_the_layers_radius_and_resolution():
    particles = gun(1000, 0.0)
    hits = digitise(ILD, particles, np.random.default_rng(3))[:, 1]
    np.testing.assert_allclose(np.nanmax(np.abs(np.hypot(hits[:, 0], hits[:, 1]) - 16)), 0, atol=1e-9)
    assert np.nanstd(hits[:, 2]) == pytest.approx(0.0028, rel=0.05)


def test_scattering_has_rutherfords_tail():
    angle = np.linalg.norm(kicks((400_000,), np.random.default_rng(4)), axis=1)
    assert np.sum(angle > 10) / np.sum(angle > 20) == pytest.approx(4, rel=0.25)


def test_photons_convert_as_the_material_says_and_keep_their_energy():
    photons = gun(5, 0.0, pdg=22, count=20_000)
    after = convert_photons(ILD, photons, np.random.default_rng(5))
    inner = (after.pdg == 11) & (np.linalg.norm(after.vertex, axis=1) < 100)
    assert inner.sum() / len(photons) == pytest.approx(7 / 9 * (0.0014 + 6 * 0.00107), rel=0.25)
    assert after.charge.sum() == 0
    np.testing.assert_allclose(np.bincount(after.event, after.momentum[:, 3]), 5)


@CHAINS
@pytest.mark.parametrize(("momentum", "cos_theta"), [(1, 0.3), (10, 0.96)])
def test_another_geometry_has_unit_pulls_in_its_own_field(chain, momentum, cos_theta):
    particles = gun(momentum, cos_theta, count=1500)
    pull = pulls(particles, track(chain, particles, load_geometry("idea")), field=2)
    assert len(pull) > 0.98 * len(particles)
    np.testing.assert_allclose(half_width(pull), 1.03, atol=0.12)


def test_three_equal_layers_without_material_have_the_textbook_errors(tmp_path):
    layers = "kind: silicon, radii: [300, 100, 200], half_length: 500, material: 0.000001"
    (tmp_path / "three.yaml").write_text(f"field: 1\nbarrel: [{{{layers}, resolution: [0.01, 0.02]}}]")
    covariance = track(sgv, gun(1000, 0.0, count=1), load_geometry(tmp_path / "three.yaml")).covariance[0]
    # A parabola through three points, extrapolated with the weights 3, -3, 1; and a straight-line fit.
    assert np.sqrt(covariance[[0, 3], [0, 3]]) == pytest.approx(
        [0.01 * np.sqrt(19), 0.02 * np.sqrt(7 / 3)], rel=1e-3
    )


@CHAINS
def test_moving_the_whole_tracker_moves_the_tracks_the_other_way(chain):
    moved = {"shift": (0.02, 0, -0.03), "rotation": 1e-3}
    layers = {part: [layer | moved for layer in ILD.model_dump()[part]] for part in ("barrel", "disks")}
    particles = gun(20, 0.6, count=500)
    here, there = (track(chain, particles, each).helix for each in (ILD, type(ILD)(field=3.5, **layers)))
    phi, slope = here[:, 1], here[:, 4]
    expected = np.column_stack([0.02 * np.sin(phi), np.full(500, -1e-3), 0.03 + 0.02 * np.cos(phi) * slope])
    assert (np.median(np.abs((there - here)[:, [0, 1, 3]] - expected), axis=0) < [2e-4, 1e-5, 2e-4]).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radii: [14.5]", "radii: [1.45]", "radii"),
        ("radii: [165]", "radii: [60]", "must all differ"),
        ("kind: passive", "kind: vertex", "resolution"),
        ("radii: [39, 164]", "radii: [164, 39]", "inner one"),
        ("field: 3.5", "feild: 3.5", "field"),
    ],
)
def test_a_geometry_that_cannot_be_is_refused(old, new, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(bundled("geometry_ild.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_geometry(tmp_path / "mine.yaml")
