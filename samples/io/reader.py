"""The one ROOT reader: files become chunks, and a chunk gives the fields that a system asks for."""

import difflib
import logging
import os
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import xxhash

from nn_core.errors import InputError
from nn_core.names import simplified
from samples.io.branch_map import BranchMap
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.sources import CHUNK_ENTRIES, FileSpecs, absolute, changed, expand, split_tree
from samples.io.trees import RootTree
from samples.io.units import check_units

NO_MAP = BranchMap()
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One tree in one file.

    Parameters
    ----------
    path
        An absolute path or a URL, so that it means the same on a worker.
    version
        Differs once the file has been written again.
    clusters
        The rising entries at which all branches start a new basket or page, as far as they are known.
    """

    path: str
    tree: str
    entries: int
    version: str
    clusters: Sequence[int] = ()
    branches: BranchMap = NO_MAP

    @property
    def file_id(self) -> int:
        """Tells this tree from all others, in whichever folder. It has 48 bits, so that a double holds it."""
        identity = f"{Path(self.path).name}:{self.tree} {self.version.partition(' ')[0]}"
        return xxhash.xxh3_64_intdigest(identity.encode(errors="surrogatepass")) >> 16

    def chunks(self, entries: int = CHUNK_ENTRIES) -> list["Chunk"]:
        """Ranges of at most `entries` entries. An empty tree gives one empty chunk."""
        # Cut where the baskets end, or two workers would each inflate those that they share.
        edges = [0]
        while (start := edges[-1]) < self.entries:
            beyond = bisect_right(self.clusters, start + entries)
            if start + entries < self.entries and beyond and self.clusters[beyond - 1] > start:
                edges.append(self.clusters[beyond - 1])
            else:
                length = (self.clusters[beyond] if beyond < len(self.clusters) else self.entries) - start
                count = -(-length // entries)
                edges += [start + length * (index + 1) // count for index in range(count)]
        return [Chunk(self, start, stop) for start, stop in pairwise(edges)] or [Chunk(self, 0, 0)]


@dataclass(frozen=True)
class Chunk:
    """A range of entries. It pickles, and opens its file when it is first read."""

    source: Source
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def names(self) -> list[str]:
        """The file's branches."""
        return _opened(self.source).names

    def has(self, field: Field | str) -> bool:
        """Whether the file has this field under any of its names."""
        return self._key(Field(field) if isinstance(field, str) else field) is not None

    def head(self, entries: int) -> "Chunk":
        """The first entries of the same file, for what must not depend on how it is cut up."""
        return replace(self, start=0, stop=min(entries, self.source.entries))

    def read(self, fields: Iterable[Field]) -> dict[str, Column]:
        """The fields by name, in their own units and types. Absent optional ones are left out."""
        with self._unchanged():
            keys = {field: self._key(field) for field in fields}
            if missing := [field for field, key in keys.items() if key is None and field.required]:
                raise self.missing(missing)
            return {field.name: self._column(field, key) for field, key in keys.items() if key is not None}

    def objects(self, name: str) -> ak.Array:
        """A branch that is not made of plain numbers, as uproot reads it."""
        key = self._key(Field(name))
        if key is None:
            raise self.missing([Field(name)])
        with self._unchanged():
            return _opened(self.source).objects(key, self.start, self.stop)

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Whatever was read from a file that has since been written to, values or a fault, is void."""
        tree = _opened(self.source)
        try:
            yield
        finally:
            if tree.has_changed():
                raise changed(self.source.path) from None

    def missing(self, fields: Sequence[Field]) -> InputError:
        """The refusal of a file that lacks these fields."""
        names = [field.name for field in fields]
        listed = ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
        present = {simplified(name): name for name in self.names}
        close = difflib.get_close_matches(simplified(names[0]), present, n=3, cutoff=0.5)
        shown = [present[name] for name in close] or self.names[:6]
        return InputError(
            f"{self.source.path}: tree {self.source.tree!r} lacks {listed}. Its {len(present)} branches"
            f" include {', '.join(shown)}. If yours are named differently, give --branches a YAML file"
            f" with lines such as '{names[0]}: your_branch'."
            + "".join(f" {loss}" for loss in _opened(self.source).lost_friends)
        )

    def _key(self, field: Field) -> str | None:
        tree = _opened(self.source)
        chosen = self.source.branches.rule(field).branch
        if chosen is None:
            return next(filter(None, map(tree.find, (field.name, *field.spellings))), None)
        if key := tree.find(chosen):
            return key
        close = difflib.get_close_matches(chosen, tree.names, n=1)
        raise InputError(
            f"{self.source.path}: --branches takes {field.name} from {chosen!r}, which tree"
            f" {self.source.tree!r} lacks.{f' Did you mean {close[0]}?' if close else ''}"
        )

    def _column(self, field: Field, key: str) -> Column:
        column = _opened(self.source).column(key, self.start, self.stop)
        values, scale = column.values, self.source.branches.scale(field)
        # A double too large for a float becomes infinite, which costs that object alone.
        with np.errstate(over="ignore", invalid="ignore"):
            if scale != 1:
                values = np.multiply(values, scale, dtype=np.float64)
            if field.dtype is not None:
                values = values.astype(field.dtype, copy=False)
        # Stating the expected unit for one branch is how a user vouches for unusual values.
        if scale != 1 or self.source.branches.rule(field).unit is None:
            check_units(self.source.path, field, key.rpartition("/")[2], values, scale)
        return Column(values, column.offsets)


def find_source(spec: str, trees: Sequence[str] = (), branches: BranchMap = NO_MAP) -> Source:
    """Open one ``path[:tree]``. Without a tree's name, take the first of `trees` or the only one."""
    path, name = split_tree(absolute(spec))
    tree = RootTree(path, name, trees)
    for loss in tree.lost_friends:
        log.warning("%s: %s", path, loss)
    source = Source(path, tree.name, tree.entries, f"{tree.identity} {tree.stamp}", tree.clusters, branches)
    _recent.entry = (os.getpid(), source, tree)
    return source


def find_chunks(
    files: FileSpecs, trees: Sequence[str] = (), branches: BranchMap = NO_MAP, entries: int = CHUNK_ENTRIES
) -> list[Chunk]:
    """The chunks of some files, in order."""
    return [chunk for spec in expand(files) for chunk in find_source(spec, trees, branches).chunks(entries)]


class _Recent(threading.local):
    """The tree that this thread last read. A forked worker must not share its file position."""

    entry: tuple[int, Source, RootTree] | None = None


_recent = _Recent()


def _opened(source: Source) -> RootTree:
    if _recent.entry is None or _recent.entry[:2] != (os.getpid(), source):
        tree = RootTree(source.path, source.tree)
        if tree.identity != source.version.partition(" ")[0]:
            raise changed(source.path)
        _recent.entry = (os.getpid(), source, tree)
    return _recent.entry[2]
