"""Certify every run of a job, keeping in detail only what the report will draw."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier, Judged
from datacert.histograms import Histograms
from datacert.kernels import Floats
from datacert.lumiset import keys_of
from datacert.performance import concern
from datacert.runs import Run
from datacert.verdicts import SIGNALS, Cause, Verdicts
from hltml.cert.reading import Inputs, fetch, score_into
from hltml.cert.settings import RunSettings
from hltml.cert.store import RunStore
from hltml.jobs import Job, progress
from nn_core.errors import InputError


@dataclass(frozen=True, eq=False)
class Flagged:
    """The worst lumisection of a bad range, and the histogram that flagged it."""

    certifier: Certifier
    run: int
    lumi: int
    column: int
    cause: Cause
    score: float
    origin: int
    median_entries: float
    """Over the run."""


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A flagged histogram and its reconstruction, each of shape (bins,)."""

    flagged: Flagged
    histogram: Histograms
    reconstruction: Floats


@dataclass
class Outcome:
    """The verdicts of each run, from one model or, in cross-validation, from several."""

    job: Job
    inputs: Inputs
    settings: RunSettings
    output: Path
    parts: list[Verdicts] = field(default_factory=list)
    maps: list[Judged] = field(default_factory=list)
    flagged: list[Flagged] = field(default_factory=list)

    def certify(self, certifier: Certifier, runs: Collection[int] | None = None) -> Verdicts:
        """Judge all runs, or these."""
        conditions, before = self.inputs.conditions, len(self.parts)
        certifier.require(conditions)
        if not certifier.spec.names:
            if self.inputs.pieces:
                raise InputError(
                    f"{self.inputs.pieces[0].path}: the model knows only a table of runs, and would certify"
                    " without looking at these histograms. Train it with both, or leave them out."
                )
            self.parts.append(certifier.judge_table(conditions, runs))
            return self.parts[-1]
        with RunStore(self.output) as store:
            score_into(store, self.job, self.inputs, certifier, runs)
            with progress("judging runs", len(store)) as advance:
                for run in store.runs(certifier.spec.names, self.inputs.origins):
                    self._add(certifier, run, certifier.judge(run, conditions, self.settings.step2 == "grey"))
                    advance()
        return certifier.collect(self.parts[before:])

    def _add(self, certifier: Certifier, run: Run, judged: Judged) -> None:
        self.parts.append(judged.verdicts)
        shown, table = self.settings.report, judged.verdicts.lumisections
        self.maps = sorted([*self.maps, judged], key=lambda item: -concern(item.verdicts.lumisections))[
            : shown.maps
        ]
        for _, _, row in judged.verdicts.doubtful()[: shown.histograms]:
            if (cause := Cause(table["cause"][row])) in SIGNALS:
                column, score = int(table["histogram"][row]), float(table["score"][row])
                origin, usual = int(run.origin[row, column]), float(np.nanmedian(run.entries[:, column]))
                lumi = int(run.lumi[row])
                self.flagged.append(Flagged(certifier, run.number, lumi, column, cause, score, origin, usual))
        self.flagged = sorted(self.flagged, key=lambda item: -item.score)[: shown.histograms]

    def exhibits(self) -> list[Exhibit]:
        """Read the flagged histograms again, from the few chunks that hold them."""
        keys = keys_of([item.run for item in self.flagged], [item.lumi for item in self.flagged])
        pieces = [self.inputs.pieces[origin] for origin in sorted({item.origin for item in self.flagged})]
        rows, exhibits = list(fetch(self.job, pieces, np.unique(keys))), []
        for item, key in zip(self.flagged, keys, strict=True):
            for found in rows:
                if item.certifier.column(found.name) == item.column and key in found.keys:
                    one = found[np.flatnonzero(found.keys == key)[:1]]
                    exhibits.append(
                        Exhibit(item, one, item.certifier.reconstruct(item.column, one.counts)[0])
                    )
                    break
        return exhibits
