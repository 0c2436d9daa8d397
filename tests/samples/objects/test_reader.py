import awkward as ak
import numpy as np
import pytest
import uproot

from nn_core import InputError
from samples.io.reader import find_chunks
from samples.objects.labelled import event_numbers
from samples.objects.layout import TREES, Constituents
from samples.objects.reader import Objects, Steps
from support.ntuples import branches, nano, toy
from support.taus import write

LAYOUTS = {"nested": {}, "index": {"index": "TauProd_tauIdx"}, "link": {"index": "Links_tauIdx"}}


def objects_of(path, collection="Tau"):
    return Objects(find_chunks(path, TREES)[0], collection)


def lists(objects, text, sort_by=None, **settings):
    steps = Steps(objects, "steps", Constituents(**settings)).table([text], sort_by)
    return ak.unflatten(steps.values[:, 0], steps.counts).tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_constituents(tmp_path, layout):
    objects, taus = objects_of(nano(tmp_path / "a.root", layout, events=50)), ak.flatten(toy(50, 0))
    assert objects.values("Tau_pt").tolist() == taus.pt.tolist()
    assert lists(objects, "TauProd_eta", **LAYOUTS[layout]) == taus.products.eta.tolist()
    hard = taus.products[taus.products.pt > taus.pt / 2]
    found = lists(objects, "TauProd_pt", "TauProd_pt", where="TauProd_pt > Tau_pt / 2", **LAYOUTS[layout])
    assert found == ak.sort(hard.pt, ascending=False).tolist()


def test_an_entry_may_be_one_object_with_lists_or_arrays(tmp_path):
    columns = {"met": np.array([1.0, 2]), "jet_pt": ak.Array([[5.0, 6], []]), "cells": np.eye(2)}
    objects = objects_of(write(tmp_path / "a.root", columns), None)
    assert lists(objects, "jet_pt / met") == [[5, 6], []]
    assert lists(objects, "cells") == [[1, 0], [0, 1]]
    np.testing.assert_array_equal(objects.rows(["jet_pt[1]", "cells[1]"]), [[6, 0], [np.nan, 1]])
    assert event_numbers(objects, None).tolist() == [0, 1]


def test_indices_reach_other_collections_and_minus_one_reaches_nothing(tmp_path):
    columns = {
        "Jet_pt": [[10.0, 20], [30.0]], "Jet_genIdx": [[1, -1], [0]], "Gen_pt": [[1.0, 2], [3.0]],
        "Trk_jet": [[1, -1, 1], [0]], "Trk_pt": [[4.0, 5, 6], [7.0]], "event": [2**60 + 1, 2**60 + 2],
    }  # fmt: skip
    objects = objects_of(write(tmp_path / "a.root", {k: ak.Array(v) for k, v in columns.items()}), "Jet")
    np.testing.assert_array_equal(objects.values("Gen_pt[Jet_genIdx]"), [2, np.nan, 3])
    assert lists(objects, "Trk_pt + Jet_pt", index="Trk_jet") == [[], [24, 26], [37]]
    assert event_numbers(objects, None).tolist() == [2**60 + 1, 2**60 + 1, 2**60 + 2]


def test_branches_that_do_not_fit_are_refused(tmp_path):
    stale = {"Stale_idx": branches(events=50)["TauProd_tauIdx"] + 1}
    objects = objects_of(nano(tmp_path / "a.root", change=stale, events=50))
    with pytest.raises(InputError, match=r"TauProd_pt and of Tau differ in length.*index"):
        objects.values("TauProd_pt")
    with pytest.raises(InputError, match="index: TauProd_tauIdx"):
        lists(objects, "TauProd_pt")
    with pytest.raises(InputError, match="Stale_idx points beyond the last of Tau"):
        lists(objects, "TauProd_pt", index="Stale_idx")
    with pytest.raises(InputError, match=r"lacks Tau_ptt.*Tau_pt"):
        objects.values("Tau_ptt")
    with pytest.raises(InputError, match="no lists of a collection 'Muon'"):
        len(objects_of(tmp_path / "a.root", "Muon"))


def arrays(path, pattern):
    with uproot.open(path) as tree:
        return tree.arrays(filter_name=pattern).tolist()


def test_real_nanoaod(reference_data):
    path = f"{reference_data}/cms/nano_tt_v15.root:Events"
    expected = [
        [pt for pt, owner in zip(e["TauProd_pt"], e["TauProd_tauIdx"], strict=True) if owner == tau]
        for e in arrays(path, ["Tau_pt", "TauProd_*"])
        for tau in range(len(e["Tau_pt"]))
    ]
    assert lists(objects_of(path), "TauProd_pt", index="TauProd_tauIdx") == expected


def test_real_link_table(reference_data):
    path = f"{reference_data}/cms/pfnano.root:Events"
    expected = [
        [
            e["PFCands_eta"][k]
            for k, j in zip(e["JetPFCands_pFCandsIdx"], e["JetPFCands_jetIdx"], strict=True)
            if j == jet
        ]
        for e in arrays(path, ["Jet_pt", "JetPFCands_*Idx", "PFCands_eta"])
        for jet in range(len(e["Jet_pt"]))
    ]
    assert lists(objects_of(path, "Jet"), "PFCands_eta", index="JetPFCands_jetIdx") == expected


def test_real_physlite_taus_reach_their_tracks_and_those_their_impact_parameters(reference_data):
    path = f"{reference_data}/tau/atlas_physlite.root:CollectionTree"
    link, onward, d0 = (
        "AnalysisTauJetsAuxDyn.tauTrackLinks",
        "TauTracksAuxDyn.trackLinks",
        "InDetTrackParticlesAuxDyn.d0",
    )
    expected = [
        [e[d0][e[onward][each["m_persIndex"]][0]["m_persIndex"]] for each in links if each["m_persKey"]]
        for e in arrays(path, [link, onward, d0])
        for links in e[link]
    ]
    assert sum(map(len, expected)) > 100
    assert lists(objects_of(path, "AnalysisTauJets"), f"{d0}[{onward}[0]]", link=link) == expected
