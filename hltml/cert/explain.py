"""``hltml cert explain``: why one lumisection got its verdict, good or bad."""

import logging
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from datacert.certifier import Certifier
from datacert.judged import CAUSES, Judged
from datacert.verdicts import Cause, Status
from hltml.cert import plots, sections
from hltml.cert.exhibits import Exhibit
from hltml.cert.reading import Inputs, each_run
from hltml.cert.run import DEMO_MODEL
from hltml.cert.settings import RunSettings
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from nn_core.errors import InputError
from samples.bundled import model_path
from samples.io.sources import FileSpec, FileSpecs, expand

log = logging.getLogger(__name__)

DRAWN = 3


def explain(
    files: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    run: int,
    lumisection: int,
    histograms: Sequence[str] | None = None,
    dcs: FileSpec | None = None,
    lumi: FileSpec | None = None,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Judge one run as `hltml.cert_run` does, write a report on one lumisection, and return its metrics.

    Parameters
    ----------
    histograms : the names of those to draw; by default, the three with the highest signals
    """
    settings, specs = load_settings(RunSettings, config, overrides), expand(files)
    certifier = Certifier.load(path := model_path(model, DEMO_MODEL))
    if not certifier.spec.names:
        raise InputError(f"{path} knows only a table of runs, so it has no lumisection to explain.")
    asked = [_column(certifier, name) for name in histograms or ()]
    sources = [*specs, path, dcs, lumi]
    report = Report(output, "One lumisection explained", sources, overwrite=overwrite)
    with Job(output, Execution(jobs, scheduler), sources) as job:
        inputs = Inputs.open(job, specs, dcs, lumi, settings.input)
        certifier.require(inputs.conditions)
        (found,) = each_run(job, inputs, certifier, [run], Path(output), copy)
        if lumisection not in found.lumi:
            raise InputError(
                f"the inputs have no lumisection {lumisection} of run {run}; they have {len(found.lumi):,},"
                f" from {found.lumi[0]} to {found.lumi[-1]}."
            )
        judged, row = certifier.judge(found, inputs.conditions), int(np.searchsorted(found.lumi, lumisection))
        with report:
            headline, ranked = _verdict(report, judged, row)
            report.figure("scores", plots.scores(judged.verdicts.lumisections, marked=lumisection))
            # What could not be scored is drawn too, if it has bins to draw.
            unusable = judged.seen.unusable[:, row]
            drawable = (judged.seen.entries[:, row] > 0) & (unusable != Cause.INVALID)
            columns = [column for column in asked or ranked if drawable[column]][: len(asked) or DRAWN]
            exhibits = [Exhibit.of(judged, row, column) for column in columns]
            sections.exhibits(report, exhibits, {run: certifier}, job, inputs, always_bins=True)
            name_sources(report, [path], {"data": specs, "dcs": [dcs], "lumi": [lumi]}, settings.selection)
    log.info("%s Wrote %s.", headline, output)
    return report.metrics


def _column(certifier: Certifier, name: str) -> int:
    if (column := certifier.column(name)) is None:
        raise InputError(
            f"the model watches no {name!r}. Its histograms are such as {certifier.spec.names[0]!r}."
        )
    return column


def _verdict(report: Report, judged: Judged, row: int) -> tuple[str, list[int]]:
    """Add the verdict and a row for each histogram. Return the headline, and the histograms, worst first."""
    verdicts, worst, unusable = judged.verdicts, judged.worst[row], judged.seen.unusable[:, row]
    entry, ranked = (
        verdicts.lumisections[row],
        np.argsort(-np.nan_to_num(worst, nan=1), kind="stable").tolist(),
    )
    rows = [
        (verdicts.names[column], "", str(Cause(unusable[column])), "")
        if unusable[column]
        else (
            verdicts.names[column],
            round(float(worst[column]), 2),
            str(CAUSES[judged.blame(row, column)]),
            judged.finding(row, column),
        )
        for column in ranked
    ]
    status, reason = Status(entry["status"]), verdicts.reason(row)
    finding = rows[ranked.index(entry["histogram"])][3] if entry["histogram"] >= 0 else ""
    why = f" ({'; '.join(filter(None, (reason, finding)))})" if reason else ""
    headline = f"Run {entry['run']}, lumisection {entry['lumi']} is {status!s}{why}."
    report.section("Verdict", headline)
    header = "histogram", "score", "signal", "finding"
    report.table(
        [name.capitalize() for name in header], rows, "Each histogram's worst signal. The limit is 1."
    )
    report.metrics |= {"run": entry["run"], "lumi": entry["lumi"], "status": str(status), "reason": reason}
    report.metrics |= {
        "score": entry["score"],
        "histograms": [dict(zip(header, r, strict=True)) for r in rows],
    }
    return headline, ranked
