"""Certification's part of ``hltml demo``: the bundled model on simulated runs that it has not seen."""

import shutil
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.features import observe
from datacert.kernels import Floats
from datacert.performance import Labels
from datacert.runs import Run, concatenated
from hltml.agreement import runtime_difference
from hltml.cert.evaluate import describe
from hltml.cert.outcome import Outcome
from hltml.cert.reading import Inputs
from hltml.cert.run import DEMO_MODEL
from hltml.cert.settings import ReportSettings, RunSettings
from hltml.cert.validation import against_labels
from hltml.jobs import Job
from hltml.report import Report
from hltml.report.sources import name_sources
from samples.bundled import bundled
from samples.dqm.lumi_json import read_lumi_json

TOLERANCE = 1e-4
"""A pull is a small difference of large counts, so it keeps fewer of float32's digits than a probability."""


def demo(folder: Path) -> None:
    """Leave the verdicts, the ONNX file and a report in `folder`, having checked with onnxruntime."""
    sample, settings = bundled("dqm"), RunSettings(report=ReportSettings(runs=6, maps=1, histograms=3))
    labels = Labels(read_lumi_json(sample / "golden.json"))
    with Report(folder, "Data certification") as report, Job() as job:
        model = shutil.copyfile(bundled(DEMO_MODEL), report.path(DEMO_MODEL))
        certifier, files = Certifier.load(model), [str(sample / "histograms.parquet")]
        inputs = Inputs.open(job, files, sample / "dcs.json", sample / "luminosity.csv", settings.input)
        outcome = Outcome(job, inputs, settings, folder)
        outcome.certify(certifier)
        verdicts = outcome.verdicts()
        worst = report.metrics["onnxruntime_difference"] = runtime_difference(
            model, _first_run(certifier, inputs), TOLERANCE
        )
        report.text(
            f"The bundled model, {model.name}, judged {len(verdicts.lumisections):,} lumisections and wrote"
            f" golden.json. On the inputs of the first run, onnxruntime agrees to {worst:.1e}. The runs are"
            " from hltml's own simulation. They hold about a dozen faults, the weakest of which are below the"
            " counting noise, so the figures are rough."
        )
        against_labels(report, verdicts, [verdicts], labels, certifier.spec.runs)
        describe(report, outcome, certifier.spec, [verdicts], labels)
        lists = {"golden": "golden.json", "dcs": "dcs.json", "lumi": "luminosity.csv"}
        roles = {role: [sample / name] for role, name in lists.items()}
        name_sources(report, [bundled(DEMO_MODEL)], {"data": files, **roles}, settings.selection)


def _first_run(certifier: Certifier, inputs: Inputs) -> dict[str, Floats]:
    """Every input of the graph, for the lumisections of the first run that can be scored."""
    pieces = list(inputs.pieces[0].read())
    histograms = [item for item in pieces if item.run[0] == pieces[0].run[0]]
    run = Run.join(concatenated(map(certifier.reduce, histograms)), certifier.spec.names)
    seen = observe(run, certifier.spec, inputs.conditions)
    usable = ~seen.unusable.any(axis=0)
    counts = {f"h{certifier.column(item.name)}": item.counts[usable] for item in histograms}
    features = {"moments": seen.features[usable], "levels": seen.features[usable]}
    found = counts | features | {"run": np.tile(seen.summed(), (usable.sum(), 1))}
    return {name: found[name] for name in certifier.model.inputs}
