"""The tau part of ``hltml demo``: the bundled model on the bundled simulation."""

import shutil
from pathlib import Path

from hltml.agreement import runtime_difference
from hltml.jobs import Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.tau.evaluate import EvaluationSettings, study, write
from hltml.tau.inputs import DEMO_MODEL, by_role, labelled_chunks, load_identifier
from hltml.tau.score import score
from samples.bundled import bundled
from samples.io.branch_map import BranchMap
from samples.tau import ntuple


def demo(folder: Path) -> None:
    """Leave the scores, checked with onnxruntime, the ONNX file and a report in `folder`."""
    signal, background = bundled("tau_signal.root"), bundled("tau_background.root")
    identifier, settings = load_identifier("demo"), EvaluationSettings()
    with Report(folder, "Tau identification") as report, Job() as job:
        model = shutil.copyfile(bundled(DEMO_MODEL), report.path(DEMO_MODEL))
        score([signal, background], model, report.path("scores.root"))
        samples = labelled_chunks(job, signal, background, BranchMap())
        read = [ntuple.read_chunk(sample.chunk, identifier.variables) for sample in samples]
        worst = max(runtime_difference(model, each.inputs(identifier.model.inputs)) for each in read)
        count = sum(map(len, read))
        report.text(
            f"The bundled model, {DEMO_MODEL}, scored {count:,} candidates of hltml's own simulation into "
            f"scores.root. Run on the same file, onnxruntime agrees to {worst:.1e}."
        )
        report.metrics |= {"candidates": count, "onnxruntime_difference": worst}
        evaluation = study(job, samples, identifier, settings)
        write(report, evaluation, identifier, settings)
        name_sources(report, [bundled(DEMO_MODEL)], by_role(samples), dict(evaluation.selection))
