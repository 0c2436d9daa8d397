from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flavtag import Neutrals, reconstruct
from flavtag.results import Use
from hltml.flavour.models import load_tagger
from nn_core import InputError
from support.toy_jets import AXIS, event_of, prompt, spray, with_tracks

RNG = np.random.default_rng(7)
PARTICLES = spray(RNG, 3 * AXIS, 4) + prompt(RNG)


@pytest.fixture(scope="module", params=["demo", "demo-lcfi"])
def tagger(request):
    return load_tagger(request.param)


def changed(events, name, index, value):
    array = getattr(events.tracks, name).copy()
    array[index] = value
    return with_tracks(events, **{name: array})


@pytest.mark.parametrize(
    ("name", "index", "value", "broken"),
    [
        ("helix", (0, 0), np.nan, True),
        ("helix", (0, 1), np.inf, True),
        ("helix", (0, 2), 0.0, True),
        ("covariance", (0, 0), 0.0, True),
        ("covariance", (0, 9), -1e-5, True),
        ("covariance", (0, 6), 1e-4, True),
        ("covariance", (0, 13), np.nan, True),
        ("helix", (0, 0), -999, True),
        ("helix", (0, 1), 57.0, True),
        ("helix", (0, 3), -1111, True),
        ("helix", (0, 4), 9999, True),
        ("charge", 0, -999, True),
        ("charge", 0, 0, False),
    ],
)
def test_a_bad_track_or_a_v0_costs_that_track_alone(tagger, name, index, value, broken):
    tagged = tagger.run(changed(event_of(PARTICLES), name, index, value))
    assert tagged.reconstruction.use[0] == (Use.BROKEN if broken else 0)
    np.testing.assert_array_equal(tagged.tags, tagger.run(event_of(PARTICLES[1:])).tags)


def test_a_track_that_is_listed_twice_counts_once(tagger):
    twice = tagger.run(event_of([*PARTICLES, PARTICLES[0]]))
    np.testing.assert_array_equal(twice.tags, tagger.run(event_of(PARTICLES)).tags)


def test_a_track_that_is_listed_outside_its_jet_too_counts_once_in_the_primary_fit():
    once = reconstruct(event_of(PARTICLES))
    twice = reconstruct(changed(event_of([*PARTICLES, PARTICLES[4]]), "jet", -1, -1))
    assert once.use[4] & twice.use[4] & twice.use[-1] & Use.PRIMARY_FIT
    assert twice.primary.n_tracks == once.primary.n_tracks
    np.testing.assert_allclose(twice.primary.covariance, once.primary.covariance, rtol=1e-6, atol=1e-15)


def test_the_order_of_the_tracks_does_not_matter(tagger):
    events = event_of(PARTICLES, np.random.default_rng(0))
    names = ("jet", "charge", "helix", "covariance")
    reverse = with_tracks(events, **{name: getattr(events.tracks, name)[::-1] for name in names})
    np.testing.assert_array_equal(tagger.run(reverse).tags, tagger.run(events).tags)


@pytest.mark.parametrize(
    "momentum",
    [[np.nan, 1, 1, 5], [1, 1, 1, np.inf], [0, 0, 0, 0], [1, 1, 1, -5], [30, 20, 20, 0], [-99, 1, 1, 120]],
)
def test_a_jet_without_a_momentum_passes_no_cut(tagger, momentum):
    events = event_of(PARTICLES)
    tagged = tagger.run(replace(events, jets=replace(events.jets, momentum=np.array([momentum], float))))
    assert np.isnan(tagged.tags).all()
    assert tagged.reconstruction.n_vertices.tolist() == [0]


@pytest.mark.parametrize("field", [0.0, np.nan, 35.0, -999.0])
def test_an_event_without_a_field_passes_no_cut(tagger, field):
    assert np.isnan(tagger.run(replace(event_of(PARTICLES), field=np.array([field]))).tags).all()


@settings(max_examples=150)
@given(
    changes=st.lists(
        st.tuples(
            st.sampled_from(["helix", "covariance"]),
            st.integers(0, 9),
            st.integers(0, 14),
            st.floats(width=32),
        ),
        max_size=6,
    ),
    scale=st.integers(-30, 12),
    count=st.integers(10, len(PARTICLES)),
)
def test_wild_tracks_still_give_tags_between_0_and_1(tagger, changes, scale, count):
    events = event_of(PARTICLES[:count])
    events = changed(events, "covariance", slice(0, 2), events.tracks.covariance[:2] * 10.0**scale)
    for name, row, column, value in changes:
        events = changed(events, name, (row, column % 5 if name == "helix" else column), value)
    tags = tagger.run(events).tags
    assert ((tags >= 0) & (tags <= 1)).all()


def test_a_jet_past_the_limit_is_refused():
    with pytest.raises(InputError, match="501 tracks, and the limit is 500"):
        reconstruct(event_of(spray(RNG, (0, 0, 0), 501)))


def test_a_track_in_a_jet_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="jet 1 of an event with 1 jets"):
        reconstruct(changed(event_of(PARTICLES), "jet", 0, 1))


def test_a_model_trained_without_neutrals_ignores_them(tagger):
    events = event_of(PARTICLES)
    photon = Neutrals(np.array([0, 1]), np.array([0]), np.array([5 * AXIS]), np.array([False]))
    np.testing.assert_array_equal(tagger.run(replace(events, neutrals=photon)).tags, tagger.run(events).tags)
