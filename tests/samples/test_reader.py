import os
import pickle
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot

from nn_core import InputError
from samples.io.branch_map import load_branch_map
from samples.io.fields import Field
from samples.io.reader import find_chunks

PT = Field("TauJets.pt", ("tau_pt",), "MeV", typical=(4e3, 7e6))
D0 = Field("TauTracks.d0", ("TauTracks.d0TJVA",), "mm", typical=(0.008, 5))
PTS = np.array([21e3, 35e3, 50e3, 90e3, 400e3])
D0S = ak.Array([[0.03125, -0.0625], [], [0.015625], [0.125, -0.03125, 0.25], [-0.0625]])


def write(path, branches, tree="tree", rntuple=False):
    with uproot.update(path) if path.exists() else uproot.recreate(path) as file:
        (file.mkrntuple if rntuple else file.mktree)(tree, branches)
    return path


def read(files, fields=(PT, D0), mapping=None, **options):
    chunks = find_chunks(files, branches=load_branch_map(mapping, [PT, D0]), **options)
    parts = [chunk.read(fields) for chunk in chunks]
    return {name: [row for part in parts for row in part[name].awkward().tolist()] for name in parts[0]}


def yaml(tmp_path, text):
    (tmp_path / "map.yaml").write_text(text)
    return tmp_path / "map.yaml"


CLEAN = {"TauJets.pt": PTS.tolist(), "TauTracks.d0": D0S.tolist()}


@pytest.mark.parametrize("rntuple", [False, True])
@pytest.mark.parametrize(
    "branches",
    [
        {"TauJets.pt": PTS, "TauTracks.d0": D0S},
        {"TauJets_pt": PTS, "TauTracks_d0": D0S},
        {"TAUJETS_PT": PTS.astype(np.int32), "tautracks.D0": ak.values_astype(D0S, np.float32)},
        {"tau_pt": PTS, "TauTracks_d0TJVA": D0S},
        {"TauJets": ak.zip({"pt": PTS}), "TauTracks": ak.zip({"d0": D0S, "z0": D0S})},
    ],
    ids=["dots", "underscores", "case and types", "renamed", "records"],
)
def test_spellings_and_formats_give_the_same_columns(tmp_path, branches, rntuple):
    assert read(write(tmp_path / "a.root", branches, rntuple=rntuple), entries=2) == CLEAN


@pytest.mark.parametrize("rntuple", [False, True])
def test_a_missing_branch_is_named_with_the_remedy(tmp_path, rntuple):
    path = write(tmp_path / "a.root", {"TauJets_pt": PTS, "TauTracks_dxy": D0S}, rntuple=rntuple)
    with pytest.raises(InputError, match=r"a\.root.*lacks TauTracks\.d0.*TauTracks_dxy.*--branches"):
        read(path)
    assert list(read(path, [PT, Field("absent", required=False)])) == ["TauJets.pt"]


@pytest.mark.parametrize("rntuple", [False, True])
def test_a_tree_with_no_entries_gives_empty_columns_of_the_right_depth(tmp_path, rntuple):
    types = {"TauJets_pt": np.dtype("f4"), "TauTracks_d0": "var * float32"}
    (chunk,) = find_chunks(write(tmp_path / "a.root", types, rntuple=rntuple))
    columns = chunk.read([PT, D0])
    assert [(len(column), column.depth) for column in columns.values()] == [(0, 0), (0, 1)]


def test_an_rntuple_is_cut_at_its_clusters_and_reads_across_them(tmp_path):
    lists = [[[entry] * inner for inner in range(entry % 4)] for entry in range(20)]
    with uproot.recreate(tmp_path / "a.root") as file:
        ntuple = file.mkrntuple("t", {"x": ak.Array(lists[:3])})
        for cluster in (lists[3:7], lists[7:]):
            ntuple.extend({"x": ak.Array(cluster)})
    chunks = find_chunks(tmp_path / "a.root", entries=8)
    assert [chunk.stop for chunk in chunks] == [7, 13, 20]
    assert read(tmp_path / "a.root", [Field("x")], entries=8)["x"] == lists
    assert chunks[0].head(10).read([Field("x")])["x"].awkward().tolist() == lists[:10]


