"""Skims a TTree's record for its size, the names of its branches, and the baskets of the plain ones.

uproot builds some ten objects for every branch, wanted or not, which takes longer than scoring a small file.
Here byte counts lead past what is not wanted. The layouts are those of TTree 19 and 20 and of TBranch 12
and 13. Whatever is unusual is left to uproot.
"""

import re
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORD, _START = struct.Struct(">I"), struct.Struct(">IH")
_TREE = struct.Struct(">q56xI32xq8x")  # fEntries, fNClusterRange, fAutoFlush
_BRANCH_HEAD = struct.Struct(">8xii8x")  # fEntryOffsetLen, fWriteBasket
_BRANCH_TAIL = struct.Struct(">4xI4xq24x")  # fMaxBaskets, fEntries
_LEAF = struct.Struct(">i9x?I")  # fLen, fIsUnsigned, fLeafCount
_ELEMENT = struct.Struct(">6xi")  # fID
_COUNTED, _NEW_CLASS, _CLASS_BIT, _REFERENCED = 0x40000000, 0xFFFFFFFF, 0x80000000, 0x10
_LEAVES = {"F": "f4", "D": "f8", "O": "?", "B": "i1", "S": "i2", "I": "i4", "L": "i8"}
_ELEMENTS = {"float": "f4", "double": "f8", "short": "i2", "int": "i4", "unsigned int": "u4", "bool": "?"}
_VECTOR = re.compile(r"vector<(vector<)?([a-z ]+?)(?(1)> ?>|>)")
_FAULTS = (ValueError, IndexError, struct.error, RecursionError)


@dataclass(frozen=True)
class BasketTable:
    """A branch's baskets: the first entry of each and the end of the last, their places and their bytes."""

    name: str
    starts: NDArray[np.int64]
    seeks: NDArray[Any]
    sizes: NDArray[Any]


@dataclass(frozen=True)
class Layout:
    """Numbers of this type inside `depth` levels of lists, with `header` bytes before each entry's."""

    dtype: np.dtype[Any]
    depth: int = 0
    header: int = 0


