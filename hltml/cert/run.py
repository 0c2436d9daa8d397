"""``hltml cert run``: data in, verdict out."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.verdicts import Status, Verdicts
from hltml.cert import sections
from hltml.cert.outcome import Outcome
from hltml.cert.reading import Inputs
from hltml.cert.review import REVIEW, write_review
from hltml.cert.settings import RunSettings
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from samples.bundled import model_path
from samples.dqm.lumi_json import write_lumi_json
from samples.io.sources import FileSpec, FileSpecs, expand
from samples.io.tables import write_csv

log = logging.getLogger(__name__)

DEMO_MODEL = "cert_model.onnx"
VERDICT_FILES = ("golden.json", "lumisections.csv", "flags.csv", "runs.csv", REVIEW)


def run(
    files: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    dcs: FileSpec | None = None,
    lumi: FileSpec | None = None,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Verdicts:
    """Certify every lumisection of the files, and write a folder.

    It holds golden.json, lumisections.csv, flags.csv, runs.csv, review.csv and report.html.
    """
    settings, specs, path = (
        load_settings(RunSettings, config, overrides),
        expand(files),
        model_path(model, DEMO_MODEL),
    )
    certifier, sources = Certifier.load(path), [*specs, path, dcs, lumi]
    report = Report(output, "Data certification", sources, VERDICT_FILES, overwrite)
    with Job(output, Execution(jobs, scheduler), sources) as job:
        outcome = Outcome(job, Inputs.open(job, specs, dcs, lumi, settings.input), settings, Path(output))
        verdicts = outcome.certify(certifier)
        with report:
            write_verdicts(report, verdicts)
            sections.summary(report, verdicts)
            sections.lumisections(report, outcome)
            sections.screening(report, certifier.spec, verdicts.runs)
            name_sources(report, [path], {"data": specs, "dcs": [dcs], "lumi": [lumi]}, settings.selection)
    log.info("%s Wrote %s.", sections.headline(verdicts), output)
    return verdicts


def write_verdicts(report: Report, verdicts: Verdicts) -> None:
    """Write the golden JSON and the tables."""
    table, runs = verdicts.lumisections, verdicts.runs
    write_lumi_json(report.path("golden.json"), verdicts.golden)
    write_csv(
        report.path("lumisections.csv"), ("run", "lumi", "status", "score", "reason"), _lumisections(verdicts)
    )
    words = np.array([str(status) for status in Status], object)
    flags = zip(table["run"], table["lumi"], verdicts.flags, strict=True)
    write_csv(
        report.path("flags.csv"),
        ("run", "lumi", *verdicts.flag_names),
        ((run, lumi, *words[row]) for run, lumi, row in flags),
    )
    step1 = zip(runs["run"], np.where(runs["grey"], "GREY", "GOOD").tolist(), runs["score"], strict=True)
    write_csv(report.path("runs.csv"), ("run", "status", "score"), step1)
    write_review(report.path(REVIEW), verdicts.review())


def _lumisections(verdicts: Verdicts) -> Iterator[tuple[object, ...]]:
    table, words = verdicts.lumisections, [str(status) for status in Status]
    columns = table["run"], table["lumi"], table["status"], table["score"].astype(np.float32)
    for row, (number, lumi, status, score) in enumerate(zip(*columns, strict=True)):
        yield number, lumi, words[status], score, verdicts.reason(row) if status else ""