def test_an_rntuple_cluster_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("samples.io.trees.MAX_BYTES", PTS.nbytes - 1)
    with pytest.raises(InputError, match="one cluster of tau_pt would decompress to more than the limit"):
        find_chunks(write(tmp_path / "a.root", {"tau_pt": PTS}, rntuple=True))


def test_the_exact_name_wins_and_a_tie_is_refused(tmp_path):
    path = write(tmp_path / "a.root", {"jet_E": PTS, "jet_e": 2 * PTS})
    assert read(path, [Field("jet_e")]) == {"jet_e": (2 * PTS).tolist()}
    with pytest.raises(InputError, match="could be jet_E or jet_e"):
        read(path, [Field("Jet.e")])


def test_several_trees_are_listed_with_the_way_to_choose(tmp_path):
    path = write(write(tmp_path / "a.root", {"x": PTS}, "nominal"), {"x": -PTS}, "syst/shifted")
    with pytest.raises(InputError, match=r"nominal, syst/shifted\. Choose one as in .*a\.root:nominal"):
        find_chunks(path)
    with pytest.raises(InputError, match=r"no tree 'nomnal'.*nominal"):
        find_chunks(f"{path}:nomnal")
    assert read(f"{path}:syst/shifted", [Field("x")])["x"] == (-PTS).tolist()
    assert read(path, [Field("x")], trees=["tree", "Nominal"])["x"] == PTS.tolist()


def test_globs_expand_in_sorted_order_and_keep_their_tree(tmp_path):
    for name, value in (("b.root", 2.0), ("a.root", 1.0), ("c [1].root", 3.0)):
        write(write(tmp_path / name, {"x": np.array([value])}), {"y": PTS}, "other")
    assert read(f"{tmp_path}/*.root:tree", [Field("x")])["x"] == [1, 2, 3]
    assert read(f"{tmp_path}/c [1].root:tree", [Field("x")])["x"] == [3]
    with pytest.raises(InputError, match="no file matches"):
        find_chunks(f"{tmp_path}/z*.root")
    with pytest.raises(InputError, match=r"a\.root is among the inputs twice"):
        find_chunks([tmp_path / "a.root", f"{tmp_path}/*.root"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[: len(content) * 2 // 3], "cut short"),
        (lambda content: b"", "not a ROOT file"),
        (lambda content: b"<html>403 Forbidden</html>" * 50, "not a ROOT file"),
    ],
)
def test_a_broken_file_is_named(tmp_path, damage, message):
    path = write(tmp_path / "a.root", {"x": PTS})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.root: .*{message}"):
        find_chunks(path)


def test_a_file_that_is_replaced_during_a_job_is_noticed(tmp_path):
    path, other = write(tmp_path / "a.root", {"x": PTS}), write(tmp_path / "b.root", {"x": -PTS})
    chunk = pickle.loads(pickle.dumps(find_chunks([path, other])[0]))
    shutil.copy(other, path)
    with pytest.raises(InputError, match="changed while the job was running"):
        chunk.read([Field("x")])


@pytest.mark.parametrize("rntuple", [False, True])
@pytest.mark.parametrize("kept", [1, 0.5])
def test_a_file_that_is_overwritten_while_open_is_noticed_even_if_it_keeps_its_time(tmp_path, rntuple, kept):
    path, other = (write(tmp_path / f"{n}.root", {"x": n * PTS}, rntuple=rntuple) for n in (1, 2))
    first, second, _ = find_chunks(path, entries=2)
    first.read([Field("x")])
    before, content = path.stat(), other.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="changed while the job was running"):
        second.read([Field("x")])


