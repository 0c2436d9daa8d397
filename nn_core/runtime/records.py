"""Reads the numbers of awkward arrays, and makes awkward arrays of results.

It works on layouts, since a call of one of awkward's functions costs as much as scoring fifty objects.
Nothing is written to, and a field that is not asked for is not touched, so lazy ones stay unread.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import getitem
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content, IndexedArray, ListArray, ListOffsetArray, NumpyArray, RecordArray
from numpy.typing import NDArray

from nn_core.ragged import Nested, Offsets, offsets_of

# The names of the fields that lead to some numbers, outermost first.
Path = tuple[str, ...]
_Rows = slice | NDArray[np.int64]
_NUMPY = NumpyArray(np.empty(0)).backend  # To find it for each array takes as long as the rest.


@dataclass(frozen=True)
class _Wanted:
    """The paths that go through one place in a layout: the one that ends there, or those of each field."""

    path: Path
    fields: dict[str, "_Wanted"]


def paths(array: ak.Array) -> tuple[Path, ...]:
    """Those to all the numbers in an array. Without records there is one, which is empty."""
    found: list[Path] = []
    _walk(array.layout, (), found)
    return tuple(found)


def _walk(layout: Content, path: Path, found: list[Path]) -> None:
    while layout.is_list or layout.is_option or layout.is_indexed:
        layout = layout.content
    if not layout.is_record:
        found.append(path)
        return
    for name, content in zip(layout.fields, layout.contents, strict=True):
        if type(content) is NumpyArray:
            found.append((*path, name))
        else:
            _walk(content, (*path, name), found)


def read(array: ak.Array, wanted: tuple[Path, ...]) -> dict[Path, Nested]:
    """The numbers at each of some `paths`. A masked number stays masked, and a masked list is empty."""
    found: dict[Path, Nested] = {}
    if wanted:
        _read(array.layout, _tree(wanted), slice(0, array.layout.length), (), found)
    return found


@lru_cache(maxsize=256)
def _tree(wanted: tuple[Path, ...], here: Path = ()) -> _Wanted:
    below: dict[str, list[Path]] = {}
    for path in filter(None, wanted):
        below.setdefault(path[0], []).append(path[1:])
    return _Wanted(here, {name: _tree(tuple(rest), (*here, name)) for name, rest in below.items()})


def _read(
    layout: Content, wanted: _Wanted, rows: _Rows, offsets: tuple[Offsets, ...], found: dict[Path, Nested]
) -> None:
    kind = type(layout)
    if kind is NumpyArray and ((data := np.asarray(layout.data)).itemsize > 1 or not layout.parameters):
        found[wanted.path] = Nested(data[rows], offsets)
    elif kind is ListOffsetArray and type(rows) is slice:
        edges = np.asarray(layout.offsets.data, np.int64)[rows.start : rows.stop + 1]
        first = edges.item(0)
        inner = slice(first, edges.item(-1))
        _read(layout.content, wanted, inner, (*offsets, edges - first if first else edges), found)
    elif kind is ListOffsetArray or kind is ListArray:
        starts, stops = (np.asarray(ends.data, np.int64)[rows] for ends in (layout.starts, layout.stops))
        counts = stops - starts
        edges = offsets_of(counts)
        picked = (starts - edges[:-1]).repeat(counts) + np.arange(edges[-1])
        _read(layout.content, wanted, picked, (*offsets, edges), found)
    elif kind is RecordArray:
        for name, content in zip(layout.fields, layout.contents, strict=True):
            if (below := wanted.fields.get(name)) is None:
                continue
            # Most fields are plain numbers, for which a call would be a third of the time.
            if type(content) is NumpyArray and type(data := content.data) is np.ndarray and data.itemsize > 1:
                found[below.path] = Nested(data[rows], offsets)
            else:
                _read(content, below, rows, offsets, found)
    elif kind is IndexedArray:
        _read(layout.content, wanted, np.asarray(layout.index.data, np.int64)[rows], offsets, found)
    else:
        for path in _ends(wanted):
            found[path] = _packed(reduce(getitem, path[len(wanted.path) :], layout)[rows], offsets)


def _ends(wanted: _Wanted) -> Iterable[Path]:
    return [path for below in wanted.fields.values() for path in _ends(below)] or [wanted.path]


def _packed(layout: Content, outer: tuple[Offsets, ...]) -> Nested:
    """The slow way, for masks, lists of fixed size and whatever else there is."""
    offsets, plain = list(outer), not layout.parameter("__array__")
    while not layout.purelist_isregular:
        if not layout.is_list:
            layout, plain = ak.to_packed(ak.fill_none(layout, [], axis=0), highlevel=False), False
        layout = layout.to_ListOffsetArray64(True)
        offsets.append(np.asarray(layout.offsets))
        layout = layout.content[: offsets[-1][-1]]
    return Nested(layout.to_backend_array(), tuple(offsets), plain)


def zipped(columns: Mapping[str, NDArray[Any]], nesting: Sequence[NDArray[Any]] = ()) -> ak.Array:
    """A record for each row of the columns, inside lists with these offsets, the outermost first."""
    contents = [NumpyArray(values, backend=_NUMPY) for values in columns.values()]
    layout = RecordArray(contents, list(columns), contents[0].length, backend=_NUMPY)
    for offsets in reversed(nesting):
        layout = ListOffsetArray(ak.index.Index64(np.asarray(offsets, np.int64)), layout)
    return ak.Array(layout)
