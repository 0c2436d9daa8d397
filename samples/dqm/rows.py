"""Rows of histograms, as every file form holds them, and their split into `Histograms`."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.histograms import Axis, Binning, Histograms
from datacert.lumiset import MAX_RUN
from nn_core.errors import InputError

BLOCK_VALUES = 8_000_000
"""About how many bins are held at a time."""
ANY_RUN = range(MAX_RUN + 1)

COLUMNS = {
    "run": ("fromrun", "run_number"),
    "lumi": ("fromlumi", "ls_number", "ls", "lumisection", "lumisection_number"),
    "hname": ("me",),
    "dataset": ("primary_dataset",),
    "metype": (),
    "histo": (),
    "data": (),
    "Xbins": ("x_bin",),
    "Xmin": ("x_min",),
    "Xmax": ("x_max",),
    "Ybins": ("y_bin",),
    "Ymin": ("y_min",),
    "Ymax": ("y_max",),
}
"""The columns of the 2017 files, and what DIALS calls them. Its ``data`` orders 2D bins unlike ``histo``."""
AXES = ("Xbins", "Xmin", "Xmax", "Ybins", "Ymin", "Ymax")
NOT_HISTOGRAMS = (0, 1, 2, 9)
"""Values of ``metype``: scalars, strings, and a TH3F or a TH2Poly."""
PROFILE_OR_3D = 10
"""The codes from 9 up depend on the release of CMSSW. Those from 11 are profiles or integer histograms."""

Wanted = Callable[[str], bool]


@lru_cache(maxsize=1 << 16)
def full_name(dataset: str, element: str) -> str:
    """``/ZeroBias/Run2023C-PromptReco-v1/DQMIO`` and ``charge`` give ``ZeroBias:charge``."""
    primary = dataset.strip().strip("/").partition("/")[0].replace("-", "_")
    element = unicodedata.normalize("NFKC", element).strip()
    return f"{primary}:{element}" if primary else element


@dataclass(frozen=True, eq=False)
class Rows:
    """n histograms of any names and binnings.

    Attributes
    ----------
    name : shape (n,), an index into `names`, or -1 for a row to pass over
    axes : six arrays of shape (n,), in the order of `AXES`. There is no y axis unless Ybins is above 1.
    values : all the bins, with or without flow bins. Row i has ``values[offsets[i]:offsets[i + 1]]``.
    y_fastest : shape (n,), how a 2D histogram without flow bins is flattened
    """

    names: Sequence[str]
    name: NDArray[np.int64]
    run: NDArray[np.int64]
    lumi: NDArray[np.int64]
    axes: Sequence[Doubles]
    values: NDArray[np.number]
    offsets: NDArray[np.int64]
    y_fastest: NDArray[np.bool_]

    def without_3d(self, metype: Doubles) -> "Rows":
        """Pass over the rows of type `PROFILE_OR_3D` that have more values than their two axes hold."""
        if PROFILE_OR_3D not in metype:
            return self
        x, y = map(np.nan_to_num, self.axes[::3])
        solid = (metype == PROFILE_OR_3D) & (
            np.diff(self.offsets) > np.where(y > 1, (x + 2) * (y + 2), x + 2)
        )
        return replace(self, name=np.where(solid, -1, self.name))

    def split(self, wanted: Wanted) -> Iterator[Histograms]:
        """The wanted histograms, by name and binning. Lumisection 0, a whole run, is left out."""
        chosen = np.zeros(len(self.names) + 1, bool)
        present = np.flatnonzero(np.bincount(self.name + 1)[1:])
        chosen[present] = [wanted(self.names[index]) for index in present.tolist()]
        rows = np.flatnonzero(chosen[self.name] & (self.lumi != 0))
        rows = rows[np.argsort(self.name[rows], kind="stable")]
        changes = np.zeros(max(len(rows) - 1, 0), bool)
        for field in (self.name, *self.axes, np.diff(self.offsets), self.y_fastest):
            values = field.take(rows)
            # An axis that is not given is NaN.
            changes |= (values[1:] != values[:-1]) & (
                (values[1:] == values[1:]) | (values[:-1] == values[:-1])
            )
        for part in np.split(rows, np.flatnonzero(changes) + 1) if len(rows) else ():
            first, name = part[0], self.names[self.name[part[0]]]
            try:
                binning = _binning(*(float(numbers[first]) for numbers in self.axes))
                counts = _without_flow(self._bins(part), binning, bool(self.y_fastest[first]))
            except InputError as error:
                raise InputError(
                    f"{name!r} in run {self.run[first]}, lumisection {self.lumi[first]}: {error}"
                ) from None
            yield Histograms(name, binning, self.run[part], self.lumi[part], counts)

    def _bins(self, rows: NDArray[np.intp]) -> NDArray[np.number]:
        starts = self.offsets[rows]
        length = int(self.offsets[rows[0] + 1] - starts[0])
        if starts[-1] - starts[0] == length * (len(rows) - 1):
            return self.values[starts[0] : starts[-1] + length].reshape(len(rows), length)
        return np.asarray(np.lib.stride_tricks.sliding_window_view(self.values, length)[starts])


@lru_cache(maxsize=1 << 12)
def _binning(*axes: float) -> Binning:
    x, y = axes[:3], axes[3:]
    given = [x, y] if y[0] > 1 else [x]
    if not all(bins.is_integer() for bins, _, _ in given):
        raise InputError("its number of bins is missing, or is not a whole number.")
    return Binning(*(Axis(int(bins), low, high) for bins, low, high in given))


def _without_flow(values: NDArray[np.number], binning: Binning, y_fastest: bool) -> NDArray[np.float32]:
    """Files differ in whether they keep flow bins, so no result may depend on them."""
    rows, length = values.shape
    shape = [axis.bins for axis in reversed(binning.axes)]
    padded = [bins + 2 for bins in shape]
    if length == 0:
        inner: NDArray[np.number] = np.full((rows, binning.size), np.nan)
    elif length == binning.size:
        inner = values.reshape(rows, *shape[::-1]).transpose(0, 2, 1) if y_fastest and binning.y else values
    elif length == np.prod(padded):
        inner = values.reshape(rows, *padded)[(slice(None), *[slice(1, -1)] * len(shape))]
    else:
        raise InputError(
            f"found {length} values; expected {binning.size}, or {np.prod(padded)} with flow bins."
        )
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(inner, np.float32)