class TreeRecord:
    """The uncompressed record of a TTree, whose references count from `key_bytes` before its start.

    Attributes
    ----------
    entries : None for a version that is not known
    flushed : the entries between ROOT's flushes of all baskets; 0 if there is no such number
    """

    def __init__(self, data: bytes, key_bytes: int) -> None:
        self.data, self._origin = data, key_bytes + 2
        self.entries: int | None = None
        self.flushed = 0
        if (version := _START.unpack_from(data)[1]) in (19, 20):
            at = self._skip(_START.size, 4)  # TNamed, TAttLine, TAttFill, TAttMarker
            self.entries, ranges, flushed = _TREE.unpack_from(data, at)
            self.flushed = 0 if ranges else max(flushed, 0)
            self._after_sizes = at + _TREE.size + 2 * (1 + 8 * ranges), version == 20

    @cached_property
    def branches(self) -> dict[str, tuple[str, int]] | None:
        """By uproot's key, the class of each branch and its place. None if only uproot can tell."""
        found: dict[str, tuple[str, int]] = {}
        try:
            if self.entries is not None:
                self._list(self._skip(*self._after_sizes), "", found)
        except _FAULTS:
            return None
        return found or None

    def plain(self, key: str) -> tuple[BasketTable, Layout] | None:
        """For a branch of numbers, counted arrays or (nested) vectors, with all its baskets on disk."""
        try:
            return self._plain(key, *self.branches[key]) if self.branches else None
        except _FAULTS:
            return None

    def _list(self, array: int, parent: str, found: dict[str, tuple[str, int]]) -> None:
        count, at = self._array(array)
        for _ in range(count):
            kind, start = self._object(at)
            if kind not in ("TBranch", "TBranchElement"):
                raise ValueError(kind)
            name, _, tail = self._branch(start + _START.size * (kind == "TBranchElement"))
            found[parent + name] = kind, start
            self._list(tail + _BRANCH_TAIL.size, f"{parent}{name}/", found)
            if self._array(self._skip(tail + _BRANCH_TAIL.size))[0] > 1:
                raise ValueError("a leaf list")
            at = self._skip(at)

    def _plain(self, key: str, kind: str, start: int) -> tuple[BasketTable, Layout] | None:
        start += _START.size * (kind == "TBranchElement")
        name, head, tail = self._branch(start)
        offsets, count = _BRANCH_HEAD.unpack_from(self.data, head)
        room, entries = _BRANCH_TAIL.unpack_from(self.data, tail)
        leaves = self._skip(children := tail + _BRANCH_TAIL.size)
        offset_map = tail > head + _BRANCH_HEAD.size and self.data[tail - 1]
        if "/" in key or offset_map or self._array(children)[0] or self._array(leaves)[0] != 1:
            return None
        layout = self._of_leaf(leaves) if kind == "TBranch" else self._of_vector(self._skip(start))
        at = self._skip(leaves, 2) + 1
        starts = np.frombuffer(self.data, ">i8", room, at + 4 * room + 1)[: count + 1].astype(np.int64)
        if not layout or bool(layout.depth) != bool(offsets) or not 0 < count < room:
            return None
        if not starts[-1] == entries == self.entries:
            return None
        sizes, seeks = np.frombuffer(self.data, ">i4", count, at), at + 12 * room + 2
        return BasketTable(name, starts, np.frombuffer(self.data, ">i8", count, seeks), sizes), layout

    def _of_leaf(self, leaves: int) -> Layout | None:
        kind, start = self._object(self._array(leaves)[1])
        named = start + 2 * _START.size
        title = self._string(self._string(self._after_object(named))[1])[0]
        length, unsigned, counter = _LEAF.unpack_from(self.data, self._skip(named))
        code = _LEAVES.get(kind.removeprefix("TLeaf"))
        if not code or length != 1 or title.count("[") != bool(counter):
            return None
        return Layout(np.dtype(">" + (code.replace("i", "u") if unsigned else code)), int(bool(counter)))

    def _of_vector(self, at: int) -> Layout | None:
        name, at = self._string(at)
        (member,) = _ELEMENT.unpack_from(self.data, self._string(self._string(at)[1])[1])
        if member != -1 or not (match := _VECTOR.fullmatch(name)) or match[2] not in _ELEMENTS:
            return None
        return Layout(np.dtype(">" + _ELEMENTS[match[2]]), *((2, 6) if match[1] else (1, 10)))

    def _branch(self, start: int) -> tuple[str, int, int]:
        """A TBranch's name, and where its two groups of numbers start."""
        if (version := _START.unpack_from(self.data, start)[1]) not in (12, 13):
            raise ValueError(version)
        head = self._skip(start + _START.size, 2)  # TNamed, TAttFill
        name = self._string(self._after_object(start + _START.size))[0]
        return name, head, self._skip(head + _BRANCH_HEAD.size, version == 13)  # fIOFeatures

    def _skip(self, at: int, objects: int = 1) -> int:
        for _ in range(objects):
            (count,) = _WORD.unpack_from(self.data, at)
            if not count & _COUNTED:
                raise ValueError("an object lacks its byte count")
            at += _WORD.size + (count ^ _COUNTED)
        return at

    def _after_object(self, start: int) -> int:
        """Where the members of a class that derives from TObject start."""
        return start + 16 + 2 * bool(self.data[start + 15] & _REFERENCED)

    def _array(self, start: int) -> tuple[int, int]:
        """The length of a TObjArray, and the place of its first element."""
        at = self._string(self._after_object(start))[1]
        return _WORD.unpack_from(self.data, at)[0], at + 8

    def _string(self, at: int) -> tuple[str, int]:
        size, at = self.data[at], at + 1
        if size == 255:
            size, at = _WORD.unpack_from(self.data, at)[0], at + _WORD.size
        return self.data[at : at + size].decode(errors="surrogateescape"), at + size

    def _object(self, at: int) -> tuple[str, int]:
        """The class and the start of what a pointer leads to. Either may be a reference to an earlier one."""
        if not (word := _WORD.unpack_from(self.data, at)[0]) & _COUNTED:
            at = word - self._origin
        (tag,) = _WORD.unpack_from(self.data, at + 4)
        name = at + 8 if tag == _NEW_CLASS else (tag ^ _CLASS_BIT) - self._origin + 4
        end = self.data.index(0, name)
        return self.data[name:end].decode(), end + 1 if tag == _NEW_CLASS else at + 8
