import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

import nn_core
from nn_core import InputError, LoadError, Model, ops
from support.taus import FIELDS, MODEL, assert_same, demo, mixed, nested, replaced, scored
from tauid import Identifier
from tauid.records import from_awkward


@pytest.fixture(scope="module")
def branches():
    return mixed()


@pytest.fixture(scope="module")
def clean(branches):
    return scored(branches)


@pytest.fixture(scope="module")
def by_bdt(branches):
    return scored(branches, replace(demo(), identifier="bdt"))


@pytest.fixture(scope="module")
def runtime():
    return nn_core.OnnxRuntime(MODEL)


def rows(results, chosen):
    return {name: results[name][chosen] for name in FIELDS}


def first_with(branches, prongs):
    return int(np.flatnonzero(branches["TauJets.nTracks"] == prongs)[0])


@pytest.mark.parametrize("classes", [(0, 1, 2), (1,), (0, 2), ()])
def test_core_and_onnxruntime_agree_with_the_reference_also_when_a_class_is_empty(branches, runtime, classes):
    broken = branches | {
        "TauClusters.dEta": replaced(branches["TauClusters.dEta"], first_with(branches, 1), np.nan),
        "TauJets.centFrac": replaced(branches["TauJets.centFrac"], first_with(branches, 3), np.nan),
    }
    candidates = nested(broken)[np.isin(np.minimum(ak.to_numpy(branches["TauJets.nTracks"]), 2), classes)]
    model = demo().model
    inputs = from_awkward(candidates, demo().variables).inputs(model.inputs)
    expected = nn_core.reference(model, inputs)
    for results in (model(inputs), runtime(inputs)):
        for name, values in expected.items():
            np.testing.assert_allclose(results[name], values, rtol=0, atol=1e-5, err_msg=name)


def test_scores_are_bit_identical_across_batch_size_order_and_threads(branches, clean):
    candidates = nested(branches)
    batches = np.split(np.random.default_rng(0).permutation(len(candidates)), [1, 3, 30, 100])
    with ThreadPoolExecutor(3) as pool:
        for batch, result in zip(
            batches, pool.map(lambda batch: demo()(candidates[batch]), batches), strict=True
        ):
            assert_same(result, rows(clean, batch))


def test_it_pickles(branches, clean):
    assert_same(scored(branches, pickle.loads(pickle.dumps(demo()))), clean)


def test_a_candidate_passes_when_its_flat_score_is_above_one_minus_its_target(branches, clean):
    targets = np.array([[98, 90, 65, 50], [99.2, 99, 96.5, 94], [99, 98, 86.5, 80]]) / 100
    expected = (
        clean["flat_score"][:, None] > 1 - targets[np.minimum(ak.to_numpy(branches["TauJets.nTracks"]), 2)]
    )
    assert np.array_equal(np.column_stack([clean[name] for name in FIELDS[3:7]]), expected)


def test_the_bdt_decides_when_asked_and_needs_no_constituents(branches, clean, by_bdt):
    scalars = {name: values for name, values in branches.items() if name.startswith("TauJets.")}
    assert_same(scored(scalars, Identifier.load(MODEL, "bdt")), by_bdt)
    assert set(by_bdt["identifier"]) == {2}
    assert np.mean(clean["identifier"] == 1) > 0.98


def test_zero_prong_candidates_use_the_one_prong_forest(branches):
    bdt = replace(demo(), identifier="bdt")
    branches = {name: values[branches["TauJets.nTracks"] > 1] for name, values in branches.items()}
    zero, one, two = (
        scored(branches | {"TauJets.nTracks": branches["TauJets.nTracks"] * 0 + n}, bdt)["score"]
        for n in range(3)
    )
    assert np.array_equal(zero, one)
    assert not np.allclose(one, two, atol=0.05)


@pytest.mark.parametrize(
    ("branch", "value"),
    [
        ("TauTracks.d0", np.nan),
        ("TauTracks.pt", np.nan),
        ("TauTracks.dPhi", np.inf),
        ("TauTracks.nPixelHitsPlusDeadSensors", -999),
        ("TauClusters.SECOND_R", -1111),
        ("TauClusters.dEta", 1e30),
        ("TauJets.ptJetSeed", np.nan),
    ],
)
def test_an_unusable_constituent_sends_that_candidate_alone_to_the_bdt(
    branches, clean, by_bdt, branch, value
):
    few = (ak.num(branches["TauTracks.pt"]) <= 10) & (ak.num(branches["TauClusters.et"]) <= 6)
    victim = int(np.flatnonzero(few & (branches["TauJets.nTracks"] == 1))[0])
    found = scored(branches | {branch: replaced(branches[branch], victim, value)})
    assert_same(
        found, {name: np.where(np.arange(300) == victim, by_bdt[name], clean[name]) for name in FIELDS}
    )


