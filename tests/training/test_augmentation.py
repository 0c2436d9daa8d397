"""Varied copies of flavour-tagging events."""

import numpy as np
import pytest

from flavtag import reconstruct
from flavtag.results import Use
from samples.bundled import bundled
from samples.io.reader import find_chunks
from samples.jets.reader import TREES, InputSettings, read_events
from training.flavour.augmentation import varied
from training.flavour.settings import TrackSettings


@pytest.fixture(scope="module")
def both():
    events = read_events(find_chunks(bundled("jets_sgv.root"), TREES)[0], InputSettings())
    copy = varied(events, found := reconstruct(events), np.random.default_rng(0))
    return [(events, found), (copy, reconstruct(copy))]


def test_a_copy_has_the_same_jets_and_fewer_tracks(both):
    (events, found), (copy, _) = both
    assert copy.jets is events.jets
    kept, prompt = (
        np.isin(events.tracks.helix[:, 2], copy.tracks.helix[:, 2]),
        found.use & Use.PRIMARY_FIT > 0,
    )
    assert [kept[prompt].mean(), kept[~prompt].mean()] == pytest.approx([0.85, 0.7], abs=0.03)


def test_a_copy_for_the_charge_keeps_every_track(both):
    copy = varied(*both[0], np.random.default_rng(0), whole=True)
    assert np.array_equal(copy.tracks.charge, both[0][0].tracks.charge)


def test_decays_shrink_and_prompt_tracks_keep_their_resolution(both):
    flights, widths = [], []
    for events, found in both:
        flavour, tracks = events.jets.flavour, events.tracks
        flights.append(np.median(found.input("DecayLength")[(flavour == 5) & (found.n_vertices > 1)]))
        jet = np.repeat(events.jets.offsets[:-1], np.diff(tracks.offsets)) + tracks.jet
        light = (tracks.jet >= 0) & (found.use & Use.INPUTS > 0) & (flavour[jet.clip(0)] == 1)
        widths.append(np.median(np.abs(found.significance[light]), axis=0))
    assert flights[1] / flights[0] == pytest.approx(0.6, abs=0.08)  # The mean factor.
    np.testing.assert_allclose(widths[1], widths[0], rtol=0.06)


@pytest.mark.parametrize(
    ("given", "jets", "copies", "passes"),
    [
        ({}, 100_000, 6, 6),
        ({}, 300_000, 1, 21),
        ({}, 5_000_000, 0, 42),
        ({"training": {"epochs": 3}}, 1000, 2, 1),
        ({"copies": 0, "training": {"epochs": 3}}, 1000, 0, 3),
    ],
)
def test_copies_take_the_place_of_epochs_and_a_large_sample_needs_none(given, jets, copies, passes):
    settings = TrackSettings(**given).completed(jets)
    assert (settings.copies, settings.loop.epochs) == (copies, passes)
