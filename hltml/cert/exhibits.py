"""One histogram of one lumisection, with what it is to be drawn against."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from datacert.certifier import Certifier
from datacert.findings import Trend, nearest_good, trend
from datacert.histograms import Binning
from datacert.judged import CAUSES, Judged
from datacert.kernels import Floats
from datacert.lumiset import keys_of
from datacert.verdicts import Cause, Status
from hltml.cert.reading import Inputs, fetch
from hltml.jobs import Job


@dataclass(frozen=True, eq=False)
class Exhibit:
    """What is kept of a run for one plot. The bins are read again when it is drawn.

    Attributes
    ----------
    cause : that of the histogram's highest signal, which is `score`
    trend : the rate or moment that is off, along the run. None if the bins show the fault.
    together : the lumisections that are drawn as one sum, since only that shows the fault
    neighbours : the good lumisections to draw it against. Without any, it is drawn against its autoencoder.
    origins : the pieces of the inputs that hold all these
    """

    name: str
    binning: Binning
    run: int
    lumi: int
    column: int
    cause: Cause
    score: float
    finding: str
    trend: Trend | None
    table: NDArray[np.void]
    together: NDArray[np.int64]
    neighbours: NDArray[np.int64]
    origins: frozenset[int]

    @classmethod
    def of(cls, judged: Judged, row: int, column: int) -> Self:
        """For a histogram that could be scored."""
        seen, signal, table = judged.seen, judged.blame(row, column), judged.verdicts.lumisections
        cause, score = CAUSES[signal], float(judged.worst[row, column])
        near = nearest_good(seen, row, column, table["status"] == Status.GOOD)
        near = near if cause == Cause.SHAPE_JUMP or signal == "lasting_shape" else near[:0]
        rows = judged.together(row, column, signal)
        origins = frozenset(seen.run.table["origin"][column, [*rows, *near]].tolist())
        found = judged.finding(row, column), trend(seen, row, column, signal)
        place = seen.run.number, int(seen.run.lumi[row]), column
        histogram = seen.period.histograms[column]
        return cls(
            histogram.name,
            histogram.binning,
            *place,
            cause,
            score,
            *found,
            table,
            seen.run.lumi[rows],
            seen.run.lumi[near],
            origins,
        )


@dataclass(frozen=True, eq=False)
class Bins:
    """An exhibit's counts and the expected ones, each of shape (bins,), and the name of the latter."""

    counts: Floats
    expected: Floats
    against: str


def bins_of(
    exhibits: Sequence[Exhibit], models: Mapping[int, Certifier], job: Job, inputs: Inputs
) -> Iterator[Bins]:
    """Read the histograms again, from the few pieces that hold them. `models` has that of each run."""
    keys = [keys_of(item.run, [*item.together, *item.neighbours]) for item in exhibits]
    pieces = [inputs.pieces[origin] for origin in sorted({at for item in exhibits for at in item.origins})]
    read = list(fetch(job, pieces, np.unique(np.concatenate(keys)))) if exhibits else []
    for item, wanted in zip(exhibits, keys, strict=True):
        own = (found for found in read if models[item.run].column(found.name) == item.column)
        rows = {key: row for found in own for key, row in zip(found.keys.tolist(), found.counts, strict=True)}
        own_rows, others = np.split(np.array([rows[key] for key in wanted.tolist()]), [len(item.together)])
        counts = own_rows.sum(axis=0)
        if len(others):
            total = others.sum(axis=0)
            yield Bins(counts, total * (counts.sum() / total.sum()), "Neighbours")
        else:
            rebuilt = models[item.run].reference(item.run).reconstruct(item.column, own_rows).sum(axis=0)
            yield Bins(counts, rebuilt, "Autoencoder")
