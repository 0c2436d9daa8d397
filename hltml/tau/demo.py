"""The tau part of ``hltml demo``: the bundled model on the bundled simulation."""

import shutil
from pathlib import Path

import numpy as np

from hltml.jobs import Job
from hltml.report import Report
from hltml.tau.evaluate import EvaluationSettings, study, write
from hltml.tau.inputs import DEMO_MODEL, labelled_chunks, load_identifier
from hltml.tau.score import score
from nn_core import Error, OnnxRuntime
from samples.branch_map import BranchMap
from samples.bundled import bundled
from samples.tau import ntuple

_TOLERANCE = 1e-5


def demo(folder: Path) -> None:
    """Leave the scores, the ONNX file and a report in `folder`, having checked the scores with onnxruntime."""
    signal, background = bundled("tau_signal.root"), bundled("tau_background.root")
    identifier, settings = load_identifier("demo"), EvaluationSettings()
    with Report(folder, "Tau identification") as report, Job() as job:
        model = shutil.copyfile(bundled(DEMO_MODEL), report.path(DEMO_MODEL))
        score([signal, background], model, report.path("scores.root"))
        samples = labelled_chunks(job, signal, background, BranchMap())
        runtime, worst, count = OnnxRuntime(model), 0.0, 0
        for sample in samples:
            candidates = ntuple.read_chunk(sample.chunk, identifier.variables)
            ours, theirs = identifier.scores(candidates), runtime(candidates.inputs(identifier.model.inputs))
            for name in ("score", "flat_score", "identifier"):
                worst = np.maximum(worst, np.abs(ours[name] - theirs[name][:, 0]).max())
            count += len(candidates)
        if not worst <= _TOLERANCE:
            raise Error(f"the tau scores differ from onnxruntime's by {worst:.1e}; please report this")
        report.text(
            f"The bundled model, {DEMO_MODEL}, scored {count:,} candidates of hltml's own simulation into "
            f"scores.root. Run on the same file, onnxruntime agrees to {worst:.1e}."
        )
        report.metrics |= {"candidates": count, "onnxruntime_difference": worst}
        write(report, study(job, samples, identifier, settings), identifier, settings)
