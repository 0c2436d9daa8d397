"""A TTree or an RNTuple behind one interface: names, entry ranges and columns.

Only plain columns are asked of uproot, by identity. On an RNTuple it ignores cuts and drops
misspelt names without a word.
"""

import struct
import weakref
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import awkward as ak
import uproot

from nn_core.errors import InputError
from nn_core.names import simplified
from samples.io.baskets import MAX_BYTES, Baskets
from samples.io.column import Column
from samples.io.sources import INPUTS_TREE, open_directory, reading

_KINDS = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_VERSION = struct.Struct(">IH")
_SIZES = struct.Struct(">q56xI32xq")  # fEntries, fNClusterRange, fAutoFlush
MAX_ENTRIES = 10**10


class RootTree:
    """An open tree, for use by one thread.

    Parameters
    ----------
    path
        A local path or a URL.
    name
        The tree. If None: the first of `usual` that the file has, or else its only tree.
    """

    def __init__(self, path: str, name: str | None, usual: Sequence[str] = ()) -> None:
        directory = open_directory(path)
        weakref.finalize(self, directory.file.close)
        self.path = path
        self._baskets: dict[str, Baskets | None] = {}
        self._decoded: dict[str, tuple[int, Column]] = {}
        self._directory = directory
        with reading(path):
            self.name = _choose(path, directory, name, usual)
            self.uuid = str(directory.file.hex_uuid)
            key = directory.key(self.name)
            self._is_ttree = key.fClassName != "ROOT::RNTuple"
            self.entries, step = _sizes(key) or (int(self._tree.num_entries), 0)
            self.clusters: Sequence[int] = range(0, self.entries, step) if step else ()
            if not self._is_ttree:
                self.clusters = tuple(int(each.num_first_entry) for each in self._tree.cluster_summaries)
                _refuse_huge_clusters(path, self._tree)

    @cached_property
    def _tree(self) -> "uproot.TTree | uproot.behaviors.RNTuple.RNTuple":
        with reading(self.path):
            return self._directory[self.name]

    @cached_property
    def _branches(self) -> "dict[str, uproot.TBranch | uproot.models.RNTuple.RField]":
        with reading(self.path):
            return dict(self._tree.iteritems(recursive=True))

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self._branches:
            for spelling in {simplified(key), simplified(_own_name(key))}:
                keys[spelling].append(key)
        return keys

    @property
    def names(self) -> list[str]:
        """Every branch, as ROOT shows it."""
        return [_own_name(key) for key in self._branches]

    def find(self, name: str) -> str | None:
        """The key of the branch with this name, whatever its letter case and separators."""
        keys = self._by_spelling.get(simplified(name), [])
        if len(keys) > 1:
            keys = [key for key in keys if name in (key, _own_name(key).partition("[")[0])] or keys
        if len(keys) > 1:
            raise InputError(
                f"{self.path}: {name} could be {' or '.join(keys)}. Choose one with a --branches line such"
                f" as '{name}: {keys[0]}'."
            )
        return keys[0] if keys else None

    def column(self, key: str, start: int, stop: int) -> Column:
        """A range of entries of a branch of numbers."""
        with reading(self.path, f"entries {start} to {stop} of {key}"):
            if self._is_ttree and key not in self._baskets:
                self._baskets[key] = Baskets.of(self._branches[key])
            if baskets := self._baskets.get(key):
                return baskets.read(start, stop)
        if self._is_ttree or start == stop:
            return self._through_uproot(key, start, stop)
        # uproot decodes the whole of an RNTuple's cluster for any part of it, so that is kept.
        first, column = self._decoded.get(key, (0, None))
        if column is None or not first <= start < stop <= first + len(column):
            edges = (*self.clusters, self.entries)
            first, last = edges[bisect_right(edges, start) - 1], edges[bisect_left(edges, stop)]
            column = self._through_uproot(key, first, last)
            self._decoded[key] = first, column
        return column.between(start - first, stop - first)

    def _through_uproot(self, key: str, start: int, stop: int) -> Column:
        try:
            return Column.of(self.objects(key, start, stop))
        except TypeError as error:
            raise InputError(f"{self.path}: {key} should hold numbers, but {error}.") from error

    def objects(self, key: str, start: int, stop: int) -> ak.Array:
        """A range of entries of any branch, as uproot understands it."""
        branch = self._branches[key]
        with reading(self.path, f"entries {start} to {stop} of {key}"):
            if self._is_ttree:
                return branch.array(entry_start=start, entry_stop=stop, array_cache=None)
            # RField.array fails on a name with a dot in it.
            array = self._tree.arrays(
                filter_field=lambda field: field.field_id == branch.field_id,
                entry_start=start,
                entry_stop=stop,
                array_cache=None,
            )
            while len(array.fields) == 1:
                array = array[array.fields[0]]
            return array


def _sizes(key: uproot.reading.ReadOnlyKey) -> tuple[int, int] | None:
    """A TTree's entries, and those between ROOT's flushes of all its baskets (0 if there is no such number).

    They are at the start of its record. Parsing the branches too would take ten times as long, for each
    of thousands of files, before any work could start.
    """
    if key.fClassName != "TTree":
        return None
    chunk, cursor = key.get_uncompressed_chunk_cursor()
    if cursor.fields(chunk, _VERSION, {})[1] not in (19, 20):
        return None
    for _base in ("TNamed", "TAttLine", "TAttFill", "TAttMarker"):
        cursor.skip_over(chunk, {})
    entries, ranges, auto_flush = cursor.fields(chunk, _SIZES, {})
    if not 0 <= entries <= MAX_ENTRIES:
        raise ValueError(f"its tree claims {entries:,} entries, and the limit is {MAX_ENTRIES:,}")
    return entries, 0 if ranges else max(auto_flush, 0)


def _refuse_huge_clusters(path: str, ntuple: uproot.behaviors.RNTuple.RNTuple) -> None:
    for cluster in ntuple.page_link_list:
        for column, record in zip(cluster, ntuple.column_records, strict=False):
            if sum(page.num_elements for page in column.pages) * record.nbits > 8 * MAX_BYTES:
                name = ntuple.field_records[record.field_id].field_name
                raise InputError(
                    f"{path}: one cluster of {name} would decompress to more than the limit of"
                    f" {MAX_BYTES >> 30} GB. Write the file with smaller clusters."
                )


def _own_name(key: str) -> str:
    """``Jet/Jet.PT`` as ``Jet.PT``; a member that does not repeat its parent's name keeps the parent."""
    parent, _, name = key.rpartition("/")
    return name if name.startswith(parent.rpartition("/")[2].rstrip(".")) or "." in name else key


def _choose(path: str, directory: uproot.ReadOnlyDirectory, name: str | None, usual: Sequence[str]) -> str:
    trees = [key for key, kind in directory.classnames(cycle=False).items() if kind in _KINDS]
    trees = [tree for tree in trees if tree != INPUTS_TREE]
    if not trees:
        raise InputError(f"{path}: holds no TTree or RNTuple. The job that wrote it may not have finished.")
    choice = f"It holds {', '.join(trees)}. Choose one as in {path}:{trees[0]}"
    if name is not None:
        if name.strip("/").partition(";")[0] not in trees:
            raise InputError(f"{path}: has no tree {name!r}. {choice}")
        return name
    for wanted in usual:
        matches = [tree for tree in trees if tree.rpartition("/")[2].casefold() == wanted.casefold()]
        if len(matches) == 1:
            return str(matches[0])
    if len(trees) > 1:
        raise InputError(f"{path}: has several trees. {choice}")
    return str(trees[0])
