"""Certification's part of ``hltml demo``: the bundled model on simulated runs that it has not seen."""

from pathlib import Path

from hltml.cert.evaluate import evaluate
from hltml.cert.settings import EvaluateSettings, ReportSettings
from samples.bundled import bundled


def demo(folder: Path) -> None:
    """Certify the bundled sample, and compare the verdicts with its truth."""
    sample = bundled("dqm")
    evaluate(
        sample / "histograms.parquet",
        folder,
        model="demo",
        golden=sample / "golden.json",
        dcs=sample / "dcs.json",
        lumi=sample / "luminosity.csv",
        settings=EvaluateSettings(report=ReportSettings(runs=6, maps=1, histograms=3)),
    )
