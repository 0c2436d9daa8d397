"""CMSSW's DQMIO files, which hold a tree for each type of histogram and an index by lumisection.

uproot cannot stream their 1D histograms, which lack the outer class header. Each serialised object starts
with its own length, so the axes and the bins are found by skipping from one to the next. That also serves
2D histograms, far faster than building an object for each.
"""

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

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

Parsed = tuple[str, int, int, tuple[float, ...], NDArray[np.float32]]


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


def read_dqmio(directory: "uproot.ReadOnlyDirectory", dataset: str, wanted: Wanted) -> Iterator[Rows]:
    """The 1D and 2D histograms. Profiles and scalars do not hold counts, and are passed over."""
    held: list[Parsed] = []
    size = 0
    for parsed in _histograms(directory, dataset, wanted):
        held.append(parsed)
        size += len(parsed[-1])
        if size > BLOCK_VALUES:
            yield _rows(held)
            held, size = [], 0
    if held:
        yield _rows(held)


def _histograms(directory: "uproot.ReadOnlyDirectory", dataset: str, wanted: Wanted) -> Iterator[Parsed]:
    indices = directory["Indices"]
    index = {
        name: aligned(indices[name]).array(library="np")
        for name in ("Run", "Lumi", "Type", "FirstIndex", "LastIndex")
    }
    for code, kind in enumerate(name for name in TYPES if name != "TH2Polys" or name in directory):
        if kind[:3] not in ("TH1", "TH2") or kind[3:] not in CELLS or kind not in directory:
            continue
        tree = directory[kind]
        run, lumi = np.zeros((2, tree.num_entries), np.int64)
        for row in np.flatnonzero(index["Type"] == code):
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
                    yield names[elements[i]], run[i], lumi[i], *_parse(data, offsets[i - start], kind)


def _after(data: bytes, at: int, objects: int = 1) -> int:
    for _ in range(objects):
        at += 4 + (struct.unpack_from(">I", data, at)[0] & 0x3FFFFFFF)
    return at


def _parse(data: bytes, at: int, kind: str) -> tuple[tuple[float, ...], NDArray[np.float32]]:
    """Bins, low and high of x and y; and the cells, flow bins included."""
    if not data[at] & 0x40:  # A class name and an outer header, which ROOT leaves out for some types.
        at += 1 + data[at] + 1 + HEADER
    cells = _after(data, at)
    # Inside TH2 lies TH1. Inside that: a name, three sets of attributes, the cell count, then the axes.
    x = _after(data, at + HEADER * int(kind[2]), 4) + 4
    axes = [struct.unpack_from(">idd", data, _after(data, axis + HEADER, 2)) for axis in (x, _after(data, x))]
    count = struct.unpack_from(">i", data, cells)[0]
    values = np.frombuffer(data, CELLS[kind[3:]], count, cells + 4).astype(np.float32)
    if kind[2] == "2" and axes[1][0] == 1:  # A map of a single row is a 1D histogram.
        values = values.reshape(3, -1)[1]
    return (*axes[0], *axes[1]), values


def _rows(parsed: list[Parsed]) -> Rows:
    names, run, lumi, axes, values = zip(*parsed, strict=True)
    distinct, name = np.unique(names, return_inverse=True)
    offsets = offsets_of([*map(len, values)])
    flat = np.zeros(len(parsed), bool)
    return Rows(
        distinct.tolist(),
        name,
        np.array(run),
        np.array(lumi),
        np.array(axes).T,
        np.concatenate(values),
        offsets,
        flat,
    )