@pytest.mark.parametrize(
    ("branches", "branch", "unit"),
    [
        ({"tau_pt": PTS / 1000, "TauTracks.d0": D0S}, "tau_pt", "GeV"),
        (
            {"tau_pt": PTS, "TauTracks.d0": ak.unflatten(np.linspace(0.001, 0.01, 50), 10)},
            "TauTracks.d0",
            "cm",
        ),
    ],
)
def test_wrong_units_are_refused_with_a_line_that_mends_them(tmp_path, branches, branch, unit):
    path = write(tmp_path / "a.root", branches)
    with pytest.raises(InputError, match=f"{branch} has a median.*probably in {unit}.*--branches") as refusal:
        read(path)
    line = str(refusal.value).split("'")[-2]
    mended = read(path, mapping=yaml(tmp_path, line))
    assert mended["TauJets.pt"] == CLEAN["TauJets.pt"]
    assert mended["TauTracks.d0"][0][0] == pytest.approx(0.01 if unit == "cm" else 0.03125)


def test_padding_is_not_taken_for_other_units(tmp_path):
    padded = ak.to_numpy(ak.fill_none(ak.pad_none(D0S, 10, clip=True), -999))
    assert read(write(tmp_path / "a.root", {"TauTracks.d0": padded}), [D0])["TauTracks.d0"] == padded.tolist()


@pytest.mark.parametrize("factor", [0.3, 10])
def test_ordinary_differences_between_detectors_pass(tmp_path, factor):
    path = write(tmp_path / "a.root", {"tau_pt": PTS * factor, "TauTracks.d0": D0S * factor})
    np.testing.assert_allclose(read(path, entries=1)["TauJets.pt"], PTS * factor)


def test_a_unit_stated_wrongly_is_refused_too_and_stating_the_expected_one_is_trusted(tmp_path):
    path = write(tmp_path / "a.root", {"tau_pt": PTS, "TauTracks.d0": D0S / 1024})
    with pytest.raises(InputError, match="seems to be in MeV already"):
        read(path, [PT], mapping=yaml(tmp_path, "units: GeV"))
    vouched = read(path, mapping=yaml(tmp_path, "TauTracks.d0: {unit: mm}"))
    assert vouched["TauTracks.d0"] == (D0S / 1024).tolist()


def test_base_units_apply_to_powers_and_a_rule_overrides_them(tmp_path):
    fields = [
        Field("omega", unit="1/mm"),
        Field("variance", unit="mm^2"),
        Field("density", unit="MeV/mm^3"),
        D0,
    ]
    path = write(tmp_path / "a.root", {name: np.ones(1) for name in ("omega", "variance", "density", "ip")})
    branches = load_branch_map(
        yaml(tmp_path, "units: [gev, cm]\ntautracks_d0: {branch: ip, unit: mm}"), fields
    )
    columns = find_chunks(path, branches=branches)[0].read(fields)
    np.testing.assert_allclose([column.values[0] for column in columns.values()], [0.1, 100, 1, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TauJets.ptt: x", r"Did you mean TauJets\.pt"),
        ("my_pt: TauJets.pt", "Our name comes first"),
        ("TauJets.pt: {unit: mm}", "is measured in MeV"),
        ("TauJets.pt: {units: GeV}", "Expected a branch name"),
        ("TauJets.pt: x\ntau_pt: y", "given twice"),
        ("units: [GeV, MeV]", "an energy, a length or one of each"),
        ("TauJets.pt: tau_ptt", "takes TauJets.pt from 'tau_ptt'.*Did you mean tau_pt"),
    ],
)
def test_a_faulty_branch_map_is_explained(tmp_path, text, message):
    path = write(tmp_path / "a.root", {"tau_pt": PTS, "TauTracks.d0": D0S})
    with pytest.raises(InputError, match=message):
        read(path, mapping=yaml(tmp_path, text))
