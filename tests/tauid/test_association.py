import numpy as np
import pytest

from support.regions import groups, records
from tauid.association import build_candidates
from tauid.regions import AXIS, CELL, CLUSTER, CORE, ISOLATION, TRACK, Regions

LEAD = {"pt": 20e3, "z0": 30.0}


def candidate(tracks=(), clusters=({"et": 40e3},), **options):
    tracks = [{"d0_error": 0.02, "z0_error": 0.1, "z0": 30.0, "enough_hits": True} | row for row in tracks]
    seeds = records(AXIS, [{"pt": 50e3}])
    regions = Regions(seeds, groups(TRACK, tracks), groups(CLUSTER, clusters), groups(CELL, []))
    return build_candidates(regions, **options)[0]


@pytest.mark.parametrize(
    ("track", "flags"),
    [
        ({"pt": 2e3, "eta": 0.19}, [CORE]),
        ({"pt": 2e3, "eta": 0.21}, [ISOLATION]),
        ({"pt": 2e3, "phi": 0.41}, []),
        ({"pt": 900}, [0]),
        ({"pt": 2e3, "d0": -2.1}, [0]),
        ({"pt": 2e3, "enough_hits": False}, [0]),
        ({"pt": 2e3, "z0": 30.8}, [0]),
        ({"pt": 2e3, "z0": 41}, []),
    ],
)
def test_tracks_count_as_in_the_atlas_trigger(track, flags):
    built = candidate([track, LEAD])
    assert built.tracks.flagSet.tolist() == [CORE, *flags]
    assert (built.nTracks, built.nTracksIsolation) == (1 + flags.count(CORE), flags.count(ISOLATION))


def test_a_harder_track_outside_the_core_does_not_choose_the_vertex():
    assert candidate([LEAD, {"pt": 90e3, "eta": 0.3, "z0": -20}]).tracks.pt.tolist() == [20e3]


def test_a_candidate_without_prongs_can_have_tracks():
    built = candidate([{"pt": 20e3, "enough_hits": False}])
    assert (built.nTracks, len(built.tracks)) == (0, 1)


def test_the_vertex_is_found_from_the_whole_event():
    far = [{"pt": 2e3, "phi": 2, "z0": 29.6}] * 3
    built = candidate([LEAD | {"eta": 0.1}, *far])
    assert built.tracks.z0sinThetaTJVA.tolist() == pytest.approx([(30 - 29.7) / np.cosh(0.1)], abs=1e-4)


def test_clusters_of_the_cone_are_kept_in_order_and_those_of_the_core_give_the_pt():
    clusters = [{"et": 2e3, "phi": 0.35}, {"et": 30e3}, {"et": 9e3, "phi": 0.45}, {"et": 10e3}]
    built = candidate(clusters=clusters)
    assert built.clusters.et.tolist() == [30e3, 10e3, 2e3]
    assert built.clusters.dPhi.tolist() == pytest.approx([0, 0, 0.35])
    assert (built.pt, built.ptJetSeed) == (40e3, 50e3)


def test_a_seed_with_nothing_around_it_has_no_pt():
    built = candidate(clusters=[])
    assert (built.pt, built.nTracks, len(built.clusters)) == (0, 0, 0)


def test_hits_and_moments_can_be_left_out():
    built = candidate([LEAD], hits_and_moments=False)
    assert set(built.tracks.fields) == {"pt", "d0", "z0sinThetaTJVA", "flagSet", "dEta", "dPhi"}
    assert set(built.clusters.fields) == {"et", "dEta", "dPhi"}
