"""Histograms reduced to a few numbers each, and joined into runs by (run, lumisection).

Files hold their rows in any order. Each row is reduced as it is read, so the bins need never be held.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from datacert.cells import Cells
from datacert.histograms import Binning, Histograms
from datacert.kernels import CELLS, reduce_rows
from nn_core.encoding import LANES
from nn_core.errors import InputError

RECORD = np.dtype(
    [
        ("run", "u4"),
        ("lumi", "u4"),
        ("histogram", "u4"),
        ("origin", "u4"),
        ("digest", "u4"),
        ("entries", "f4"),
        ("moments", "f4", 6),
        ("cells", "u1", CELLS),
        ("error", "f4"),
        ("local", "f4"),
        ("window", "u4", 2),
        ("ratio", "f4"),
    ],
    align=True,
)
"""One histogram of one lumisection.

`histogram` and `origin` index the caller's lists of names and files. `entries` is negative if a bin is
impossible. `moments` are mean, RMS and skew along x, then along y, in units of bins. The autoencoder gives
`error`, over all bins, and `local`, in the worst window. Where that is large, `window` holds its first and
last bin and `ratio` its counts over those expected.
"""

Records = NDArray[np.void]
Integers = NDArray[np.int64]

BLOCKS = 20
"""Of consecutive runs, for cross-validation and for statistical errors."""

_BLANK = np.array((0, 0, 0, 0, 0, np.nan, (0, 0, 0, 0, 1, 0), 0, np.nan, np.nan, 0, np.nan), RECORD)


@lru_cache(maxsize=256)
def _tables(binning: Binning) -> tuple[Integers, Integers, NDArray[np.uint32]]:
    odd = np.random.default_rng(0).integers(2**32, size=binning.size, dtype=np.uint32) | np.uint32(1)
    return Cells.of(binning).x_edges, Cells.of(binning).y_edges, odd


def reduce(histograms: Histograms, index: int) -> Records:
    """A record for each row. What the autoencoder gives is left as NaN."""
    records = _BLANK.repeat(len(histograms))
    records["run"], records["lumi"], records["histogram"] = histograms.run, histograms.lumi, index
    # One compiled form serves writable and read-only arrays.
    counts = histograms.counts.view()
    counts.flags.writeable = False
    work = np.empty((4, max(axis.bins for axis in histograms.binning.axes) + LANES), np.float32)
    work[0] = np.arange(0.5, work.shape[1])
    reduce_rows(counts, *_tables(histograms.binning), work, records)
    return records


def by_run(records: Records) -> Iterator[tuple[int, Records]]:
    """Each run's number and records, in the order of the runs."""
    run = np.ascontiguousarray(records["run"])
    if (run[1:] < run[:-1]).any():
        order = np.argsort(run, kind="stable")
        records, run = records.take(order), run[order]
    starts = np.flatnonzero(run[1:] != run[:-1]) + 1
    return ((int(part["run"][0]), part) for part in np.split(records, starts) if len(part))


def concatenated(parts: Iterable[Records]) -> Records:
    """As `numpy.concatenate`, which would copy field by field."""
    plain = np.dtype((np.void, RECORD.itemsize))
    return np.concatenate([np.empty(0, plain), *(part.view(plain) for part in parts)]).view(RECORD)


def eras(run: Integers, count: int) -> Integers:
    """Each row's block, of up to `count` blocks of consecutive runs with equally many runs each.

    Neighbouring runs share a fill and its conditions, so they are held out together.
    """
    numbers, index = np.unique(run, return_inverse=True)
    return np.asarray(index * min(count, len(numbers)) // len(numbers), np.int64)


@dataclass(frozen=True, eq=False)
class Run:
    """The reduced histograms of one run.

    Attributes
    ----------
    lumi : shape (n,), rising
    table : a `RECORD` for each histogram and lumisection, shape (h, n). A missing one has NaN entries.
    """

    number: int
    lumi: NDArray[np.int64]
    table: Records

    @classmethod
    def join(
        cls, records: Records, names: Sequence[str], origins: Sequence[str] | Mapping[int, str] = ()
    ) -> Self:
        """Line up the records of one run. Identical duplicates count once; others are refused."""
        numbers = records["lumi"].astype(np.int64)
        lumi = np.unique(numbers)
        cell = records["histogram"] * np.int64(len(lumi)) + np.searchsorted(lumi, numbers)
        holder = np.full(len(lumi) * len(names), -1)
        holder[cell] = np.arange(len(records))
        missing = holder < 0
        if len(holder) - missing.sum() < len(records):
            for at in np.flatnonzero(records["digest"] != records["digest"][holder[cell]])[:1]:
                one, other = records[at], records[holder[cell[at]]]
                files = dict.fromkeys(origins[record["origin"]] for record in (one, other) if origins)
                raise InputError(
                    f"{' and '.join(files) or 'the input'}: {names[one['histogram']]!r} appears twice for run"
                    f" {one['run']}, lumisection {one['lumi']}, with different contents. Keep one processing;"
                    " if these are different primary datasets, name them with the setting input.datasets."
                )
        table = records.take(holder)
        table[missing] = _BLANK
        return cls(int(records["run"][0]), lumi, table.reshape(len(names), len(lumi)))

    def columns(self, chosen: Sequence[int]) -> Self:
        """The same run with these histograms alone."""
        return replace(self, table=self.table.take(list(chosen), axis=0))
