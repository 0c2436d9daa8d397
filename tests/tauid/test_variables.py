import awkward as ak
import numpy as np
import pytest
import uproot

from support.regions import groups, one_each, records
from tauid.association import build_candidates
from tauid.regions import AXIS, CELL, CLUSTER, CORE, ISOLATION, TRACK, Groups, Regions
from tauid.variables import high_level_variables

AXIS_40 = {"pt": 40e3, "eta": 0, "phi": 0}


def variables(tracks=(), clusters=(), cells=(), axis=AXIS_40):
    tracks = [{"d0_error": 0.02, "z0_error": 0.1, "flagSet": CORE} | track for track in tracks]
    found = high_level_variables(
        records(AXIS, [axis]), groups(TRACK, tracks), groups(CLUSTER, clusters), groups(CELL, cells)
    )
    return {name: value[0] for name, value in found.items()}


@pytest.fixture(scope="module")
def atlas(reference_data):
    with uproot.open(reference_data / "tau" / "atlas_taus.root") as file:
        return file["tree"].arrays(how=dict)


def atlas_constituents(atlas, group, dtype, names):
    lists = ak.zip({name: atlas[f"{group}.{name}"] for name in names})
    return groups(dtype, *lists.tolist())


def atlas_axes(atlas, suffix):
    return records(AXIS, ak.zip({name: atlas[f"TauJets.{name}{suffix}"] for name in AXIS.names}).tolist())


@pytest.fixture(scope="module")
def recomputed(atlas):
    """The file has no cells, layer energies or track errors: one cell holds the stored sum, and the rest is
    solved from another stored variable than the one that is checked."""
    axes = atlas_axes(atlas, "IntermediateAxis")
    tracks = atlas_constituents(atlas, "TauTracks", TRACK, ("pt", "eta", "phi", "flagSet"))
    tracks.values["d0_error"] = tracks.values["z0_error"] = 1
    cells = np.zeros(len(axes), CELL)
    cells["eta"], cells["phi"] = axes["eta"], axes["phi"]
    cells["et"] = atlas["TauJets.etEMAtEMScale"] + atlas["TauJets.etHadAtEMScale"]
    clusters = atlas_constituents(atlas, "TauClusters", CLUSTER, ("et", "eta", "phi"))
    core = atlas["TauTracks.flagSet"] & CORE != 0
    momentum = ak.sum((atlas["TauTracks.pt"] * np.cosh(atlas["TauTracks.eta"]))[core], axis=1)
    share = atlas["TauJets.EMPOverTrkSysP"] * momentum / ak.sum(atlas["TauClusters.e"], axis=1)
    clusters.values["em_fraction"] = np.repeat(share.to_numpy(), clusters.stop - clusters.start)
    return high_level_variables(axes, tracks, clusters, one_each(cells))


@pytest.mark.parametrize(
    "name", ["etOverPtLeadTrk", "innerTrkAvgDist", "SumPtTrkFrac", "dRmax", "massTrkSys"]
)
def test_variables_match_those_that_atlas_stored(atlas, recomputed, name):
    np.testing.assert_allclose(recomputed[name], atlas[f"TauJets.{name}"].to_numpy(), rtol=1e-5)


def test_the_two_energy_ratios_relate_as_in_atlas(atlas, recomputed):
    rows = atlas["TauJets.nTracks"].to_numpy() > 0
    stored = atlas["TauJets.ChPiEMEOverCaloEME"].to_numpy()
    np.testing.assert_allclose(recomputed["ChPiEMEOverCaloEME"][rows], stored[rows], atol=1e-5)


def test_undefined_values_are_marked_where_atlas_marks_them(atlas, recomputed):
    for name in ("trFlightPathSig", "EMPOverTrkSysP"):
        assert (recomputed[name] == -1111).tolist() == (atlas[f"TauJets.{name}"] == -1111).tolist()


