import awkward as ak
import numpy as np
import pytest
from pydantic import ValidationError

import nn_core
from nn_core import Model, Ragged, ops
from tauid.features import Features, model_inputs
from tauid.networks import bare_network
from tauid.records import from_awkward
from tauid.settings import Architecture, Variables, WorkingPoints

INPUTS = model_inputs(Variables())


def inputs_of(**given):
    """One candidate; what is not given is 1."""
    arrays = {}
    for node in INPUTS.values():
        values = given.get(node.name, {})
        rows = np.column_stack(
            np.broadcast_arrays(*(np.atleast_1d(values.get(v, 1.0)) for v in node.variables))
        )
        arrays[node.name] = Ragged(rows, [0, len(rows)]) if node.sequence else rows
    return arrays


def transformed(group, prongs="mp", **given):
    features = Features.of(INPUTS, Variables(), prongs)
    result = nn_core.reference(Model(features.nodes), inputs_of(**given))[group]
    return dict(
        zip(features.names[group], (result.values if isinstance(result, Ragged) else result).T, strict=True)
    )


def test_tracks_get_the_transforms_of_atlas():
    track = {
        "pt": 1e4,
        "d0": -0.1,
        "z0sinThetaTJVA": 0,
        "dEta": -0.2,
        "dPhi": 0.1,
        "nSCTHitsPlusDeadSensors": 8,
    }
    found = transformed("TauTracks", tracks=track, scalar={"ptJetSeed": 1e5})
    assert np.ravel(list(found.values())) == pytest.approx([4, 5, -1, -6, -0.5, 0.25, 1, 1, 8], abs=1e-5)


def test_cluster_moments_of_zero_stay_finite_under_the_logarithm():
    found = transformed(
        "TauClusters", clusters=dict.fromkeys(["SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA"], 0)
    )
    assert np.ravel(list(found.values()))[-3:] == pytest.approx([-1, -1, -6])


def test_floors_and_ceilings_absorb_sentinels_and_outliers():
    sentinels = dict.fromkeys(["trFlightPathSig", "EMPOverTrkSysP", "massTrkSys", "etOverPtLeadTrk"], -1111)
    found = transformed("TauJets", scalar=sentinels | {"pt": 5e5, "centFrac": 3, "ptRatioEflowApprox": 9})
    expected = dict(zip(sentinels, [-2, -3, np.log10(140), -1], strict=True))
    expected |= {"pt": 2, "centFrac": 1, "ptRatioEflowApprox": 4}
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("group", "name", "key", "kept"),
    [("TauTracks", "tracks", "pt", 10), ("TauClusters", "clusters", "et", 6)],
)
def test_only_the_hardest_constituents_are_used_hardest_first(group, name, key, kept):
    powers = np.random.default_rng(0).permutation(13)
    assert transformed(group, **{name: {key: 10.0**powers}})[key] == pytest.approx(
        np.arange(12, 12 - kept, -1)
    )


def test_scaling_is_fitted_over_all_places_in_the_sequence():
    sample = inputs_of(tracks={"pt": [1e5, 1e3], "nSCTHitsPlusDeadSensors": [6, 10], "dEta": [0.4, 0.2]})
    features = Features.of(INPUTS, Variables(), "1p").scaled(sample)
    first, second = nn_core.reference(Model(features.nodes), sample)["TauTracks"].values[:, [0, 4, 8]]
    assert [*first, *second] == pytest.approx([1, 1, 0, -1, 0.5, 1], abs=1e-5)


@pytest.mark.parametrize("cell", ["tanh", "atlas"])
def test_the_default_network_has_the_size_of_the_atlas_one(cell):
    nodes = ops.ordered([bare_network(Architecture(cell=cell))])
    assert (
        sum(x.size for node in nodes for x in node.arguments().values() if isinstance(x, np.ndarray))
        == 56_145
    )


def test_the_delphes_preset_needs_no_hit_counts_or_moments():
    inputs = model_inputs(Variables(preset="delphes"))
    assert inputs["TauTracks"].variables == ["pt", "d0", "z0sinThetaTJVA", "dEta", "dPhi"]
    assert inputs["TauClusters"].variables == ["et", "dEta", "dPhi"]


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (Variables, {"without": ["centfrak"]}, "centfrak is not among"),
        (Variables, {"without": ["et"]}, "TauClusters.et is needed"),
        (Variables, {"bdt": {"mp": []}}, "at least one high-level"),
        (WorkingPoints, {"efficiencies": {"1p": [95, 85, 75, 60]}}, "fractions"),
        (WorkingPoints, {"efficiencies": {"1p": [0.6, 0.75, 0.85, 0.95]}}, "loosest first"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, given, message):
    with pytest.raises(ValidationError, match=message):
        kind(**given)


def test_delta_phi_is_wrapped_across_pi():
    array = ak.Array([{"pt": 3e4, "phi": 3.1, "tracks": [{"phi": -3.1}, {"phi": 3.0}]}])
    found = from_awkward(array, ["TauJets.pt", "TauTracks.dPhi"]).columns["TauTracks.dPhi"]
    assert found == pytest.approx([2 * np.pi - 6.2, -0.1], abs=1e-6)
