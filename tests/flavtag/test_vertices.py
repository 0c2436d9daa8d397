import numpy as np
import pytest
from scipy import stats

from flavtag import reconstruct
from flavtag.results import Use
from support.toy_jets import AXIS, event_of, prompt, spray


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.mark.parametrize("origin", [(0, 0, 0), (0.4, -1.5, 2.0), (0, 0, 140)])
@pytest.mark.parametrize("field", [2.0, 4.0])
def test_a_cascade_is_found_wherever_the_beams_collide(rng, origin, field):
    b, d = origin + 3 * AXIS, origin + 7 * AXIS + [0, 0.05, 0]
    found = reconstruct(event_of(spray(rng, d, 2) + spray(rng, b, 3) + prompt(rng, origin), field=field))
    np.testing.assert_allclose(found.primary.position, [origin], atol=1e-4)
    np.testing.assert_allclose(found.secondary.position, [b, d], atol=1e-3)
    assert found.vertex.tolist() == [2] * 2 + [1] * 3 + [0] * 4 + [-1] * 8
    assert found.secondary.n_tracks.tolist() == [3, 2]


def test_soft_tracks_are_fitted_as_helices_not_as_lines(rng):
    # 12 mm from the perigee, a track of 0.3 GeV has left its tangent by 250 um.
    found = reconstruct(event_of(spray(rng, 12 * AXIS, 3, momentum=0.3) + prompt(rng)))
    np.testing.assert_allclose(found.secondary.position, [12 * AXIS], atol=1e-3)


def test_fitted_vertices_have_unit_pulls_and_the_right_chi2(rng):
    pulls, chi2 = [], []
    for _ in range(200):
        found = reconstruct(event_of(spray(rng, 25 * AXIS, 4) + prompt(rng), rng)).secondary
        if found.n_tracks.tolist() == [4]:
            factor = np.linalg.cholesky(found.covariance[0])
            pulls.extend(np.linalg.solve(factor, found.position[0] - 25 * AXIS))
            chi2.append(found.chi2[0])
    assert len(chi2) > 170
    assert stats.kstest(pulls, "norm").pvalue > 0.01
    assert stats.kstest(chi2, stats.chi2(5).cdf).pvalue > 0.01


def test_prompt_tracks_seldom_give_a_secondary_vertex(rng):
    counts = [reconstruct(event_of(prompt(rng, count=10), rng)).n_vertices[0] for _ in range(200)]
    assert counts.count(1) > 190


def test_the_primary_is_not_put_on_a_decay_with_more_tracks(rng):
    decay = spray(rng, 3 * AXIS, 6, momentum=6, spread=0.05)
    found = reconstruct(event_of(decay + spray(rng, (0, 0, 0), 4, np.zeros(3), -1, 1.0, 1.0)))
    np.testing.assert_allclose(found.primary.position, 0, atol=1e-3)
    assert (found.use & Use.PRIMARY_FIT != 0).tolist() == [False] * 6 + [True] * 4


def test_nothing_is_found_behind_the_primary(rng):
    assert reconstruct(event_of(spray(rng, -3 * AXIS, 3) + prompt(rng))).n_vertices.tolist() == [1]


def test_a_decay_is_found_in_a_jet_of_500_tracks(rng):
    found = reconstruct(event_of(spray(rng, 4 * AXIS, 4) + prompt(rng, count=496), rng))
    assert found.vertex[:4].tolist() == [found.vertex[0]] * 4
    assert np.linalg.norm(found.secondary.position[found.vertex[0] - 1] - 4 * AXIS) < 0.2
