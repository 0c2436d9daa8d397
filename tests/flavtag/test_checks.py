"""Arrays get the checks that files get; tests/samples/jets/test_ntuple.py has more on units."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

from flavtag import ChainSettings
from flavtag.layout import from_awkward
from hltml.flavour.models import load_tagger
from nn_core import InputError
from support.jets import LENGTHS, branches

IN_CM = {f"Track_{name}": 0.1**power for name, power in LENGTHS.items()}


@pytest.fixture(scope="module")
def tagger():
    return load_tagger("demo")


def scaled(factors, rows=slice(200)):
    columns = branches(rows)
    return ak.Array(columns | {name: columns[name] * factor for name, factor in factors.items()})


def filled(name, value):
    columns = branches(slice(200))
    return ak.Array(columns | {name: ak.full_like(columns[name], value)})


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (IN_CM, "lengths are in cm"),
        ({f"Jet_{name}": 1e3 for name in ("px", "py", "pz", "e")}, "the jets in GeV"),
        ({"bField": 5 / 3.5}, "field.*too high"),
        ({"bField": 2 / 3.5}, "field.*too low"),
        (
            {f"Track_{name}": -1 for name in ("z0", "cov6", "cov7", "cov8", "cov13")},
            "Track_z0 has the opposite",
        ),
        ({"Track_z0": -1}, "behind.*Track_z0 has the opposite"),
        ({"Track_d0": -1}, "behind.*Track_d0 has the opposite"),
        ({"Track_z0": 1e3}, "Track_z0 must be in mm"),
        ({"Track_cov4": 1e3}, "most tracks are broken"),
    ],
)
def test_wrong_units_fields_and_signs_are_refused(tagger, factors, message):
    with pytest.raises(InputError, match=message):
        tagger(scaled(factors))


@pytest.mark.parametrize("value", [0, -999])
@pytest.mark.parametrize(
    "name", ["Track_d0", "Track_phi", "Track_omega", "Track_z0", "Track_tanLambda", "Track_charge", "Jet_e"]
)
def test_a_branch_that_was_never_filled_is_named(tagger, name, value):
    with pytest.raises(InputError, match=name):
        tagger(filled(name, value))


def test_single_events_pass_in_mm_and_are_refused_in_cm(tagger):
    for index in range(60):
        tagger(scaled({}, slice(index, index + 1)))
    with pytest.raises(InputError, match="lengths are in cm"):
        tagger(scaled(IN_CM, slice(1)))


def test_a_fault_that_starts_late_in_a_large_batch_is_found(tagger):
    good = scaled({}, slice(500))
    with pytest.raises(InputError, match="lengths are in cm"):
        tagger(ak.concatenate([good, good, scaled(IN_CM)]))


def test_one_check_can_be_skipped_and_the_others_stay(tagger):
    lenient = replace(tagger, settings=ChainSettings(skip_checks=("low_field",)))
    assert len(lenient(scaled({"bField": 2 / 3.5}))) == 200
    with pytest.raises(InputError, match=r"skip_checks=\[high_field\]"):
        lenient(scaled({"bField": 5 / 3.5}))
    with pytest.raises(ValueError, match="the checks are field, "):
        ChainSettings(skip_checks=("lowfield",))


def test_phi_may_run_either_from_0_or_from_minus_pi(tagger):
    events = from_awkward(scaled({}))
    helix = events.tracks.helix.astype(np.float64)
    helix[:, 1] -= 2 * np.pi * (helix[:, 1] > np.pi)
    turned = replace(events, tracks=replace(events.tracks, helix=helix))
    assert np.mean(np.abs(tagger.run(turned).tags - tagger.run(events).tags) < 1e-5) > 0.995


@pytest.mark.parametrize("model", ["demo", "demo-lcfi"])
def test_a_jet_far_beyond_the_training_range_is_tagged_and_marked(model):
    events = from_awkward(scaled({}))
    events.jets.momentum[7] *= 100
    tagged = load_tagger(model).run(events)
    assert np.flatnonzero(tagged.far_out).tolist() == [7]
    assert np.isfinite(tagged.tags).all()


def test_a_track_far_beyond_the_training_range_marks_its_jet(tagger):
    events = from_awkward(scaled({}))
    events.tracks.helix[events.tracks.offsets[3], 0] = 5000
    jet = events.jets.offsets[3] + events.tracks.jet[events.tracks.offsets[3]]
    assert np.flatnonzero(tagger.run(events).far_out).tolist() == [jet]


def test_unknown_leptons_leave_the_share_of_b_jets_where_no_leptons_lower_it(tagger):
    events = scaled({}, slice(None))
    known, unknown = tagger(events), tagger(ak.without_field(events, "Track_lepton"))
    lenient = replace(tagger, settings=tagger.settings.model_copy(update={"skip_checks": ("no_leptons",)}))
    none = lenient(scaled({"Track_lepton": 0}, slice(None)))
    assert abs(ak.mean(unknown.btag - known.btag)) < 0.4 * ak.mean(known.btag - none.btag)
    assert tagger(filled("Track_lepton", -1)).tolist() == unknown[:200].tolist()
    assert not ak.any(unknown.far_out)


def test_leptons_that_are_always_0_are_refused_by_a_model_that_uses_them(tagger):
    with pytest.raises(InputError, match="Track_lepton is always 0"):
        tagger(filled("Track_lepton", 0))
    assert len(load_tagger("demo-lcfi")(filled("Track_lepton", 0))) == 200
