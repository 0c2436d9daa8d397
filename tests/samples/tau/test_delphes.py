import awkward as ak
import numpy as np
import pytest
import uproot

from nn_core import InputError
from samples.io.reader import find_chunks
from samples.tau import delphes
from support.taus import write

# A tau that flies 4 mm along x and decays to three tracks; a forward jet; a soft one; and an empty event.
PHI = np.array([0.01, -0.03, 0.04])
EVENTS = {
    "Jet": {
        "PT": [41, 60, 21],
        "Eta": [0, 3.0, 1],
        "Phi": [0, 2, -2],
        "TauFlavor": [15, 0, 0],
        "TauTag": [0, 0, 1],
    },
    "Track": {
        "PT": [20, 10, 5],
        "Eta": [0, 0, 0],
        "Phi": PHI.tolist(),
        "D0": (4 * np.sin(PHI)).tolist(),
        "DZ": [7, 7, 7],
        "ErrorD0": [0, 0.02, 0.02],
        "ErrorDZ": [0.1, 0.1, 0.1],
    },
    "Tower": {
        "ET": [40, 60, 9],
        "Eta": [0, 3.0, 1],
        "Phi": [0, 2, -2],
        "E": [40, 604, 14],
        "Eem": [10, 0, 0],
    },
    "Vertex": {"Z": [7, -30, 12]},
    "Event": {"Weight": [2.5], "Number": [77]},
}


def candidates(folder, without=(), entries=2):
    branches = {
        f"{group}.{name}": ak.values_astype(
            ak.Array([values if group == "Event" else [], values]), np.float32
        )[:entries]
        for group, fields in EVENTS.items()
        for name, values in fields.items()
    }
    kept = {name: values for name, values in branches.items() if not name.startswith(without)}
    (chunk,) = find_chunks(write(folder / "delphes.root", kept, "Delphes"))
    return delphes.candidates(chunk)


def test_a_central_jet_becomes_a_candidate_in_atlas_units(tmp_path):
    nothing, (tau,) = candidates(tmp_path).tolist()
    assert nothing == []
    expected = {"pt": 40e3, "ptJetSeed": 41e3, "nTracks": 3, "mu": 2, "etOverPtLeadTrk": 2, "centFrac": 1}
    expected |= {"EMPOverTrkSysP": 10 / 35, "IsTruthMatched": 1, "mcEventNumber": 77, "mcEventWeight": 2.5}
    assert {name: tau[name] for name in expected} == pytest.approx(expected)
    assert tau["trFlightPathSig"] > 3
    assert np.isfinite(tau["absipSigLeadTrk"])


def test_a_card_without_pile_up_or_true_flavour_will_do(tmp_path):
    (tau,) = candidates(tmp_path, without=("Vertex", "Event", "Jet.TauFlavor"))[1]
    assert (tau.mu, tau.IsTruthMatched, tau.mcEventNumber, tau.mcEventWeight) == (0, 0, 1, 1)


def test_a_file_without_events_has_no_candidates(tmp_path):
    assert len(candidates(tmp_path, entries=0)) == 0


def test_a_card_that_writes_no_towers_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"lacks Tower\.ET"):
        candidates(tmp_path, without=("Tower",))


def test_taus_that_delphes_wrote_look_like_taus(reference_data):
    path = reference_data / "tau" / "delphes_tautau.root"
    built = delphes.candidates(*find_chunks(path))
    with uproot.open(path) as file:
        jets = file["Delphes"].arrays(["Jet.PT", "Jet.TauTag"])
    taus = built[built.IsTruthMatched == 1]
    for found, tagged in zip(
        taus.ptJetSeed.tolist(), (1000 * jets["Jet.PT"][jets["Jet.TauTag"] == 1]).tolist(), strict=True
    ):
        assert set(found) <= set(tagged)
    taus = ak.flatten(taus)
    assert len(taus) > 20
    assert ak.mean((taus.nTracks == 1) | (taus.nTracks == 3)) > 0.6


@pytest.mark.parametrize(
    ("codes", "mothers", "matched"),
    [
        ([15, 15, 16, -211], [-1, 0, 1, 1], 1),
        ([-15, 24, -16, 211], [-1, 0, 0, 1], 1),
        ([15, 11, 16, -12], [-1, 0, 0, 0], 0),
        ([15, -24, 16, -14], [-1, 0, 0, 1], 0),
        ([511, 15, -16, 211], [-1, 0, 0, 0], 0),
    ],
)
def test_a_jet_is_matched_to_the_visible_part_of_a_hadronic_tau(
    tmp_path, monkeypatch, codes, mothers, matched
):
    # The tau itself points 0.46 away from the jet, and its neutrino takes all of that.
    particles = {"PID": codes, "M1": mothers, "Px": [60, 60, 20, 40], "Py": [30, 30, 30, 0], "Pz": [0] * 4}
    monkeypatch.setitem(EVENTS, "Particle", particles)
    monkeypatch.setitem(EVENTS["Jet"], "TauFlavor", [0, 0, 0])
    assert candidates(tmp_path)[1].IsTruthMatched.tolist() == [matched]


def test_the_stock_atlas_card_has_true_taus(reference_data):
    path = reference_data / "faults" / "delphes_stock_atlas_tautau.root"
    built = ak.flatten(delphes.candidates(*find_chunks(path)))
    with uproot.open(path) as file:
        jets = file["Delphes"].arrays(["Jet.PT", "Jet.TauTag"])
    # The card's own tagger keeps about two thirds of the true taus, and hardly any jets.
    tagged = np.isin(
        built.ptJetSeed.to_numpy(), ak.flatten(1000 * jets["Jet.PT"][jets["Jet.TauTag"] > 0]).to_numpy()
    )
    true = built.IsTruthMatched.to_numpy() == 1
    assert true[tagged].mean() > 0.9 and 0.4 < tagged[true].mean() < 0.9
