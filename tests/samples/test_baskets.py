"""Branches as C++ ROOT writes them. data/written_by_root.C says what each entry holds."""

import struct
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

from nn_core import InputError
from samples.io.fields import Field
from samples.io.reader import find_chunks

FILE = Path(__file__).parent / "data" / "written_by_root.root"
LISTS = [[10 * i + j for j in range(i % 5)] for i in range(300)]
EXPECTED = {
    **dict.fromkeys(("floats", "doubles", "shorts", "counted"), LISTS),
    "scalar": list(range(300)),
    "fixed": [[10 * i + k for k in range(3)] for i in range(300)],
    "bytes": [[value % 256 for value in row] for row in LISTS],
    "flags": [[value % 2 for value in row] for row in LISTS],
    "nested": [[[value] * j for j, value in enumerate(row)] for row in LISTS],
    "matrix": [[[value + 0.25 * k for k in range(3)] for value in row] for row in LISTS],
}


def read(spec, name, entries=50_000):
    chunks = find_chunks(spec, entries=entries)
    return [row for chunk in chunks for row in chunk.read([Field(name)])[name].awkward().tolist()]


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("tree", ["zlib", "unflushed"])
def test_each_kind_of_branch_reads_in_chunks_that_cut_through_baskets(tree, name):
    for entries in (41, 300):
        assert read(f"{FILE}:{tree}", name, entries) == EXPECTED[name]


@pytest.mark.parametrize("tree", ["lzma", "lz4", "zstd"])
def test_each_compression_reads(tree):
    assert read(f"{FILE}:{tree}", "floats", 70) == LISTS
    assert read(f"{FILE}:{tree}", "scalar", 70) == EXPECTED["scalar"]


@pytest.mark.parametrize(
    ("entries", "stops"), [(150, [140, 280, 300]), (50, [35, 70, 105, 140, 175, 210, 245, 280, 300])]
)
def test_chunks_end_where_root_flushed_its_baskets(entries, stops):
    assert [chunk.stop for chunk in find_chunks(f"{FILE}:zstd", entries=entries)] == stops


def test_chunks_can_be_read_in_any_order_and_twice():
    chunks = find_chunks(f"{FILE}:zlib", entries=23)
    for index in (5, 4, 4, 12, 0, 1, 6):
        found = chunks[index].read([Field("floats")])["floats"].awkward().tolist()
        assert found == LISTS[chunks[index].start : chunks[index].stop]


def test_a_branch_of_text_is_refused_by_name():
    with pytest.raises(InputError, match="text should hold numbers"):
        read(f"{FILE}:zlib", "text")


def test_a_basket_of_several_compressed_blocks_reads(tmp_path):
    values = np.arange(4_500_000, dtype=np.float32) % 251  # a block holds 16 MB
    with uproot.recreate(tmp_path / "a.root", compression=uproot.ZSTD(1)) as file:
        file.mktree("t", {"x": values})
    (chunk,) = find_chunks(tmp_path / "a.root", entries=len(values))
    np.testing.assert_array_equal(chunk.read([Field("x")])["x"].values, values)


def first_basket(path, tree, branch):
    with uproot.open(path) as file:
        found = file[tree][branch]
        return int(found.member("fBasketSeek")[0]), int(found.member("fBasketBytes")[0])


@pytest.mark.parametrize("tree", ["zlib", "lzma", "lz4"])
def test_a_damaged_basket_names_the_file_and_the_branch(tmp_path, tree):
    start, size = first_basket(FILE, tree, "floats")
    content = bytearray(FILE.read_bytes())
    content[start + size // 2] ^= 0xFF
    (tmp_path / "bad.root").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.root: cannot read entries 0 to 300 of floats.*copy it again"):
        read(f"{tmp_path}/bad.root:{tree}", "floats")


def test_a_basket_that_claims_two_gigabytes_is_refused_before_it_is_inflated(tmp_path):
    start, _ = first_basket(FILE, "zlib", "floats")
    content = bytearray(FILE.read_bytes())
    struct.pack_into(">i", content, start + 6, 2_000_000_000)
    (tmp_path / "huge.root").write_bytes(content)
    with pytest.raises(InputError, match="limit of 1 GB"):
        read(f"{tmp_path}/huge.root:zlib", "floats")


@pytest.fixture(scope="module")
def uncompressed(tmp_path_factory):
    path = tmp_path_factory.mktemp("baskets") / "plain.root"
    with uproot.recreate(path, compression=None) as file:
        file.mktree("t", {"x": ak.values_astype(ak.Array(LISTS[:20]), np.float32)})
    return path, path.read_bytes(), *first_basket(path, "t", "x")


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_damage_that_no_checksum_sees_never_gives_lists_that_overrun_their_values(uncompressed, where, flip):
    path, content, start, size = uncompressed
    damaged = bytearray(content)
    damaged[start + int(where * size)] ^= flip
    path.write_bytes(damaged)
    try:
        column = find_chunks(path)[0].read([Field("x")])["x"]
    except InputError:
        return
    (offsets,) = column.offsets
    assert (offsets[0], offsets[-1], len(offsets)) == (0, len(column.values), 21)
    assert (np.diff(offsets) >= 0).all()


@pytest.mark.parametrize("name", ["delphes_zqq.root:Delphes", "edm4hep_ww.root:events"])
def test_real_files_read_as_uproot_reads_them(reference_data, name):
    spec = f"{reference_data}/jets/{name}"
    chunk = find_chunks(spec, entries=4)[1]
    with uproot.open(spec) as tree:
        branches = tree.values(filter_name="*EFlowTrack*", filter_typename=["float*", "int32_t[[]]"])
        assert len(branches) > 10
        for branch in branches:
            ours = chunk.read([Field(branch.name, dtype=None)])[branch.name].awkward()
            assert ak.array_equal(
                ours, branch.array(entry_start=chunk.start, entry_stop=chunk.stop), equal_nan=True
            )
