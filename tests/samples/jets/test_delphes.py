import awkward as ak
import numpy as np
import pytest
import uproot

from flavtag.chain import reconstruct
from hltml.flavour.models import load_tagger
from nn_core import InputError
from samples.io.reader import find_chunks
from samples.jets.field import momenta
from samples.jets.reader import TREES, read_events
from support.jets import read


@pytest.fixture(scope="module")
def path(reference_data):
    return reference_data / "jets/delphes_zqq.root"


@pytest.fixture(scope="module")
def events(path):
    return read(path)


def stored(path, name):
    with uproot.open(path) as file:
        return ak.to_numpy(ak.flatten(file["Delphes"][name].array()))


def test_the_field_of_the_card_is_recovered_in_every_chunk(path):
    assert {read_events(chunk).field[0] for chunk in find_chunks(path, TREES, entries=3)[::100]} == {2.0}


def test_helices_pass_the_points_and_give_the_momenta_that_delphes_stores(path, events):
    d0, phi, omega, *_ = events.tracks.helix.T
    np.testing.assert_allclose(-d0 * np.sin(phi), stored(path, "EFlowTrack.Xd"), rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(np.sign(omega), stored(path, "EFlowTrack.Charge"))
    ratio = np.linalg.norm(momenta(events.tracks.helix, 2.0), axis=1) / stored(path, "EFlowTrack.P")
    assert np.median(np.abs(ratio - 1)) < 1e-4


def test_each_jet_gets_the_tracks_that_delphes_counted(path, events):
    event = np.repeat(np.arange(len(events)), np.diff(events.tracks.offsets))
    counts = np.bincount(events.jets.offsets[event] + events.tracks.jet, minlength=len(events.jets))
    np.testing.assert_array_equal(counts, stored(path, "Jet.NCharged"))


def test_covariances_have_the_signs_that_geometry_demands(events):
    # The outer hits fix the track, so moving d0 to the left turns phi to the right and bends it back.
    covariance = events.tracks.covariance
    assert [np.sign(np.median(covariance[:, element])) for element in (1, 3, 4, 13)] == [-1, -1, 1, -1]
    light = events.jets.flavour[events.jets.offsets[:-1]] == 1
    primary = reconstruct(events).primary
    assert np.median(primary.chi2[light] / (2 * primary.n_tracks[light] - 3)) == pytest.approx(1.1, abs=0.15)


def test_jets_without_a_quark_have_no_label(path, events):
    expected = [{5: 5, 4: 4, 0: 0, 21: 0}.get(flavor, 1) for flavor in stored(path, "Jet.Flavor")]
    np.testing.assert_array_equal(events.jets.flavour, expected)


def test_the_identity_of_hadrons_is_not_passed_on(events):
    assert set(events.tracks.lepton) == {0, 11, 13}
    assert events.tracks.hits is None


def test_a_card_without_covariances_is_refused(reference_data):
    with pytest.raises(InputError, match="TrackCovariance"):
        read(next((reference_data / "tau").glob("delphes_*.root")))


@pytest.mark.parametrize("model", ["demo", "demo-lcfi"])
def test_the_mixed_units_of_version_3_5_0_give_the_tags_of_3_5_1(reference_data, model):
    old, new = (read(reference_data / f"faults/delphes_3.5.{patch}.root") for patch in (0, 1))
    np.testing.assert_allclose(old.tracks.covariance, new.tracks.covariance, rtol=1e-6)
    tagger = load_tagger(model)
    np.testing.assert_allclose(tagger.run(old).tags, tagger.run(new).tags, atol=1e-4)
