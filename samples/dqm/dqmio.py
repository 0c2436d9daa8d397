"""CMSSW's DQMIO files, which hold a tree for each type of histogram and an index by lumisection.

uproot cannot stream their 1D histograms, which lack the outer class header. Each serialised object starts
with its own length, so the axes and the bins are found by skipping from one to the next. That also serves
2D histograms, far faster than building an object for each.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from datacert.lumiset import Keys, keys_of
from nn_core.errors import InputError
from nn_core.ragged import offsets_of
from samples.dqm.rows import BLOCK_VALUES, Rows, Wanted, full_name
from samples.io.sources import aligned

if TYPE_CHECKING:
    import uproot

TYPES = (
    "Ints", "Floats", "Strings", "TH1Fs", "TH1Ss", "TH1Ds", "TH2Fs", "TH2Ss", "TH2Ds", "TH2Polys",
    "TH3Fs", "TProfiles", "TProfile2Ds", "TH1Is", "TH2Is",
)  # fmt: skip
"""The trees, in the order of the index's type codes. Older files lack TH2Polys, which shifts the rest."""
CELLS = {"Fs": ">f4", "Ss": ">i2", "Ds": ">f8", "Is": ">i4"}
HEADER = 6
"""Bytes: an object's length and its class version."""

PROFILES = {"TProfiles": "TH1Ds", "TProfile2Ds": "TH2Ds"}
"""Each holds the histogram of its sums, and then that of its entries."""
MOST_SHARED = 50
"""Jobs split a few lumisections between them. Files that share more are two processings or two datasets."""

Key = tuple[str, int, int]
"""A histogram's name, run and lumisection."""


@dataclass(frozen=True, eq=False)
class _Record:
    """Bins, low and high of x and y; the cells, flow bins included; and for a profile each cell's entries."""

    axes: tuple[float, ...]
    sums: NDArray[np.float32]
    entries: NDArray[np.float32] | None

    def plus(self, other: "_Record", key: Key) -> "_Record":
        if self.axes != other.axes or (self.entries is None) != (other.entries is None):
            raise InputError(f"{key[0]!r} has two binnings in run {key[1]}, lumisection {key[2]}.")
        entries = None if self.entries is None or other.entries is None else self.entries + other.entries
        return _Record(self.axes, self.sums + other.sums, entries)

    @property
    def contents(self) -> NDArray[np.float32]:
        return self.sums if self.entries is None else self.sums / (self.entries + (self.entries == 0))


def require_dqmio(directory: "uproot.ReadOnlyDirectory") -> None:
    """Refuse any other ROOT file."""
    if "Indices" not in directory:
        if "DQMData" in directory:
            raise InputError(
                "it is a legacy DQM file, with sums over a run. Use the per-lumisection DQMIO files."
            )
        raise InputError(
            f"it is not a DQMIO file: found {directory.keys(cycle=False)[:8]}, but no tree Indices."
        )


def lumisections(directory: "uproot.ReadOnlyDirectory") -> tuple[Keys, Keys]:
    """The keys of the lumisections that the file holds, and of those that it holds in several records."""
    index = _index(directory)
    stored = (index["Lumi"] > 0) & (index["Type"] < len(TYPES))
    keys = keys_of(index["Run"], index["Lumi"])[stored]
    records, times = np.unique(np.column_stack([keys, index["Type"][stored]]), axis=0, return_counts=True)
    return np.unique(keys), np.unique(records[times > 1, 0])


def read_dqmio(
    directories: Iterable["uproot.ReadOnlyDirectory"],
    dataset: str,
    wanted: Wanted,
    chosen: Callable[[Keys], NDArray[np.bool_]],
    adding: bool,
) -> Iterator[Rows]:
    """The histograms and profiles, in 1D and 2D, of the lumisections with the `chosen` keys.

    With `adding`, the records that share a lumisection and a name are added up, as CMSSW does: each job
    that saw a part of a lumisection writes one. A file whose record only repeats another's is a copy.
    """
    files = (_records(directory, dataset, wanted, chosen) for directory in directories)
    held: list[tuple[Key, _Record]] = []
    size = 0
    for key, record in _added(files) if adding else (item for records in files for item in records):
        held.append((key, record))
        size += len(record.sums)
        if size > BLOCK_VALUES:
            yield _rows(held)
            held, size = [], 0
    if held:
        yield _rows(held)