@pytest.mark.parametrize(
    ("group", "prongs", "identifier"), [("TauClusters", 1, 2), ("TauTracks", 1, 2), ("TauTracks", 0, 1)]
)
def test_an_empty_list_is_broken_unless_it_is_the_tracks_of_a_zero_prong(branches, group, prongs, identifier):
    victim = first_with(branches, prongs)
    others = np.arange(300) != victim
    emptied = {
        n: x[ak.broadcast_arrays(others, x)[0]] if n.startswith(group) else x for n, x in branches.items()
    }
    found = scored(emptied)
    assert found["identifier"][victim] == identifier
    assert 0 <= found["flat_score"][victim] <= 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("centFrac", np.nan),
        ("centFrac", np.inf),
        ("mu", np.nan),
        ("pt", -1111),
        ("nTracks", -1),
        ("nTracks", np.nan),
    ],
)
def test_what_cannot_be_scored_is_marked_and_passes_nothing(branches, clean, name, value):
    victim = int(np.flatnonzero(clean["pass_tight"])[0])
    found = scored(branches | {f"TauJets.{name}": replaced(branches[f"TauJets.{name}"], victim, value)})
    assert_same(rows(found, victim), dict(zip(FIELDS, [np.nan, np.nan, 0, *[False] * 5], strict=True)))
    assert_same(rows(found, np.arange(300) != victim), rows(clean, np.arange(300) != victim))


def test_a_variable_that_a_class_does_not_use_may_be_nan(branches, clean):
    undefined = ak.where(branches["TauJets.nTracks"] < 2, np.nan, branches["TauJets.trFlightPathSig"])
    assert_same(scored(branches | {"TauJets.trFlightPathSig": undefined}), clean)


def test_sliced_and_masked_candidates_are_scored_in_place_and_left_unchanged(branches, clean):
    candidates = nested(branches)
    before = ak.copy(candidates)
    assert_same(demo()(candidates[250:10:-3]), rows(clean, slice(250, 10, -3)))
    shown = np.arange(300) % 3 > 0
    masked = demo()(ak.mask(candidates, shown))
    assert_same(masked[shown], rows(clean, shown))
    assert not ak.any(masked.identifier[~shown]) and not ak.any(masked.pass_very_loose[~shown])
    assert ak.array_equal(candidates, before)


@pytest.mark.parametrize("form", ["masked", "padded with None", "padded with zeros"])
def test_masked_or_padded_tracks_count_as_absent(branches, form):
    candidates = nested(branches)
    hard = candidates.tracks.pt > 1500
    tracks = ak.mask(candidates.tracks, hard)
    if form != "masked":
        tracks = ak.pad_none(candidates.tracks[hard], 64, clip=True)
    if form == "padded with zeros":
        tracks = ak.zip({name: ak.fill_none(tracks[name], 0) for name in tracks.fields})
    expected = demo()(ak.with_field(candidates, candidates.tracks[hard], "tracks"))
    assert_same(demo()(ak.with_field(candidates, tracks, "tracks")), expected)


def test_events_keep_their_lists_of_candidates(branches, clean):
    counts = [2, 0, 1, 297]
    result = demo()(ak.unflatten(nested(branches), counts))
    assert ak.num(result).tolist() == counts
    assert_same(ak.flatten(result), clean)


def test_one_record_gives_one_record(branches, clean):
    assert_same(demo()(nested(branches)[7]), rows(clean, 7))


def test_no_candidates_give_no_scores(branches):
    assert demo()(nested(branches)[:0]).fields == FIELDS


def test_gev_is_refused(branches):
    with pytest.raises(InputError, match=r"TauTracks\.pt has a median size of .* Convert energies to MeV"):
        scored(branches | {"TauTracks.pt": branches["TauTracks.pt"] / 1000})


def test_the_check_of_units_can_be_turned_off_for_an_unusual_detector(branches):
    precise = branches | {"TauTracks.d0": branches["TauTracks.d0"] / 20}
    assert scored(precise, Identifier.load(MODEL, check_units=False))["identifier"].all()


def test_a_counter_of_tracks_is_not_taken_for_the_prongs(branches, clean):
    candidates = nested(branches)
    assert_same(demo()(ak.with_field(candidates, ak.num(candidates.tracks), "ntracks")), clean)


def test_a_missing_field_is_an_error_and_no_fallback(branches):
    with pytest.raises(InputError, match=r"lack TauTracks\.d0"):
        scored({name: values for name, values in branches.items() if name != "TauTracks.d0"})


@pytest.mark.parametrize(
    ("metadata", "message"), [({}, "not a tau identifier"), ({"tau": {"format_version": 99}}, "upgrade")]
)
def test_other_models_are_refused(metadata, message):
    with pytest.raises(LoadError, match=message):
        Identifier(Model({"y": ops.Input("x", (ops.Variable("a"),))}, metadata))


def test_lazy_arrays_load_only_the_fields_that_are_used(branches, clean):
    form, length, buffers = ak.to_buffers(
        ak.to_packed(ak.with_field(nested(branches), np.ones(300), "unused"))
    )
    loaded = set()
    lazy = {key: lambda key=key: loaded.add(key) or buffers[key] for key in buffers}
    assert_same(demo()(ak.from_buffers(form, length, lazy)), clean)
    assert f"{form.content('unused').form_key}-data" in buffers.keys() - loaded
