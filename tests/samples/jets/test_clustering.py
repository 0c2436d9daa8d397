from dataclasses import replace

import numpy as np
import pytest

from flavtag import Neutrals
from flavtag.events import LIGHT, UNKNOWN, B
from hltml.flavour.models import load_tagger
from nn_core import InputError
from samples.jets.clustering import clustered
from samples.jets.isolation import isolated_leptons, without_lepton_labels
from support.jets import MARLIN, read
from support.toy_jets import AXIS, Particle, event_of, spray, with_tracks

ACROSS = np.array([0.6, -0.48, -0.64])


@pytest.fixture
def event():
    """Two sprays, back to back, of which one has a muon; and a muon with its photon across them."""
    rng = np.random.default_rng(0)
    particles = spray(rng, (0, 0, 0), 6, spread=0.08) + spray(rng, (0, 0, 0), 5, -AXIS, spread=0.08)
    particles += [Particle(np.zeros(3), 12 * AXIS, 1), Particle(np.zeros(3), 30 * ACROSS, -1)]
    events = with_tracks(event_of(particles), lepton=np.array([0] * 11 + [13, 13]))
    neutrals = Neutrals(
        np.array([0, 2]), np.array([0, 0]), np.array([9 * ACROSS, -7 * AXIS]), np.array([False, True])
    )
    return particles, replace(events, neutrals=neutrals, jets=replace(events.jets, flavour=np.array([B])))


def test_jets_are_made_of_all_but_the_isolated_lepton_and_its_photon(event):
    particles, events = event
    found = clustered(events, 2)
    first, second = found.tracks.jet[[0, 6]]
    assert found.tracks.jet.tolist() == [first] * 6 + [second] * 5 + [first, -1]
    assert found.neutrals.jet.tolist() == [-1, second]
    expected = sum(particle.momentum for particle in particles[6:11]) - 7 * AXIS
    np.testing.assert_allclose(found.jets.momentum[second, :3], expected, rtol=1e-5)
    assert found.jets.flavour[[first, second]].tolist() == [B, UNKNOWN]


def test_an_event_with_too_few_particles_gets_no_jets(event):
    found = clustered(event[1], 14)
    assert (len(found.jets), set(found.tracks.jet)) == (0, {-1})


def test_clustering_needs_neutral_particles():
    with pytest.raises(InputError, match=r"jets_marlin.*no neutral particles"):
        read(MARLIN, cluster=2)


@pytest.mark.parametrize(("label", "becomes"), [(LIGHT, UNKNOWN), (B, B)])
def test_a_jet_with_an_isolated_lepton_is_not_light(event, label, becomes):
    events = replace(event[1], jets=replace(event[1].jets, flavour=np.array([label])))
    assert without_lepton_labels(events).jets.flavour.tolist() == [becomes]


def test_the_muons_of_a_z_give_no_false_mistag_rate(reference_data):
    events = read(reference_data / "faults/edm4hep_isolated_muons.root")
    light = events.jets.flavour == LIGHT
    # The events are ZH with Z -> mu mu and H -> bb: they have next to no light jets.
    assert light.sum() < 10 < 150 < np.sum(events.jets.flavour == B)
    assert not (load_tagger("demo").run(events).tags[light, 0] > 0.5).any()


def test_a_file_without_jets_is_clustered_on_request(reference_data):
    path = reference_data / "faults/edm4hep_no_jets.root"
    with pytest.raises(InputError, match=r"input\.cluster=N"):
        read(path)
    events = read(path, cluster=2)
    assert len(events.jets) == 200
    assert np.mean(events.jets.flavour == B) > 0.9
    assert (events.tracks.jet[isolated_leptons(events)[0]] == -1).all()
    total = events.jets.momentum.reshape(-1, 2, 4).sum(axis=1)
    # Neutrinos take a little of the Higgs boson's 125 GeV.
    assert 110 < np.median(np.sqrt(total[:, 3] ** 2 - (total[:, :3] ** 2).sum(axis=1))) < 127


def test_clustering_again_gives_the_durham_jets_of_delphes(reference_data):
    path = reference_data / "jets/delphes_zqq.root"
    own, again = read(path), read(path, cluster=2)
    energies = (np.sort(events.jets.momentum[:, 3].reshape(-1, 2)) for events in (own, again))
    assert np.mean(np.isclose(*energies, rtol=0.02)) > 0.95
