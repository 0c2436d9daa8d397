"""Histograms reduced to a few numbers each, and joined into runs by (run, lumisection).

Files hold their rows in any order. Each row is reduced as it is read, so the bins need never be held.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from datacert.histograms import Histograms
from datacert.kernels import Floats, reduce_rows
from nn_core.errors import InputError

RECORD = np.dtype(
    [
        ("run", "u4"),
        ("lumi", "u4"),
        ("histogram", "u4"),
        ("origin", "u4"),
        ("digest", "u4"),
        ("entries", "f4"),
        ("error", "f4"),
        ("moments", "f4", 6),
    ]
)
"""One histogram of one lumisection. `histogram` and `origin` index the caller's lists of names and files."""

Records = NDArray[np.void]
Integers = NDArray[np.int64]

BLOCKS = 20
"""Of consecutive runs, for cross-validation and for statistical errors."""


def reduce(histograms: Histograms, index: int) -> Records:
    """A record for each row. The autoencoder's `error` is left as NaN."""
    n = len(histograms)
    entries, moments, digest = np.empty(n, np.float32), np.empty((n, 6), np.float32), np.empty(n, np.uint32)
    # One compiled form serves writable and read-only arrays.
    counts = histograms.counts.view()
    counts.flags.writeable = False
    reduce_rows(counts, histograms.binning.x.bins, entries, moments, digest)
    records = np.zeros(n, RECORD)
    records["run"], records["lumi"], records["histogram"] = histograms.run, histograms.lumi, index
    records["entries"], records["moments"], records["digest"] = entries, moments, digest
    records["error"] = np.nan
    return records


def by_run(records: Records) -> Iterator[tuple[int, Records]]:
    """Each run's number and records, in the order of the runs."""
    ordered = records.take(np.argsort(records["run"], kind="stable"))
    numbers, starts = np.unique(ordered["run"], return_index=True)
    return zip(numbers.tolist(), np.split(ordered, starts[1:]), strict=False)


def eras(run: Integers, count: int) -> Integers:
    """Each row's block, of up to `count` blocks of consecutive runs with equally many runs each.

    Neighbouring runs share a fill and its conditions, so they are held out together.
    """
    numbers, index = np.unique(run, return_inverse=True)
    return np.asarray(index * min(count, len(numbers)) // len(numbers), np.int64)


@dataclass(frozen=True, eq=False)
class Run:
    """The reduced histograms of one run: a row for each lumisection, a column for each histogram.

    Attributes
    ----------
    lumi : shape (n,), rising
    entries : shape (n, h). NaN if the histogram is missing, negative if it holds impossible counts.
    error : shape (n, h), the autoencoder's
    moments : shape (n, h, 6): mean, RMS and skew along x, then along y, in units of bins
    origin : shape (n, h), the index of the file that each came from
    """

    number: int
    lumi: NDArray[np.int64]
    entries: Floats
    error: Floats
    moments: Floats
    origin: NDArray[np.uint32]

    @classmethod
    def join(cls, records: Records, names: Sequence[str], origins: Sequence[str] = ()) -> Self:
        """Line up the records of one run. Identical duplicates count once; others are refused."""
        lumi, row = np.unique(records["lumi"], return_inverse=True)
        cell = row * len(names) + records["histogram"]
        holder = np.full(len(lumi) * len(names), -1)
        holder[cell] = np.arange(len(records))
        if (conflicts := np.flatnonzero(records["digest"] != records["digest"][holder[cell]])).size:
            one, other = records[conflicts[0]], records[holder[cell[conflicts[0]]]]
            files = dict.fromkeys(origins[record["origin"]] for record in (one, other) if origins)
            raise InputError(
                f"{' and '.join(files) or 'the input'}: {names[one['histogram']]!r} appears twice for run"
                f" {one['run']}, lumisection {one['lumi']}, with different contents. Keep one processing;"
                " if these are different primary datasets, name them with the setting input.datasets."
            )
        table = records.take(holder).reshape(len(lumi), len(names))
        entries = np.where(holder.reshape(table.shape) < 0, np.float32(np.nan), table["entries"])
        fields = (np.ascontiguousarray(table[name]) for name in ("error", "moments", "origin"))
        return cls(int(records["run"][0]), lumi.astype(np.int64), entries, *fields)

    def columns(self, chosen: Sequence[int]) -> Self:
        """The same run with these histograms alone."""
        at = list(chosen)
        return replace(
            self,
            entries=self.entries[:, at],
            error=self.error[:, at],
            moments=self.moments[:, at],
            origin=self.origin[:, at],
        )
