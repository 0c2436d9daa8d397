"""The flavour part of ``hltml demo``: the bundled model on the bundled simulation."""

import shutil
from pathlib import Path

from hltml.agreement import runtime_difference
from hltml.flavour.compare import CompareSettings, Sample, run_comparison
from hltml.flavour.compare_report import describe_verdict
from hltml.flavour.evaluate_report import describe_performance
from hltml.flavour.models import BUNDLED, load_tagger
from hltml.flavour.score import score
from hltml.jobs import Job
from hltml.report import Report
from hltml.report.sources import name_sources
from samples.bundled import bundled
from samples.jets.reader import TREES, read_events


def demo(folder: Path) -> None:
    """Leave the scores, the ONNX file and a report in `folder`, having checked the tags with onnxruntime."""
    with Report(folder, "Flavour tagging") as report, Job() as job:
        model = shutil.copyfile(bundled(BUNDLED["demo"]), report.path(BUNDLED["demo"]))
        tagger = load_tagger(model)
        names = ("jets_sgv.root", "jets_marlin.root")
        sgv, marlin = (Sample(name, job.chunks(bundled(name), TREES), tagger) for name in names)
        scored = score(bundled(marlin.name), model, report.path("scores.root"))
        worst = runtime_difference(model, tagger.network_inputs(read_events(marlin.chunks[0])))
        report.text(
            f"The bundled model, {model.name}, tagged {scored.jets:,} jets into scores.root. Run on the same"
            f" inputs, onnxruntime agrees to {worst:.1e}. The jets are from hltml's own simulation of Z"
            " decays, with tracks fitted to hits. The verdict below compares them with the same events"
            " through a fast simulation, which smears the tracks."
        )
        report.metrics["onnxruntime_difference"] = worst
        comparison = run_comparison(job, (sgv, marlin), CompareSettings())
        describe_performance(report, comparison.b.tally)
        describe_verdict(report, comparison)
        sides = {side: [bundled(name)] for side, name in zip("AB", names, strict=True)}
        name_sources(report, [bundled(model.name)], sides, CompareSettings().selection)
