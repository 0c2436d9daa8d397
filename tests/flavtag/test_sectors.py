from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

from flavtag import reconstruct
from flavtag.layout import from_awkward
from flavtag.validation.sectors import odd_sectors, tally_sectors
from support.jets import branches, read


def odd(events):
    found = odd_sectors(tally_sectors(events, reconstruct(events)))
    return [(sector.angle, sector.low, sector.high) for sector in found]


@pytest.fixture(scope="module")
def events():
    return from_awkward(ak.Array(branches()))


def test_a_sound_tracker_has_no_odd_sector(events):
    assert odd(events) == []


def test_a_misaligned_sector_is_named_even_across_zero(events):
    helix = events.tracks.helix.copy()
    helix[np.cos(helix[:, 1]) > np.cos(np.pi / 6), 0] += 0.05
    assert odd(replace(events, tracks=replace(events.tracks, helix=helix))) == [("phi", 330, 30)]


def test_a_forward_part_that_loses_tracks_is_named(events):
    helix = events.tracks.helix.copy()
    helix[(helix[:, 4] > 1 / np.tan(np.radians(50))) & (np.arange(len(helix)) % 2 == 0)] = np.nan
    assert odd(replace(events, tracks=replace(events.tracks, helix=helix))) == [("theta", 0, 50)]


def test_the_quadrant_where_delphes_3_5_1_loses_d0_is_named(reference_data):
    assert odd(read(reference_data / "jets/delphes_zqq.root")) == [("phi", 180, 270)]
