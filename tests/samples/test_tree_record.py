"""What is skimmed from a tree's record, against what uproot parses."""

from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from samples.bundled import bundled
from samples.io.baskets import Baskets
from samples.io.tree_record import TreeRecord

SIGNAL = bundled("tau_signal.root")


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
            plain = {key: found for key in record.branches or () if (found := record.plain(key))}
            one_of_each = {layout: key for key, (_, layout) in plain.items()}
            for key, (table, layout) in plain.items():
                ours, theirs = Baskets(file.file, table, layout), Baskets.of(tree[key])
                assert (layout.dtype, layout.depth, layout.header) == (
                    theirs._dtype,
                    theirs._depth,
                    theirs._header,
                )
                assert table.starts.tolist() == tree[key].entry_offsets
                for found, member in ((table.seeks, "fBasketSeek"), (table.sizes, "fBasketBytes")):
                    assert found.tolist() == tree[key].member(member)[: tree[key].num_baskets].tolist()
                if key in one_of_each.values():
                    stop = min(tree.num_entries, 200)
                    expected = tree[key].array(entry_stop=stop)
                    assert ak.array_equal(ours.read(0, stop).awkward(), expected, equal_nan=True), key
            count += len(plain)
    return count


def test_every_file_of_the_tests_and_the_package():
    files = [*SIGNAL.parent.glob("*.root"), *Path(__file__).parents[1].rglob("*.root")]
    assert sum(map(plain_branches, files)) > 200


def test_every_real_file(reference_data):
    assert sum(map(plain_branches, reference_data.rglob("*.root"))) > 1500


def test_a_damaged_record_is_left_to_uproot_and_raises_nothing():
    with uproot.open(SIGNAL) as file:
        sound, key_bytes = record_of(file, "tree").data, file.key("tree").fKeylen
    rng, declined = np.random.default_rng(0), 0
    for place in rng.integers(250, len(sound), size=200):
        record = TreeRecord(sound[:place] + rng.bytes(4) + sound[place + 4 :], key_bytes)
        declined += not record.branches or not all(map(record.plain, record.branches))
    assert declined > 20
