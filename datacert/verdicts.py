"""The outcome of certification, and the list that an expert reviews."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from datacert.lumiset import LumiSet, keys_of


class Status(IntEnum):
    """In rising order of severity, so that the AND of flags is their maximum."""

    GOOD = 0
    UNSCORED = 1
    BAD = 2

    def __str__(self) -> str:
        return self.name.lower()


class Cause(IntEnum):
    """Why a lumisection is not golden."""

    NONE = 0
    SHAPE = 1
    NOVELTY = 2
    RATE_JUMP = 3
    SHAPE_JUMP = 4
    RATE_TROUGH = 5
    RATE_BALANCE = 6
    LOW_STATISTICS = 7
    EMPTY = 8
    INVALID = 9
    MISSING = 10
    NO_LUMINOSITY = 11
    DCS_OFF = 12

    def __str__(self) -> str:
        return {Cause.NONE: "", Cause.DCS_OFF: "DCS off"}.get(self, self.name.lower().replace("_", " "))


SIGNALS = (
    Cause.SHAPE,
    Cause.NOVELTY,
    Cause.RATE_JUMP,
    Cause.SHAPE_JUMP,
    Cause.RATE_TROUGH,
    Cause.RATE_BALANCE,
)

LUMISECTION = np.dtype(
    [
        ("run", "i8"),
        ("lumi", "i8"),
        ("status", "i1"),
        ("cause", "i1"),
        ("histogram", "i4"),
        ("score", "f8"),
        ("pca", "f4"),
        ("recorded", "f8"),
    ]
)
RUN = np.dtype([("run", "i8"), ("grey", "?"), ("score", "f4"), ("plane", "f4", 2)])


@dataclass(frozen=True)
class Range:
    """Consecutive lumisections for an expert to look at, with the score and reason of the worst."""

    run: int
    first: int
    last: int
    status: Status
    score: float
    reason: str


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What became of each lumisection and each run.

    Attributes
    ----------
    lumisections : a structured array, sorted by `run` and `lumi`. `status` is a `Status` and `cause` a
        `Cause`; `histogram` indexes `names`, or is -1. `score` is above 1 for a bad lumisection, and NaN for
        one that was not scored. `pca` is the same from PCA on the moments, which decides nothing.
        `recorded` is the luminosity in inverse microbarns, or NaN.
    flags : shape (lumisections, flags), the `Status` of each of `flag_names`
    runs : a structured array with step 1's `score`, its verdict `grey`, and the place in the PCA `plane`
    whole : what a model without histograms judges: its runs, where the DCS bits are on
    """

    lumisections: NDArray[np.void]
    flags: NDArray[np.int8]
    runs: NDArray[np.void]
    names: tuple[str, ...]
    flag_names: tuple[str, ...]
    whole: LumiSet = field(default_factory=LumiSet)

    def joined(self, others: Sequence["Verdicts"]) -> "Verdicts":
        """These verdicts and those on other runs with the same histograms."""
        parts = [self, *others]
        table, flags, runs = (
            np.concatenate([getattr(p, key) for p in parts]) for key in ("lumisections", "flags", "runs")
        )
        order = np.argsort(table["run"], kind="stable")
        whole = reduce(or_, (part.whole for part in parts if len(part.whole)), LumiSet())
        return replace(
            self,
            lumisections=table[order],
            flags=flags[order],
            runs=runs[np.argsort(runs["run"])],
            whole=whole,
        )

    @property
    def golden(self) -> LumiSet:
        """The certified lumisections."""
        good = self.lumisections[self.lumisections["status"] == Status.GOOD]
        passed = LumiSet.whole_runs(self.runs["run"][~self.runs["grey"]])
        return LumiSet.of_lumisections(good["run"], good["lumi"]) | (self.whole & passed)

    def reason(self, row: int) -> str:
        """Such as ``"rate jump: ZeroBias:charge"``; empty for a good lumisection."""
        cause, histogram = Cause(self.lumisections["cause"][row]), self.lumisections["histogram"][row]
        return f"{cause!s}: {self.names[histogram]}" if histogram >= 0 else str(cause)

    def doubtful(self) -> list[tuple[int, int, int]]:
        """The first, last and worst row of each range to review, worst range first.

        Bad ranges are ordered by score, and unscored ones follow by length. DCS bits need no review.
        """
        table = self.lumisections
        rows = np.flatnonzero((table["status"] != Status.GOOD) & (table["cause"] != Cause.DCS_OFF))
        chosen = table[rows]
        kind = np.where(chosen["status"] == Status.BAD, 0, chosen["cause"])
        breaks = (np.diff(keys_of(chosen["run"], chosen["lumi"])) != 1) | (np.diff(kind) != 0)
        score = np.nan_to_num(table["score"])
        parts = np.split(rows, np.flatnonzero(breaks) + 1) if len(rows) else []
        ranges = [(int(part[0]), int(part[-1]), int(part[np.argmax(score[part])])) for part in parts]
        return sorted(ranges, key=lambda rows: (-score[rows[2]], rows[0] - rows[1]))

    def review(self) -> list[Range]:
        """The bad and unscored ranges, worst first. Without histograms, these are the GREY runs."""
        if not self.names:
            grey = self.runs[self.runs["grey"]]
            rank = {run: i for i, run in enumerate(grey["run"][np.argsort(-grey["score"], kind="stable")])}
            spans = sorted((self.whole - self.golden).ranges(), key=lambda span: rank[span[0]])
            return [Range(*span, Status.UNSCORED, np.nan, "GREY run") for span in spans]
        run, lumi, status, score = (self.lumisections[key] for key in ("run", "lumi", "status", "score"))
        return [
            Range(
                int(run[a]), int(lumi[a]), int(lumi[b]), Status(status[a]), float(score[at]), self.reason(at)
            )
            for a, b, at in self.doubtful()
        ]
