"""Certify every run of a job, keeping in detail only what the report will draw."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from datacert.certifier import Certifier
from datacert.conditions import Conditions
from datacert.kernels import Floats
from datacert.performance import concern
from datacert.runs import Run
from datacert.verdicts import Status, Verdicts
from hltml.cert.exhibits import Exhibit
from hltml.cert.reading import Inputs, each_run
from hltml.cert.settings import RunSettings
from hltml.jobs import Job
from nn_core.errors import InputError


@dataclass(frozen=True, eq=False)
class Part:
    """What a report may need of one run. `worst` is each histogram's worst signal, shape (n, h)."""

    verdicts: Verdicts
    concern: float
    worst: Floats
    exhibits: list[Exhibit]

    @classmethod
    def of(cls, certifier: Certifier, conditions: Conditions, settings: RunSettings, run: Run) -> Self:
        """Judge a run."""
        judged = certifier.judge(run, conditions, settings.step2 == "grey")
        table, worst, exhibits = judged.verdicts.lumisections, judged.worst, []
        for _, _, row in judged.verdicts.doubtful()[: settings.report.histograms]:
            if table["status"][row] == Status.BAD:
                column = table["histogram"][row] if table["histogram"][row] >= 0 else np.argmax(worst[row])
                exhibits.append(Exhibit.of(judged, row, int(column)))
        return cls(judged.verdicts, concern(table), worst, exhibits)


@dataclass
class Outcome:
    """The verdicts of each run, from one model or, in cross-validation, from several."""

    job: Job
    inputs: Inputs
    settings: RunSettings
    output: Path
    parts: list[Verdicts] = field(default_factory=list)
    models: dict[int, Certifier] = field(default_factory=dict)
    maps: list[Part] = field(default_factory=list)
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
        judge = partial(Part.of, certifier, conditions, self.settings)
        for part in each_run(self.job, self.inputs, certifier, runs, self.output, judge):
            self._add(certifier, part)
        return certifier.collect(self.parts[before:])

    def verdicts(self) -> Verdicts:
        """Of all runs, with what the DCS JSON has and the inputs lack."""
        return self.parts[0].joined(self.parts[1:]).with_absent(self.inputs.conditions, between=True)

    def _add(self, certifier: Certifier, part: Part) -> None:
        shown = self.settings.report
        self.parts.append(part.verdicts)
        self.models[int(part.verdicts.runs["run"][0])] = certifier
        maps = sorted([*self.maps, part], key=lambda item: (-item.concern, item.verdicts.runs["run"][0]))
        exhibits = sorted([*self.exhibits, *part.exhibits], key=lambda item: (-item.score, item.run))
        self.maps, self.exhibits = maps[: shown.maps], exhibits[: shown.histograms]
