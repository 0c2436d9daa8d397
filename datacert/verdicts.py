"""The outcome of certification, and the list that an expert reviews."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Conditions
from datacert.lumiset import MAX_LUMI, LumiSet, keys_of


class Status(IntEnum):
    """In rising order of severity, so that the AND of flags is their maximum."""

    GOOD = 0
    UNSCORED = 1
    BAD = 2

    def __str__(self) -> str:
        return self.name.lower()


class Cause(IntEnum):
    """Why a lumisection is not golden. Of several that keep it from being scored, the last one is given."""

    NONE = 0
    SHAPE = 1
    NOVELTY = 2
    RATE_JUMP = 3
    SHAPE_JUMP = 4
    KNOWN_FAULT = 5
    RATE_BALANCE = 6
    LASTING_RATE = 7
    LASTING_SHAPE = 8
    LASTING_NOVELTY = 9
    WRONG_RUN = 10
    FREQUENT_FLAGS = 11
    LOW_STATISTICS = 12
    EMPTY = 13
    INVALID = 14
    FROZEN = 15
    MISSING = 16
    NEW_CONDITIONS = 17
    NO_LUMINOSITY = 18
    ABSENT = 19
    DCS_OFF = 20

    def __str__(self) -> str:
        return {Cause.NONE: "", Cause.DCS_OFF: "DCS off"}.get(self, self.name.lower().replace("_", " "))


OF_ONE_HISTOGRAM = (Cause.LOW_STATISTICS, Cause.EMPTY, Cause.INVALID, Cause.FROZEN, Cause.MISSING)
"""What keeps a single histogram from being scored."""
HELD = (
    Cause.RATE_BALANCE, Cause.LASTING_RATE, Cause.LASTING_SHAPE, Cause.LASTING_NOVELTY, Cause.WRONG_RUN,
    Cause.FREQUENT_FLAGS, Cause.NEW_CONDITIONS,
)  # fmt: skip
"""What waits for a person's explanation, and is counted apart from the stated loss."""
MARGINAL = 2.5
"""A score. A fault that stays below it is flagged in some of its lumisections, and not in others."""
BRIDGED = 5, 20
"""The most good lumisections within one range to review: between clear flags, and between marginal ones."""
LONGEST_RUN = 100_000
"""In lumisections: 27 days. A range of a DCS JSON that goes beyond it means "to the end of the run"."""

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
    """Lumisections for an expert to look at, with the score, the reason and the finding of the worst."""

    run: int
    first: int
    last: int
    status: Status
    score: float
    reason: str
    finding: str = ""

    @property
    def account(self) -> str:
        """The reason and the finding."""
        return f"{self.reason}; {self.finding}" if self.finding else self.reason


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
    provisional : what may change as further lumisections arrive, and so is not yet golden
    findings : by run and lumisection, what is wrong with the worst of each range to review
    """

    lumisections: NDArray[np.void]
    flags: NDArray[np.int8]
    runs: NDArray[np.void]
    names: tuple[str, ...]
    flag_names: tuple[str, ...]
    whole: LumiSet = field(default_factory=LumiSet)
    provisional: LumiSet = field(default_factory=LumiSet)
    findings: Mapping[tuple[int, int], str] = field(default_factory=dict)

    def joined(self, others: Sequence["Verdicts"]) -> "Verdicts":
        """These verdicts and those on other lumisections with the same histograms."""
        parts = [self, *others]
        table, flags, runs = (
            np.concatenate([getattr(p, key) for p in parts]) for key in ("lumisections", "flags", "runs")
        )
        order = np.argsort(keys_of(table["run"], table["lumi"]), kind="stable")
        whole = reduce(or_, (part.whole for part in parts if len(part.whole)), LumiSet())
        return replace(
            self,
            lumisections=table[order],
            flags=flags[order],
            runs=runs[np.argsort(runs["run"])],
            whole=whole,
            findings={key: text for part in parts for key, text in part.findings.items()},
        )

    def with_absent(self, conditions: Conditions, between: bool = False) -> "Verdicts":
        """With a row for each lumisection of these runs that has its DCS bits on and was in no input.

        With `between`, the runs between the first and the last count too. A DCS JSON often covers a year.
        """
        table = self.lumisections
        if conditions.dcs is None or not len(table):
            return self
        last = dict(zip(table["run"].tolist(), table["lumi"].tolist(), strict=True))
        spans = (
            (run, first, end if end <= LONGEST_RUN else min(last.get(run, 0), end, LONGEST_RUN))
            for run, first, end in conditions.dcs.ranges()
            if run in last or (between and table["run"][0] < run < table["run"][-1])
        )
        expected = LumiSet.of_ranges(span for span in spans if span[1] <= span[2])
        keys = (expected - LumiSet.of_lumisections(table["run"], table["lumi"])).keys()
        rows = np.array(
            (0, 0, Status.UNSCORED, Cause.ABSENT, -1, np.nan, np.nan, np.nan), LUMISECTION
        ).repeat(len(keys))
        rows["run"], rows["lumi"] = keys >> 32, keys & MAX_LUMI
        rows["recorded"] = conditions.recorded(rows["run"], rows["lumi"])
        flags = np.full((len(keys), len(self.flag_names)), Status.UNSCORED, np.int8)
        return self.joined([replace(self, lumisections=rows, flags=flags, runs=self.runs[:0])])

    @property
    def judged(self) -> LumiSet:
        """All that a person may certify: it was in the inputs, with its DCS bits on."""
        table = self.lumisections[self.lumisections["cause"] < Cause.ABSENT]
        return LumiSet.of_lumisections(table["run"], table["lumi"]) | self.whole

    @property
    def golden(self) -> LumiSet:
        """The certified lumisections."""
        good = self.lumisections[self.lumisections["status"] == Status.GOOD]
        passed = LumiSet.whole_runs(self.runs["run"][~self.runs["grey"]])
        return LumiSet.of_lumisections(good["run"], good["lumi"]) - self.provisional | (self.whole & passed)

    def reason(self, row: int) -> str:
        """Such as ``"rate jump: ZeroBias:charge"``; empty for a good lumisection."""
        cause, histogram = Cause(self.lumisections["cause"][row]), self.lumisections["histogram"][row]
        return f"{cause!s}: {self.names[histogram]}" if histogram >= 0 else str(cause)

    def doubtful(self) -> list[tuple[int, int, int]]:
        """The first, last and worst row of each range to review, worst range first.

        Bad ranges are ordered by score, and unscored ones follow by length. A range goes on across what
        needs no review, because it is absent or had its DCS bits off.
        """
        table = self.lumisections
        judged = table["cause"] < Cause.ABSENT
        rows = np.flatnonzero((table["status"] != Status.GOOD) & judged)
        chosen, between = table[rows], np.diff(np.cumsum(judged)[rows]) - 1
        kind = np.where(chosen["status"] == Status.BAD, 0, chosen["cause"])
        marginal = chosen["score"] < MARGINAL
        bridged = np.take(BRIDGED, marginal[1:] & marginal[:-1])
        close = (np.diff(chosen["lumi"]) <= bridged + 1) & (np.diff(chosen["histogram"]) == 0)
        breaks = (np.diff(chosen["run"]) != 0) | (np.diff(kind) != 0) | ((between > 0) & ~close)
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
        ranges = []
        for first, last, worst in self.doubtful():
            span = int(run[first]), int(lumi[first]), int(lumi[last])
            found = self.findings.get((span[0], int(lumi[worst])), "")
            ranges.append(Range(*span, Status(status[first]), float(score[worst]), self.reason(worst), found))
        return ranges
