"""What is skimmed from a tree's record, against what uproot parses."""

from pathlib import Path

import numpy as np
import pytest
import uproot

from samples.bundled import bundled
from samples.io.baskets import Baskets
from samples.io.tree_record import TreeRecord

OWN = [bundled("tau_signal.root"), bundled("jets_marlin.root"), *Path(__file__).parent.glob("data/*.root")]


def record_of(file, name):
    key = file.key(name)
    return TreeRecord(key.get_uncompressed_chunk_cursor()[0].raw_data.tobytes(), key.fKeylen)


def plain_branches(path):
    """How many the file has, after checking each."""
    count = 0
    with uproot.open(path) as file:
        for name in file.keys(filter_classname="TTree", cycle=False):
            record, tree = record_of(file, name), file[name]
            assert record.entries == tree.num_entries
            assert list(record.branches or tree.keys()) == tree.keys()
            for key in list(record.branches or ())[:200]:
                if plain := record.plain(key):
                    ours, theirs = Baskets(file.file, *plain), Baskets.of(tree[key])
                    found, expected = (each.read(0, min(tree.num_entries, 50)) for each in (ours, theirs))
                    np.testing.assert_array_equal(found.values, expected.values, key, strict=True)
                    np.testing.assert_equal(found.offsets, expected.offsets, key)
                    assert plain[0].starts.tolist() == tree[key].entry_offsets
                    count += 1
    return count


def test_files_of_root_and_of_uproot():
    assert sum(map(plain_branches, OWN)) > 80


@pytest.mark.parametrize(
    ("name", "least"),
    [("cms/nano_tt_v15", 190), ("tau/atlas_physlite", 20), ("tau/atlas_taus", 20), ("faults/offset_map", 0)],
)
def test_real_files(reference_data, name, least):
    assert plain_branches(reference_data / f"{name}.root") >= least


def test_a_damaged_record_is_left_to_uproot_and_raises_nothing():
    with uproot.open(OWN[0]) as file:
        sound, key_bytes = record_of(file, "tree").data, file.key("tree").fKeylen
    rng, declined = np.random.default_rng(0), 0
    for place in rng.integers(250, len(sound), size=200):
        record = TreeRecord(sound[:place] + rng.bytes(4) + sound[place + 4 :], key_bytes)
        declined += not record.branches or not all(map(record.plain, record.branches))
    assert declined > 20
