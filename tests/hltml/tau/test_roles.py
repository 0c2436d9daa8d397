import numpy as np
import pytest

from hltml.jobs import Job
from hltml.tau.inputs import labelled_chunks
from nn_core import InputError
from samples.io.branch_map import BranchMap
from samples.tau import ntuple
from support.taus import BACKGROUND, SIGNAL, write

NAMES = ("pt", "nTracks", "centFrac", "SumPtTrkFrac")


@pytest.fixture(scope="module")
def taus():
    return ntuple.read(SIGNAL)


@pytest.fixture(scope="module")
def jets():
    return ntuple.read(BACKGROUND)


@pytest.fixture
def file(tmp_path):
    def call(name, candidates, **extra):
        columns = {key: candidates[key] for key in NAMES}
        columns |= {key: np.full(len(candidates), value) for key, value in extra.items()}
        return write(tmp_path / f"{name}.root", {f"TauJets.{key}": x for key, x in columns.items()})

    return call


def roles(signal, background):
    with Job() as job:
        return [sample.signal for sample in labelled_chunks(job, signal, background, BranchMap())]


def test_swapped_files_are_refused(file, taus, jets):
    with pytest.raises(InputError, match="swapped"):
        roles(file("jets", jets), file("taus", taus))


def test_a_truth_matched_signal_is_trusted(file, taus, jets):
    assert roles(file("jets", jets, IsTruthMatched=1), file("taus", taus)) == [True, False]


def test_narrow_jets_of_high_pt_are_not_taken_for_taus(file, taus, jets):
    soft, hard = taus[taus.pt < 40e3], jets[jets.pt > 300e3]
    assert np.median(hard.centFrac.to_numpy()) > np.median(soft.centFrac.to_numpy())
    assert roles(file("taus", soft), file("jets", hard)) == [True, False]


def test_a_copy_of_the_signal_among_the_background_is_refused(file, taus, jets):
    with pytest.raises(InputError, match=r"taus\.root is given as signal and as background.*copy\.root"):
        roles(file("taus", taus), [file("jets", jets), file("copy", taus)])


def test_empty_files_are_no_copies_of_each_other(file, taus, jets):
    signal, background = [file("taus", taus), file("a", taus[:0])], [file("jets", jets), file("b", jets[:0])]
    assert roles(signal, background) == [True, True, False, False]


def test_weights_in_only_some_files_of_a_side_are_refused(file, taus, jets):
    background = [file("weighted", jets[:300], mcEventWeight=1e4), file("plain", jets[300:])]
    with pytest.raises(InputError, match=r"weighted\.root has event weights .*plain\.root has none"):
        roles(file("taus", taus), background)
