"""Certify every run of a job, keeping in detail only what the report will draw."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.judged import Judged
from datacert.performance import concern
from datacert.verdicts import Status, Verdicts
from hltml.cert.exhibits import Exhibit
from hltml.cert.reading import Inputs, scored_runs
from hltml.cert.settings import RunSettings
from hltml.jobs import Job
from nn_core.errors import InputError


@dataclass
class Outcome:
    """The verdicts of each run, from one model or, in cross-validation, from several."""

    job: Job
    inputs: Inputs
    settings: RunSettings
    output: Path
    parts: list[Verdicts] = field(default_factory=list)
    maps: list[Judged] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)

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
        for run in scored_runs(self.job, self.inputs, certifier, runs, self.output):
            self._add(certifier, certifier.judge(run, conditions, self.settings.step2 == "grey"))
        return certifier.collect(self.parts[before:])

    def verdicts(self) -> Verdicts:
        """Of all runs, with what the DCS JSON has and the inputs lack."""
        return self.parts[0].joined(self.parts[1:]).with_absent(self.inputs.conditions, between=True)

    def _add(self, certifier: Certifier, judged: Judged) -> None:
        self.parts.append(judged.verdicts)
        shown, table = self.settings.report, judged.verdicts.lumisections
        maps = sorted([*self.maps, judged], key=lambda item: -concern(item.verdicts.lumisections))
        self.maps = maps[: shown.maps]
        for _, _, row in judged.verdicts.doubtful()[: shown.histograms]:
            worse = len(self.exhibits) < shown.histograms or table["score"][row] > self.exhibits[-1].score
            if table["status"][row] == Status.BAD and worse:
                column = (
                    table["histogram"][row] if table["histogram"][row] >= 0 else np.argmax(judged.worst[row])
                )
                self.exhibits.append(Exhibit.of(certifier, judged, row, int(column)))
                self.exhibits = sorted(self.exhibits, key=lambda item: -item.score)[: shown.histograms]
