import re
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

from nn_core import InputError
from samples.io.reader import find_chunks
from samples.jets.reader import TREES, read_bookkeeping, read_events
from support.jets import LENGTHS, MARLIN, branches, read, write

FEW = slice(40)


def flat(column):
    return ak.to_numpy(ak.flatten(column))


def assert_holds(events, columns, rtol=0.0):
    def stacked(group, names):
        return np.column_stack([flat(columns[f"{group}_{name}"]) for name in names])

    np.testing.assert_allclose(events.jets.momentum, stacked("Jet", ("px", "py", "pz", "e")), rtol)
    helix = stacked("Track", ("d0", "phi", "omega", "z0", "tanLambda"))
    np.testing.assert_allclose(events.tracks.helix, helix, rtol)
    np.testing.assert_allclose(
        events.tracks.covariance, stacked("Track", (f"cov{i}" for i in range(15))), rtol
    )
    np.testing.assert_array_equal(events.tracks.jet, flat(columns["Track_jet"]))
    np.testing.assert_array_equal(np.diff(events.tracks.offsets), ak.num(columns["Track_d0"]))


def test_chunks_hold_the_files_own_values():
    chunks = find_chunks(MARLIN, TREES, entries=250)
    assert len(chunks) == 3
    for chunk in chunks:
        events, columns = read_events(chunk), branches(slice(chunk.start, chunk.stop))
        assert_holds(events, columns)
        np.testing.assert_array_equal(events.tracks.hits[:, 2], flat(columns["Track_tpcHits"]))
        np.testing.assert_array_equal(events.tracks.lepton, flat(columns["Track_lepton"]))
        np.testing.assert_array_equal(read_bookkeeping(chunk).number, columns["event"])


def test_a_file_of_format_1_still_reads():
    events = read(Path(__file__).with_name("ntuple_format_1.root"))
    assert np.diff(events.tracks.offsets).tolist() == [32, 12, 17]
    assert events.jets.flavour.tolist() == [1, 1, 1, 1, 4, 4]
    assert events.tracks.helix[0, 0] == pytest.approx(0.004675487)
    assert events.tracks.covariance[-1, 14] == pytest.approx(1.1109536e-06)


def test_the_real_ild_file_reads_as_its_description_says(reference_data):
    events = read(reference_data / "jets/ild_500gev.root")
    assert (len(events), len(events.tracks), events.field[0]) == (50, 3055, 3.5)
    assert [np.sum(events.jets.flavour == flavour) for flavour in (5, 4, 1)] == [98, 50, 152]


@pytest.mark.parametrize("form", ["dots", "lower case", "doubles and bytes", "another tree", "RNTuple"])
def test_other_ways_of_saving_give_the_same_events(form, tmp_path):
    columns, path = branches(FEW), tmp_path / "jets.root"
    if form == "RNTuple":
        with uproot.recreate(path) as file:
            file.mkrntuple("events", columns)
    elif form == "doubles and bytes":
        wide = {name: ak.values_astype(column, np.float64) for name, column in columns.items()}
        write(
            path,
            wide | {name: ak.values_astype(columns[name], np.int8) for name in ("Track_jet", "Track_charge")},
        )
    else:
        rename = {"dots": lambda name: name.replace("_", "."), "lower case": str.lower}.get(form, str)
        write(path, {rename(name): column for name, column in columns.items()}, form.replace(" ", "_"))
    assert_holds(read(path), columns)


def test_truth_hit_counts_and_leptons_are_optional(tmp_path):
    bare = {
        name: column for name, column in branches(FEW).items() if not re.search("Hits|flavour|lepton", name)
    }
    events = read(write(tmp_path / "bare.root", bare))
    assert (events.jets.flavour, events.tracks.hits, events.tracks.lepton) == (None, None, None)


def test_a_file_without_entries_gives_no_events(tmp_path):
    events = read(write(tmp_path / "empty.root", branches(slice(0))))
    assert (len(events), len(events.jets), len(events.tracks)) == (0, 0, 0)


def test_a_missing_field_is_asked_for_and_never_assumed(tmp_path):
    columns = branches(FEW)
    del columns["bField"]
    path = write(tmp_path / "jets.root", columns)
    with pytest.raises(InputError, match=r"jets.root.*no branch bField.*--set input.field="):
        read(path)
    assert set(read(path, field=3.5).field) == {3.5}


def test_a_field_stored_as_a_list_must_have_one_value_an_event(tmp_path):
    columns = branches(FEW)
    lists = ak.full_like(columns["Jet_e"], 3.5)
    assert read(write(tmp_path / "one.root", columns | {"bField": lists[:, :1]})).field.tolist() == [3.5] * 40
    with pytest.raises(InputError, match="one value an event"):
        read(write(tmp_path / "two.root", columns | {"bField": lists}))


def test_a_missing_branch_is_named(tmp_path):
    columns = branches(FEW)
    del columns["Track_cov9"]
    with pytest.raises(InputError, match=r"jets.root.*lacks Track_cov9"):
        read(write(tmp_path / "jets.root", columns))


