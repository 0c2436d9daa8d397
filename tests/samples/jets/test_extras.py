"""A user's own branches, and signed truth, in the real layouts."""

import numpy as np
import pytest

from flavtag import ChainSettings
from flavtag.events import B, C
from samples.io.reader import find_chunks
from samples.jets import delphes
from samples.jets.reader import TREES, InputSettings, read_events, read_for, with_partons


@pytest.mark.parametrize(
    ("file", "energy", "charge"),
    [
        ("delphes_zqq", "Jet.PT", "EFlowTrack.Charge"),
        ("edm4hep_fcc_2021", "Jet.energy", "ReconstructedParticles.charge"),
    ],
)
def test_added_branches_line_up_with_the_jets_and_the_tracks(reference_data, file, energy, charge):
    chunk = find_chunks(reference_data / f"jets/{file}.root", TREES)[0].head(50)
    events = read_for(chunk, InputSettings(), ChainSettings(jet_branches=energy, track_branches=charge))
    px, py, _, e = events.jets.momentum.T
    np.testing.assert_allclose(events.jets.extras[energy], np.hypot(px, py) if "PT" in energy else e, 1e-5)
    np.testing.assert_array_equal(events.tracks.extras[charge], events.tracks.charge)


def test_heavy_jets_of_edm4hep_are_half_quarks_and_half_antiquarks(reference_data):
    chunk = find_chunks(reference_data / "jets/edm4hep_fcc_2021.root", TREES)[0]
    jets = with_partons(chunk, read_events(chunk)).jets
    heavy = np.isin(jets.flavour, (B, C))
    assert np.mean(np.abs(jets.parton[heavy]) == jets.flavour[heavy]) > 0.97
    assert np.mean(jets.parton[heavy] > 0) == pytest.approx(0.5, abs=0.08)


def test_the_generated_particles_of_delphes_know_their_parents(reference_data):
    found = delphes.generated(
        find_chunks(reference_data / "faults/delphes_stock_atlas_tautau.root", TREES)[0]
    )
    assert np.mean(np.abs(found.parent_pdg[np.abs(found.pdg) == 16]) == 15) > 0.9