def test_the_axis_is_the_one_that_atlas_stored(atlas):
    seeds, stored = atlas_axes(atlas, "JetSeed"), atlas_axes(atlas, "DetectorAxis")
    clusters = atlas_constituents(atlas, "TauClusters", CLUSTER, ("et", "eta", "phi"))
    nowhere = np.zeros(len(seeds) + 1, np.int64)
    tracks, cells = (Groups.of(np.zeros(0, dtype), nowhere) for dtype in (TRACK, CELL))
    built = build_candidates(Regions(seeds, tracks, clusters, cells))
    # The stored clusters point to a vertex and the stored axis does not. That moves eta, and so pT, but
    # hardly the momentum, unless a cluster crosses the edge of the core.
    ratio = (built.pt * np.cosh(built.eta)).to_numpy() / (stored["pt"] * np.cosh(stored["eta"]))
    assert np.sum(np.abs(ratio - 1) < 2e-4) >= 8
    np.testing.assert_allclose(built.phi.to_numpy(), stored["phi"], atol=1e-3)


def test_the_central_fraction_is_of_the_core():
    cells = [{"et": 6e3, "eta": 0.05}, {"et": 2e3, "phi": -0.15}, {"et": 50e3, "eta": 0.25}]
    assert variables(cells=cells)["centFrac"] == 0.75


def test_distances_go_the_short_way_round():
    found = variables([{"pt": 5e3, "phi": -np.pi + 0.02}], axis=AXIS_40 | {"phi": np.pi - 0.03})
    assert found["dRmax"] == pytest.approx(0.05, abs=1e-6)


def test_the_impact_parameter_is_that_of_the_hardest_core_track():
    tracks = [{"pt": 5e3, "d0": 0.02}, {"pt": 9e3, "d0": -0.06}, {"pt": 20e3, "d0": 1, "flagSet": ISOLATION}]
    assert variables(tracks)["absipSigLeadTrk"] == pytest.approx(3)


def test_energy_flow_takes_the_two_leading_em_deposits_of_the_core():
    clusters = [
        {"et": 30e3, "em_et": 1e3, "phi": 0.01},
        {"et": 8e3, "em_et": 8e3, "phi": 0.1},
        {"et": 12e3, "em_et": 10e3, "phi": -0.1},
        {"et": 50e3, "em_et": 50e3, "phi": 0.3},
    ]
    found = variables([{"pt": 20e3}], clusters)
    px, py = 20e3 + 18e3 * np.cos(0.1), -2e3 * np.sin(0.1)
    energy = np.hypot(20e3, 139.57) + 18e3
    assert found["ptRatioEflowApprox"] == pytest.approx(np.hypot(px, py) / 40e3)
    assert found["mEflowApprox"] == pytest.approx(np.sqrt(energy**2 - px**2 - py**2), rel=1e-5)


@pytest.mark.parametrize("flight", [3.0, -1.5])
def test_flight_significance_is_that_of_a_least_squares_vertex(flight):
    phi, eta = 2.0 + np.array([0.02, -0.03, 0.005]), 1.0 + np.array([0.01, 0.0, -0.04])
    along = np.array([np.cos(2.0), np.sin(2.0), 0])
    for_d0 = np.stack([-np.sin(phi), np.cos(phi), 0 * phi], axis=1)
    for_z0 = np.stack([-np.cos(phi) * np.sinh(eta), -np.sin(phi) * np.sinh(eta), 1 + 0 * phi], axis=1)
    vertex = flight * along + [0, 0, 25]
    design = np.concatenate([for_d0 / 0.02, for_z0 / 0.1])
    expected = flight / np.sqrt(along @ np.linalg.inv(design.T @ design) @ along)
    tracks = ak.zip({"pt": 5e3, "eta": eta, "phi": phi, "d0": for_d0 @ vertex, "z0": for_z0 @ vertex})
    found = variables(tracks.tolist(), axis={"pt": 40e3, "eta": 1, "phi": 2})
    assert found["trFlightPathSig"] == pytest.approx(expected, rel=1e-3)


def test_parallel_tracks_have_no_vertex():
    track = {"pt": 5e3, "eta": 0.3, "phi": 0.05}
    assert variables([track | {"d0": 0.1}, track])["trFlightPathSig"] == -1111


def test_an_empty_candidate_has_no_nan():
    assert np.isfinite(list(variables().values())).all()