@pytest.mark.parametrize(
    ("factors", "named", "line"),
    [
        ({f"Jet_{name}": 1e3 for name in ("px", "py", "pz", "e")}, "Jet_px", "units: [MeV]"),
        ({f"Track_{name}": 0.1**power for name, power in LENGTHS.items()}, "Track_cov0", "units: [cm]"),
        ({"Track_omega": 10}, "Track_omega", "Track_omega: {unit: 1/cm}"),
        ({"Track_d0": 0.1}, "Track_d0", "Track_d0: {unit: cm}"),
        ({"Track_z0": 0.1}, "Track_z0", "Track_z0: {unit: cm}"),
        ({"Track_cov0": 0.01}, "Track_cov0", "Track_cov0: {unit: cm^2}"),
        ({"Track_cov9": 0.01}, "Track_cov9", "Track_cov9: {unit: cm^2}"),
    ],
)
def test_wrong_units_are_refused_with_the_line_that_mends_them(factors, named, line, tmp_path):
    columns = branches(FEW)
    path = write(tmp_path / "jets.root", columns | {name: columns[name] * factors[name] for name in factors})
    with pytest.raises(InputError, match=f"jets.root.*{named}.*{re.escape(line)}"):
        read(path)
    (tmp_path / "map.yaml").write_text(line)
    assert_holds(read(path, tmp_path / "map.yaml"), columns, rtol=1e-6)


@pytest.mark.parametrize("field", [35.0, 0.0])
def test_a_field_in_kilogauss_or_left_at_zero_is_refused(field, tmp_path):
    path = write(tmp_path / "jets.root", branches(FEW) | {"bField": np.full(40, field)})
    with pytest.raises(InputError, match=r"input\.field"):
        read(path)


def test_an_upper_triangle_is_refused(tmp_path):
    columns = branches(FEW)
    lower = [j * (j + 1) // 2 + i for i, j in zip(*np.triu_indices(5), strict=True)]
    upper = {f"Track_cov{place}": columns[f"Track_cov{element}"] for place, element in enumerate(lower)}
    with pytest.raises(InputError, match="lower triangle"):
        read(write(tmp_path / "jets.root", columns | upper))


def test_a_coarser_detector_in_another_field_is_not_refused(tmp_path):
    columns = branches(FEW)
    coarse = {
        name: columns[name] * (25 if "cov" in name else 5) for name in columns if re.search("cov|[dz]0", name)
    }
    weak = {"bField": np.full(40, 1.0), "Track_omega": columns["Track_omega"] / 3.5}
    assert len(read(write(tmp_path / "jets.root", columns | coarse | weak))) == 40


def test_quark_codes_become_the_three_flavours(tmp_path):
    codes = ak.Array([[5, -5], [4, -4], [2, -3], [-1, 21], [0, 15]])
    events = read(write(tmp_path / "jets.root", branches(slice(5)) | {"Jet_flavour": codes}))
    assert events.jets.flavour.tolist() == [5, 5, 4, 4, 1, 1, 1, 0, 0, 0]


def negated(columns, *names):
    return {f"Track_{name}": -columns[f"Track_{name}"] for name in names}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: negated(c, "d0", "cov1", "cov3", "cov6", "cov10"),
            "Track_d0 has the opposite sign.*Track_cov1, Track_cov3, Track_cov6, Track_cov10",
        ),
        (
            lambda c: negated(c, "omega", "cov3", "cov4", "cov8", "cov12"),
            "Track_omega has the opposite sign.*Track_cov3, Track_cov4, Track_cov8, Track_cov12",
        ),
        (lambda c: {"Track_phi": c["Track_phi"] * 180 / np.pi}, "Track_phi must be in radians"),
        (lambda c: {"Track_tanLambda": np.arctan2(1, c["Track_tanLambda"])}, "must be pz/pT"),
        (lambda c: {"Track_jet": 1 - c["Track_jet"]}, "Track_jet must index"),
        (lambda c: {"Track_jet": 0 * c["Track_jet"] - 1}, "no track belongs to a jet"),
        (lambda c: {"Track_charge": 0 * c["Track_charge"]}, "Track_charge is always 0"),
        (lambda c: {"Track_vertexHits": 0 * c["Track_vertexHits"]}, "Track_vertexHits is always 0"),
        (lambda c: {"Track_cov5": 0 * c["Track_cov5"]}, "variance of 0 or a NaN"),
        (lambda c: {"Track_cov7": np.nan * c["Track_cov7"]}, "variance of 0 or a NaN"),
    ],
)
def test_other_conventions_and_unfilled_branches_are_refused(change, message, tmp_path):
    columns = branches(FEW)
    with pytest.raises(InputError, match=f"jets.root.*{message}"):
        read(write(tmp_path / "jets.root", columns | change(columns)))


def test_a_reversed_field_may_bend_tracks_the_other_way(tmp_path):
    columns = branches(FEW)
    reversed_field = {"bField": -columns["bField"]} | negated(columns, "charge")
    assert len(read(write(tmp_path / "jets.root", columns | reversed_field))) == 40
