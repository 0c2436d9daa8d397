import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import nn_core
from flavtag import Tagger
from flavtag.layout import from_awkward
from flavtag.nets import nets
from hltml.flavour.models import load_tagger
from nn_core import InputError, LoadError, Model
from nn_core.formats import lcfi
from samples.bundled import bundled
from support.jets import branches, measured_as, with_neutrals


@pytest.fixture(scope="module", params=["demo", "demo-lcfi"])
def tagger(request):
    return load_tagger(request.param)


@pytest.fixture(scope="module")
def events():
    return ak.Array(branches(slice(200)))


def test_the_bundled_models_tell_the_flavours_apart(tagger, events):
    tags, flavour = ak.flatten(tagger(events)), ak.flatten(events.Jet_flavour)
    assert ak.mean(tags.btag[flavour == 5] > 0.5) > 0.65
    assert ak.mean(tags.btag[flavour == 1] > 0.5) < 0.02
    assert ak.mean(tags.ctag[flavour == 4]) > 2 * ak.mean(tags.ctag[flavour != 4])
    assert ak.mean(tags.bctag[flavour == 4]) > 2 * ak.mean(tags.bctag[flavour == 5])


def test_an_events_tags_do_not_depend_on_its_neighbours(tagger, events):
    everything = tagger(events)
    for chosen in (slice(7, 8), slice(None, None, -3), np.array([5, 5, 2]), events.event % 2 == 0, slice(0)):
        assert tagger(events[chosen]).tolist() == everything[chosen].tolist()


def test_a_masked_event_has_no_jets(tagger, events):
    tags = tagger(ak.mask(events[:3], [True, False, True])).tolist()
    assert tags == [*tagger(events[:1]).tolist(), [], *tagger(events[2:3]).tolist()]


def test_nested_records_work_like_flat_names(tagger, events):
    groups = {
        group: ak.zip(
            {name.partition("_")[2]: events[name] for name in events.fields if name.startswith(group)}
        )
        for group in ("Jet", "Track")
    }
    assert tagger(ak.Array(groups), field=3.5).tolist() == tagger(events).tolist()
    with pytest.raises(InputError, match="bField"):
        tagger(ak.Array(groups))


def test_a_missing_list_is_named(tagger, events):
    with pytest.raises(InputError, match="Track_cov7"):
        tagger(ak.without_field(events, "Track_cov7"))


def test_a_tagger_pickles_and_threads_share_it(tagger, events):
    flat, copy = from_awkward(events), pickle.loads(pickle.dumps(tagger))
    with ThreadPoolExecutor(3) as pool:
        for tagged in pool.map(copy.run, [flat] * 3):
            np.testing.assert_array_equal(tagged.tags, tagger.run(flat).tags)


def test_core_reference_and_onnxruntime_agree_even_on_untaggable_jets(tagger, events):
    flat = from_awkward(events)
    flat.jets.momentum[3] = np.nan
    inputs = tagger.network_inputs(flat)
    assert np.isnan(tagger.tags(inputs)).any(axis=1).nonzero()[0].tolist() == [3]
    for other in (nn_core.reference(tagger.model, inputs), nn_core.OnnxRuntime(tagger.model)(inputs)):
        np.testing.assert_allclose(tagger.tags(inputs), other["tags"], rtol=0, atol=1e-5)


def test_the_three_tags_follow_from_the_probabilities(events):
    tagger = load_tagger("demo")
    outputs = tagger.model(tagger.network_inputs(from_awkward(events)))
    b, c, light = outputs["probabilities"].T
    np.testing.assert_allclose(b + c + light, 1, atol=1e-6)
    np.testing.assert_allclose(outputs["tags"], np.column_stack([b, c, c / (b + c)]), atol=1e-6)


def test_a_folder_needs_all_nine_nets(tmp_path, events):
    trained = load_tagger("demo-lcfi")
    for name, (source, net) in nets(trained.model).items():
        with pytest.raises(LoadError, match=f"no {name}.xml"):
            Tagger.load(tmp_path)
        lcfi.write(net, tmp_path / f"{name}.xml", source)
    inputs = trained.network_inputs(from_awkward(events))
    np.testing.assert_allclose(Tagger.load(tmp_path).tags(inputs), trained.tags(inputs), atol=1e-6)


def test_another_systems_model_is_refused():
    with pytest.raises(LoadError, match="not a flavour tagger"):
        Tagger.load(bundled("tau_model.onnx"))


def test_a_model_with_newer_inputs_is_refused(tmp_path):
    model = load_tagger("demo-lcfi").model
    nn_core.save(Model(model.outputs, {"flavtag": {"format_version": 99}}), tmp_path / "new.onnx")
    with pytest.raises(LoadError, match=r"version 99.*upgrade"):
        Tagger.load(tmp_path / "new.onnx")


def test_a_model_of_format_1_still_gets_the_inputs_that_it_learnt():
    # If this fails after a change to the chain or the variables, raise the version of TaggerCard.
    folder = Path(__file__).parent / "fixtures"
    with np.load(folder / "format1.npz") as stored:
        lists = [name for name in stored if "_" in name]
        events = ak.Array(
            {name: ak.unflatten(stored[name], stored["n" + name.split("_")[0]]) for name in lists}
        )
        old = Tagger.load(folder / "format1.onnx")
        tags = ak.flatten(old(events, field=3.5))
        for name in ("btag", "ctag", "bctag"):
            np.testing.assert_allclose(tags[name], stored[name], atol=1e-5)
    # It cannot be told that lepton identity is missing.
    assert not ak.all(tags.far_out)
    assert ak.all(old(ak.without_field(events, "Track_lepton"), field=3.5).far_out)


def test_a_model_of_format_2_gives_the_tags_that_it_gave(events):
    folder = Path(__file__).parent / "fixtures"
    tagger, stored = Tagger.load(folder / "format2.onnx"), np.load(folder / "format2.npy")
    assert (tagger.settings.pile_up.max_distance, tagger.settings.skip_checks) == (2.5, ("low_field",))
    for given, tags in zip((events[:20], ak.without_field(events[:20], "Track_lepton")), stored, strict=True):
        np.testing.assert_allclose(tagger.run(from_awkward(given)).tags, tags, atol=1e-5)


def test_a_model_of_format_2_with_hadrons_and_neutrals_gives_the_tags_that_it_gave(events):
    stem, given = Path(__file__).parent / "fixtures" / "format2_particles", from_awkward(events[:20])
    masses = np.resize([0.13957, 0.13957, 0.13957, 0.493677], len(given.tracks))
    tags = Tagger.load(stem.with_suffix(".onnx")).run(with_neutrals(measured_as(masses, given))).tags
    np.testing.assert_allclose(tags, np.load(stem.with_suffix(".npy")), atol=1e-5)
