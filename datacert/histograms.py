"""Per-lumisection DQM histograms and their binning."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from datacert.lumiset import MAX_LUMI, MAX_RUN, Keys, keys_of
from nn_core.errors import InputError

MAX_BINS = 1_000_000
WIDEST_WINDOW = 32
"""In bins along one axis."""


@dataclass(frozen=True)
class Axis:
    """Equal bins from `low` to `high`, without underflow and overflow."""

    bins: int
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.bins} bins from {self.low:g} to {self.high:g}"

    def matches(self, other: "Axis") -> bool:
        """Equal but for the rounding that float32 or a spreadsheet brings."""
        slack = 1e-5 * abs(self.high - self.low)
        ends = abs(self.low - other.low), abs(self.high - other.high)
        return self.bins == other.bins and max(ends) <= slack


@dataclass(frozen=True)
class Binning:
    """The x axis and, for a 2D histogram, the y axis."""

    x: Axis
    y: Axis | None = None

    def __post_init__(self) -> None:
        if not all(axis.bins > 0 and math.isfinite(axis.low + axis.high) for axis in self.axes):
            raise InputError(f"{self} is not a binning.")
        if self.size > MAX_BINS:
            raise InputError(f"{self} is past the limit of {MAX_BINS:,} bins. Rebin it, or leave it out.")

    def __str__(self) -> str:
        return " by ".join(map(str, self.axes))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """x, and y if there is one."""
        return (self.x,) if self.y is None else (self.x, self.y)

    @cached_property
    def size(self) -> int:
        """The number of bins."""
        return math.prod(axis.bins for axis in self.axes)

    @property
    def shape(self) -> tuple[int, int]:
        """The bins along y, or 1, and along x."""
        return self.size // self.x.bins, self.x.bins

    def grid(self, most: int) -> tuple[int, int]:
        """The parts along y and x, when the bins are grouped into at most so many that are nearly square."""
        high, wide = self.shape
        across = min(wide, most // min(high, max(math.isqrt(most * high // wide), 1), most))
        return min(high, most // across), across

    @cached_property
    def window_shifts(self) -> tuple[int, ...]:
        """For `ops.WindowPulls`: runs of 1, 2, 4, ... bins. A map has squares, and strips along each axis."""
        x, y = (
            [step << k for k in range(min(bins // 2, WIDEST_WINDOW).bit_length() - 1)]
            for bins, step in ((self.x.bins, 1), (self.shape[0], self.x.bins))
        )
        if not (x and y):
            return (0, *x, *y)
        return (0, *(shift for pair in zip(x, y, strict=False) for shift in pair), 0, *x, 0, *y)

    def window(self, size: int) -> list[int]:
        """How far each bin of a window lies from its first, for one of the sizes of `window_shifts`."""
        members = [0]
        for shift in self.window_shifts[: size + 1]:
            members = [*members, *(member + shift for member in members)] if shift else [0]
        return members

    def rectangle(self, first: int, last: int) -> tuple[slice, slice]:
        """Along y and x, the bins of a window between two places in the flat row.

        A window that runs off the right edge comes in again on the left; its larger part is given.
        """
        (low, left), (high, right) = divmod(first, self.x.bins), divmod(last, self.x.bins)
        if right >= left:
            return slice(low, high + 1), slice(left, right + 1)
        if right + 1 > self.x.bins - left:
            return slice(low + 1, high + 1), slice(0, right + 1)
        return slice(low, high), slice(left, self.x.bins)

    def require(self, found: "Histograms", source: str) -> None:
        """Refuse histograms with another binning. `source` says where this one comes from."""
        axes = found.binning.axes
        if len(axes) != len(self.axes) or not all(map(Axis.matches, self.axes, axes)):
            raise InputError(
                f"the binning of {found.name!r} has changed: run {found.run[0]} has {found.binning},"
                f" but {source} has {self}. Use one model for each binning."
            )


@dataclass(frozen=True, eq=False)
class Histograms:
    """One monitoring element over any number of lumisections, in any order.

    Parameters
    ----------
    name : the element's name or, where primary datasets are told apart, ``"dataset:name"``
    run, lumi : integers, shape (n,)
    counts : shape (n, bins) or (n, y bins, x bins), without flow bins. It is kept as (n, bins), x fastest.
    """

    name: str
    binning: Binning
    run: NDArray[np.int64]
    lumi: NDArray[np.int64]
    counts: NDArray[np.float32]

    def __post_init__(self) -> None:
        run, lumi = np.asarray(self.run, np.int64), np.asarray(self.lumi, np.int64)
        with np.errstate(over="ignore"):
            counts = np.ascontiguousarray(self.counts, np.float32)
        flat = (len(run), self.binning.size)
        nested = (len(run), *(axis.bins for axis in reversed(self.binning.axes)))
        if run.shape != lumi.shape or (counts.shape not in (flat, nested) and len(run) + len(counts)):
            raise InputError(
                f"{self.name!r} has counts of shape {counts.shape}; expected {nested}, for {self.binning}."
            )
        if (wrong := (run < 0) | (run > MAX_RUN) | (lumi < 1) | (lumi > MAX_LUMI)).any():
            raise InputError(
                f"{self.name!r} has run {run[wrong][0]}, lumisection {lumi[wrong][0]}:"
                f" expected a run from 0 to {MAX_RUN:,} and a lumisection from 1 to {MAX_LUMI:,}."
            )
        for field, value in (("run", run), ("lumi", lumi), ("counts", counts.reshape(flat))):
            object.__setattr__(self, field, value)

    def __len__(self) -> int:
        return len(self.run)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return replace(self, run=self.run[rows], lumi=self.lumi[rows], counts=self.counts[rows])

    @property
    def keys(self) -> Keys:
        """The key of each row's lumisection."""
        return keys_of(self.run, self.lumi)


def split_name(name: str) -> tuple[str, str]:
    """The primary dataset, or "", and the element's own name."""
    dataset, colon, element = name.partition(":")
    return (dataset, element) if colon and dataset.isidentifier() else ("", name)


def same_element(one: str, other: str) -> bool:
    """Whether two file formats could give these names to one histogram.

    DQMIO has ``Pixel/Tracks/charge``, dqmiotools ``Pixel_Tracks_charge`` and the CSV files ``charge``.
    Only some formats name the dataset.
    """
    (dataset, name), (other_dataset, other_name) = split_name(one), split_name(other)
    if dataset and other_dataset and dataset != other_dataset:
        return False
    if name.replace("/", "_") == other_name.replace("/", "_"):
        return True
    return name.rpartition("/")[2] == other_name or other_name.rpartition("/")[2] == name
