"""Certification's part of ``hltml demo``: the bundled model on simulated runs that it has not seen."""

from pathlib import Path

from hltml.cert.evaluate import evaluate
from samples.bundled import bundled


def demo(folder: Path) -> None:
    """Certify the bundled sample, and compare the verdicts with its truth."""
    sample = bundled("dqm")
    evaluate(
        sample / "histograms.parquet",
        "demo",
        folder,
        golden=sample / "golden.json",
        dcs=sample / "dcs.json",
        lumi=sample / "luminosity.csv",
        overrides=["report={runs: 6, maps: 1, histograms: 3}"],
    )
