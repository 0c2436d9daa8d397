"""``hltml cert run``: data in, verdict out."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.verdicts import Cause, Status, Verdicts
from hltml.cert import sections
from hltml.cert.outcome import Outcome
from hltml.cert.reading import Inputs
from hltml.cert.review import JUDGED, REVIEW, write_ranges
from hltml.cert.settings import RunSettings
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from samples.bundled import model_path
from samples.dqm.lumi_json import write_lumi_json
from samples.io.sources import FileSpec, FileSpecs, expand
from samples.io.tables import write_csv, write_csv_columns

log = logging.getLogger(__name__)

DEMO_MODEL = "cert_model.onnx"
VERDICT_FILES = ("golden.json", "lumisections.csv", "flags.csv", "runs.csv", JUDGED, REVIEW)
TITLE = "Data certification"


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

    It holds golden.json, lumisections.csv, flags.csv, runs.csv, judged.json, review.csv and report.html.
    """
    settings, specs, path = (
        load_settings(RunSettings, config, overrides),
        expand(files),
        model_path(model, DEMO_MODEL),
    )
    certifier, sources = Certifier.load(path), [*specs, path, dcs, lumi]
    report = Report(output, TITLE, sources, VERDICT_FILES, overwrite)
    with Job(output, Execution(jobs, scheduler), sources) as job:
        outcome = Outcome(job, Inputs.open(job, specs, dcs, lumi, settings.input), settings, Path(output))
        outcome.certify(certifier)
        verdicts = outcome.verdicts()
        with report:
            write_verdicts(report.path, verdicts)
            write_ranges(report.path(REVIEW), verdicts.review())
            sections.summary(report, verdicts)
            sections.lumisections(report, outcome)
            sections.screening(report, certifier.spec, verdicts.runs)
            name_sources(report, [path], {"data": specs, "dcs": [dcs], "lumi": [lumi]}, settings.selection)
    log.info("%s Wrote %s.", sections.headline(verdicts), output)
    return verdicts


def write_verdicts(path: Callable[[str], Path], verdicts: Verdicts) -> None:
    """Write the JSON files and the tables, each where `path` says."""
    table, runs = verdicts.lumisections, verdicts.runs
    write_lumi_json(path("golden.json"), verdicts.golden)
    write_lumi_json(path(JUDGED), verdicts.judged)
    words = np.array(
        [[f"{prefix}{status!s}" for status in Status] for prefix in ("", "provisional ")], object
    )
    waiting = verdicts.provisional.contains(table["run"], table["lumi"]).astype(np.intp)
    kinds = table["histogram"] * len(Cause) + table["cause"]
    _, examples, kind = np.unique(kinds, return_index=True, return_inverse=True)
    numbers, reasons = (
        (table["run"], table["lumi"]),
        np.array([*map(verdicts.reason, examples)], object)[kind],
    )
    columns = words[waiting, table["status"]], table["score"].astype(np.float32), reasons
    header = "run", "lumi", "status", "score", "reason"
    write_csv_columns(path("lumisections.csv"), header, (*numbers, *columns))
    flags = (words[waiting, flag] for flag in verdicts.flags.T)
    write_csv_columns(path("flags.csv"), ("run", "lumi", *verdicts.flag_names), (*numbers, *flags))
    step1 = zip(runs["run"], np.where(runs["grey"], "GREY", "GOOD").tolist(), runs["score"], strict=True)
    write_csv(path("runs.csv"), ("run", "status", "score"), step1)
