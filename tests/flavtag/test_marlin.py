"""The chain against what Marlin and the original LCFIVertex made of fully simulated ILD events."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from scipy.stats import mannwhitneyu

from flavtag import Tagger
from flavtag.layout import from_awkward
from flavtag.results import INPUTS

STORED_TAGS = ["BTag", "CTag", "BCTag"]


@pytest.fixture(scope="module")
def tagger(reference_data):
    return Tagger.load(reference_data / "lcfi" / "ILD_00")


@pytest.fixture(scope="module")
def events(reference_data):
    with uproot.open(reference_data / "jets" / "ild_500gev.root") as file:
        return file["events"].arrays()


@pytest.fixture(scope="module")
def tagged(tagger, events):
    return tagger.run(from_awkward(events))


@pytest.fixture(scope="module")
def original(reference_data):
    return pd.read_csv(reference_data / "jets" / "ild_lcfivertex_inputs.csv")


def stored_inputs(table):
    return {"jet": table.rename(columns={"E": "JetEnergy"}).reindex(columns=INPUTS, fill_value=0).to_numpy()}


def test_marlins_inputs_give_marlins_tags(tagger, reference_data):
    jets = pd.read_csv(reference_data / "jets" / "ild_marlin_tags.csv").query("NumVertices > 1")
    assert len(jets) == 439
    np.testing.assert_allclose(tagger.tags(stored_inputs(jets)), jets[STORED_TAGS], rtol=0, atol=1e-6)


def test_the_originals_inputs_give_its_tags_for_one_vertex_too(tagger, original):
    np.testing.assert_allclose(tagger.tags(stored_inputs(original)), original[STORED_TAGS], rtol=0, atol=1e-6)


def test_the_vertex_count_is_marlins_for_nine_jets_in_ten(tagged, events):
    assert np.mean(tagged.reconstruction.n_vertices == ak.flatten(events.Jet_marlinVertices)) >= 0.9


def test_the_b_tag_separates_as_well_as_marlins(tagged, events):
    is_b = ak.flatten(events.Jet_flavour).to_numpy() == 5

    def auc(tag):
        return mannwhitneyu(tag[is_b], tag[~is_b]).statistic / is_b.sum() / (~is_b).sum()

    assert auc(tagged.tags[:, 0]) == pytest.approx(
        auc(ak.flatten(events.Jet_marlinBTag).to_numpy()), abs=0.01
    )


def test_one_vertex_jets_have_the_originals_inputs(tagged, original):
    expected = original.query("NumVertices == 1")
    ours, theirs = tagged.reconstruction.inputs[expected.index, :8], expected[list(INPUTS[:8])].to_numpy()
    worst = (np.abs(ours - theirs) / (1 + np.abs(theirs))).max(axis=1)
    # The others differ in the sign or the momentum of a leading track, or have a broken track.
    assert np.mean(worst < 0.005) > 0.9
