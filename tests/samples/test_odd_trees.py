"""Friends, leaf lists and the like. data/odd_trees.C says what each entry holds."""

import shutil
from pathlib import Path

import pytest
import uproot
from packaging.version import Version

from nn_core import InputError
from samples.io.fields import Field
from samples.io.reader import find_chunks, find_source

FILE = Path(__file__).parent / "data" / "odd_trees.root"
ENTRIES = list(range(60))
LISTS = [[10 * i + j for j in range(i % 5)] for i in ENTRIES]
NEEDS_NEW_UPROOT = pytest.mark.skipif(
    Version(uproot.__version__) < Version("5.7.8"), reason="for Float16_t[n]"
)


def read(spec, name):
    chunks = find_chunks(spec, entries=23)
    return [row for chunk in chunks for row in chunk.read([Field(name)])[name].awkward().tolist()]


@pytest.mark.parametrize(
    ("tree", "name", "expected"),
    [
        ("offset_map", "counted", LISTS),
        pytest.param("offset_map", "halves", LISTS, marks=NEEDS_NEW_UPROOT),
        ("offset_map", "floats", LISTS),
        ("offset_map", "matrix", [[[value + 0.25 * k for k in range(3)] for value in row] for row in LISTS]),
        ("offset_map", "leaves.x", [i + 0.5 for i in ENTRIES]),
        ("offset_map", "leaves_y", [-i for i in ENTRIES]),
        ("offset_map", "leaves.z", [[i, 2 * i] for i in ENTRIES]),
        ("filled_twice", "event", ENTRIES),
        ("befriended", "event", ENTRIES),
        ("befriended", "alias.event", ENTRIES[::-1]),
        ("befriended", "near", ENTRIES[::-1]),
        ("befriended", "far", ENTRIES),
    ],
)
def test_it_reads_as_in_root(tree, name, expected):
    assert read(f"{FILE}:{tree}", name) == expected


@pytest.mark.parametrize(
    ("tree", "name", "message"),
    [
        ("filled_twice", "twice", "twice has 61 entries, but its tree has 60"),
        ("befriended", "few", "friend 'shorter', which has 59 entries"),
        ("befriended", "shuffled", "friend 'indexed', which is matched by an index"),
        ("befriended", "lost", r"lacks lost.* friend 'gone' cannot be read: .*gone\.root: no such file"),
    ],
)
def test_values_that_would_go_to_the_wrong_entries_are_refused(tree, name, message):
    with pytest.raises(InputError, match=message):
        read(f"{FILE}:{tree}", name)
    with pytest.raises(InputError, match=message):
        find_chunks(f"{FILE}:{tree}")[0].objects(name)


def test_a_source_changes_with_its_friend(tmp_path):
    for path in FILE.parent.glob("odd_trees*.root"):
        shutil.copy(path, tmp_path)
    before = find_source(f"{tmp_path / FILE.name}:befriended")
    with uproot.recreate(tmp_path / "odd_trees_friend.root") as file:
        file.mktree("elsewhere", {"far": [-1] * 60})
    with pytest.raises(InputError, match="changed while the job was running"):
        before.chunks()[0].read([Field("far")])
    assert read(f"{tmp_path / FILE.name}:befriended", "far") == [-1] * 60


def test_files_from_the_field(reference_data, cli, tmp_path):
    faults = reference_data / "faults"
    with uproot.open(faults / "friend_tree.root") as file:  # the same values, stored in the usual way
        for name in ("a", "a2", "vf"):
            assert read(faults / "offset_map.root", name) == file["tree"][name].array().tolist()
        assert read(f"{file.file_path}:tree", "late") == file["fr"]["late"].array().tolist()
        assert read(f"{file.file_path}:tree", "ll.y") == file["tree"]["ll"].array().y.tolist()
    outcome = cli(
        "tau", "score", faults / "tau_branch_filled_twice.root", "--model", "demo", "-o", tmp_path / "s.root"
    )
    assert "TauJets.centFrac has 6,264 entries, but its tree has 3,132" in outcome.err
