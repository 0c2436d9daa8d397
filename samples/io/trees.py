"""A TTree or an RNTuple behind one interface: names, entry ranges and columns.

Only plain columns are asked of uproot, by identity. On an RNTuple it ignores cuts and drops
misspelt names without a word.
"""

import weakref
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import awkward as ak
import uproot

from nn_core.errors import InputError
from nn_core.names import simplified
from samples.io.baskets import MAX_BYTES, Baskets
from samples.io.column import Column
from samples.io.friends import stored_friends
from samples.io.sources import INPUTS_TREE, aligned, is_url, open_directory, reading, stamp
from samples.io.tree_record import TreeRecord

_KINDS = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_HEADER_BYTES = 100  # hold the file's UUID and length
MAX_ENTRIES = 10**10


class RootTree:
    """An open tree with its friends, for use by one thread.

    Parameters
    ----------
    path
        A local path or a URL.
    name
        The tree. If None: the first of `usual` that the file has, or else its only tree.
    befriended
        The paths and names of the trees that this one is a friend of.
    """

    def __init__(
        self,
        path: str,
        name: str | None,
        usual: Sequence[str] = (),
        befriended: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._stamp = stamp(path)
        directory = open_directory(path)
        weakref.finalize(self, directory.file.close)
        self.path = path
        self._baskets: dict[str, Baskets | None] = {}
        self._decoded: dict[str, tuple[int, Column]] = {}
        self._directory = directory
        with reading(path):
            self.name = _choose(path, directory, name, usual)
            self._identity = f"{directory.file.hex_uuid}:{directory.file.fEND}"
            self._header = bytes(directory.file.chunk(0, _HEADER_BYTES).raw_data[:_HEADER_BYTES])
            key = directory.key(self.name)
            self._is_ttree = key.fClassName != "ROOT::RNTuple"
            self._record = record = _record(key) if key.fClassName == "TTree" else None
            entries, step = (record.entries, record.flushed) if record else (None, 0)
            self.entries = int(self._tree.num_entries) if entries is None else entries
            if not 0 <= self.entries <= MAX_ENTRIES:
                raise ValueError(
                    f"its tree claims {self.entries:,} entries, and the limit is {MAX_ENTRIES:,}"
                )
            self.clusters: Sequence[int] = range(0, self.entries, step) if step else ()
            if not self._is_ttree:
                self.clusters = tuple(int(each.num_first_entry) for each in self._tree.cluster_summaries)
                _refuse_huge_clusters(path, self._tree)
        # Class names in the record tell what would otherwise take a parse of all the branches.
        classes = record.data if record else b""
        self._has_index = b"TTreeIndex" in classes
        self._friends: dict[str, RootTree] = {}
        self._borrowed: dict[str, tuple[RootTree, str]] = {}
        self.lost_friends: list[str] = []
        if b"TFriendElement" in classes:
            self._open_friends([*befriended, (path, self.name)])

    def _open_friends(self, befriended: Sequence[tuple[str, str]]) -> None:
        try:
            friends = stored_friends(self.path, self.name)
        except InputError:  # for want of a class in the tree's user information, say
            friends, self.lost_friends = [], ["Its list of friends cannot be read."]
        for friend in friends:
            try:
                if (friend.path, friend.tree) not in befriended:
                    self._friends[friend.alias] = RootTree(friend.path, friend.tree, (), befriended)
            except InputError as error:
                self.lost_friends.append(f"Its friend {friend.alias!r} cannot be read: {error}")

    @property
    def identity(self) -> str:
        """The same for copies of the files, and on every host."""
        return "+".join([f"{self._identity}:{self.entries}", *(f.identity for f in self._friends.values())])

    @property
    def stamp(self) -> str:
        """The files' sizes and times when they were opened."""
        return "+".join([self._stamp, *(friend.stamp for friend in self._friends.values())])

    def has_changed(self) -> bool:
        """Whether a file has been written to since it was opened."""
        if stamp(self.path) != self._stamp or any(f.has_changed() for f in self._friends.values()):
            return True
        with reading(self.path):
            if is_url(self.path):
                return bytes(self._directory.file.source.chunk(0, _HEADER_BYTES).raw_data) != self._header
            with Path(self.path).open("rb") as file:
                return file.read(_HEADER_BYTES) != self._header

    @cached_property
    def _tree(self) -> "uproot.TTree | uproot.behaviors.RNTuple.RNTuple":
        with reading(self.path):
            return self._directory[self.name]

    @cached_property
    def _branches(self) -> "dict[str, uproot.TBranch | uproot.models.RNTuple.RField]":
        with reading(self.path):
            branches = dict(self._tree.iteritems(recursive=True))
            for key, branch in list(branches.items()) if self._is_ttree else ():
                if len(leaves := branch.member("fLeaves")) > 1:  # a leaf list, such as "x/F:y/F"
                    branches |= {f"{key}/{leaf.member('fName')}": branch for leaf in leaves}
            return branches

    @cached_property
    def _keys(self) -> list[str]:
        return list((self._record and self._record.branches) or self._branches)

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self._keys:
            for spelling in {simplified(key), simplified(_own_name(key))}:
                keys[spelling].append(key)
        return keys

    @property
    def names(self) -> list[str]:
        """Every branch, as ROOT shows it."""
        return [*map(_own_name, self._keys), *(n for f in self._friends.values() for n in f.names)]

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
        return keys[0] if keys else self._find_in_friends(name)

    def _find_in_friends(self, name: str) -> str | None:
        for alias, friend in self._friends.items():
            if key := friend.find(name) or friend.find(name.removeprefix(f"{alias}.")):
                if friend._has_index or friend.entries != self.entries:
                    reason = (
                        "is matched by an index" if friend._has_index else f"has {friend.entries:,} entries"
                    )
                    raise InputError(
                        f"{self.path}: {name} is in the friend {alias!r}, which {reason}. hltml needs a"
                        f" friend with the same {self.entries:,} entries in the same order, and no index."
                    )
                self._borrowed[f"{alias}:{key}"] = friend, key
                return f"{alias}:{key}"
        return None

    def column(self, key: str, start: int, stop: int) -> Column:
        """A range of entries of a branch of numbers."""
        if key in self._borrowed:
            friend, key = self._borrowed[key]
            return friend.column(key, start, stop)
        with reading(self.path, f"entries {start} to {stop} of {key}"):
            if self._is_ttree and key not in self._baskets:
                if plain := self._record and self._record.plain(key):
                    self._baskets[key] = Baskets(self._directory.file, *plain)
                else:
                    self._baskets[key] = Baskets.of(aligned(self._branches[key]))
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
        if key in self._borrowed:
            friend, key = self._borrowed[key]
            return friend.objects(key, start, stop)
        branch = self._branches[key]
        with reading(self.path, f"entries {start} to {stop} of {key}"):
            if self._is_ttree:
                array = aligned(branch).array(entry_start=start, entry_stop=stop, array_cache=None)
                parent, _, leaf = key.rpartition("/")
                return array[leaf] if self._branches.get(parent) is branch else array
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


def _record(key: uproot.reading.ReadOnlyKey) -> TreeRecord:
    return TreeRecord(key.get_uncompressed_chunk_cursor()[0].raw_data.tobytes(), key.fKeylen)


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