def _added(files: Iterable[Iterator[tuple[Key, _Record]]]) -> Iterable[tuple[Key, _Record]]:
    totals: dict[Key, _Record] = {}
    digests: set[tuple[Key, int]] = set()
    shared: set[tuple[int, int]] = set()
    for records in files:
        own: dict[Key, _Record] = {}
        for key, record in records:
            own[key] = own[key].plus(record, key) if key in own else record
        for key, record in own.items():
            if (digest := (key, hash(record.sums.tobytes()))) not in digests:
                digests.add(digest)
                shared |= {key[1:]} if key in totals else set()
                totals[key] = totals[key].plus(record, key) if key in totals else record
            if len(shared) > MOST_SHARED:
                raise InputError(
                    f"it shares over {MOST_SHARED} lumisections with another file, such as {key[2]} of run"
                    f" {key[1]}, with different contents. Keep one processing; if these are different primary"
                    " datasets, name them with the setting input.datasets."
                )
    return totals.items()


def _index(directory: "uproot.ReadOnlyDirectory") -> dict[str, NDArray[np.int64]]:
    names = "Run", "Lumi", "Type", "FirstIndex", "LastIndex"
    return {name: aligned(directory["Indices"][name]).array(library="np").astype(np.int64) for name in names}


def _records(
    directory: "uproot.ReadOnlyDirectory",
    dataset: str,
    wanted: Wanted,
    chosen: Callable[[Keys], NDArray[np.bool_]],
) -> Iterator[tuple[Key, _Record]]:
    index = _index(directory)
    taken = chosen(keys_of(index["Run"], index["Lumi"]))
    for code, kind in enumerate(name for name in TYPES if name != "TH2Polys" or name in directory):
        readable = kind in PROFILES or (kind[:3] in ("TH1", "TH2") and kind[3:] in CELLS)
        if not readable or kind not in directory:
            continue
        tree = directory[kind]
        run, lumi = np.zeros((2, tree.num_entries), np.int64)
        for row in np.flatnonzero((index["Type"] == code) & taken):
            span = slice(int(index["FirstIndex"][row]), int(index["LastIndex"][row]) + 1)
            run[span], lumi[span] = index["Run"][row], index["Lumi"][row]
        elements = aligned(tree["FullName"]).array(library="np")
        names = {element: full_name(dataset, element) for element in set(elements)}
        names = {element: name for element, name in names.items() if wanted(name)}
        branch = aligned(tree["Value"])
        for number in range(branch.num_baskets):
            start, stop = branch.basket_entry_start_stop(number)
            if entries := [i for i in range(start, stop) if lumi[i] and elements[i] in names]:
                basket = branch.basket(number)
                data, offsets = basket.data.tobytes(), basket.byte_offsets.tolist()
                for i in entries:
                    yield (names[elements[i]], run[i], lumi[i]), _parse(data, offsets[i - start], kind)


def _after(data: bytes, at: int, objects: int = 1) -> int:
    for _ in range(objects):
        at += 4 + (struct.unpack_from(">I", data, at)[0] & 0x3FFFFFFF)
    return at


def _parse(data: bytes, at: int, kind: str) -> _Record:
    if not data[at] & 0x40:  # A class name and an outer header, which ROOT leaves out for some types.
        at += 1 + data[at] + 1 + HEADER
    entries = _after(data, at) if kind in PROFILES else None
    at, kind = (at + HEADER, PROFILES[kind]) if kind in PROFILES else (at, kind)
    cells = _after(data, at)
    # Inside TH2 lies TH1. Inside that: a name, three sets of attributes, the cell count, then the axes.
    x = _after(data, at + HEADER * int(kind[2]), 4) + 4
    axes = [struct.unpack_from(">idd", data, _after(data, axis + HEADER, 2)) for axis in (x, _after(data, x))]

    def array(start: int) -> NDArray[np.float32]:
        count = struct.unpack_from(">i", data, start)[0]
        values = np.frombuffer(data, CELLS[kind[3:]], count, start + 4).astype(np.float32)
        # A map of a single row is a 1D histogram.
        return values.reshape(3, -1)[1] if kind[2] == "2" and axes[1][0] == 1 else values

    return _Record((*axes[0], *axes[1]), array(cells), None if entries is None else array(entries))


def _rows(parsed: list[tuple[Key, _Record]]) -> Rows:
    names, run, lumi = zip(*(key for key, _ in parsed), strict=True)
    axes, values = zip(*((record.axes, record.contents) for _, record in parsed), strict=True)
    distinct, name = np.unique(names, return_inverse=True)
    offsets = offsets_of([*map(len, values)])
    flat = np.zeros(len(parsed), bool)
    return Rows(
        distinct.tolist(),
        name,
        np.array(run),
        np.array(lumi),
        list(np.array(axes).T),
        np.concatenate(values),
        offsets,
        flat,
    )
