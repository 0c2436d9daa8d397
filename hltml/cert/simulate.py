"""``hltml simulate dqm``."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from datacert.lumiset import LumiSet
from hltml.jobs import Execution, Job
from hltml.settings import load_settings
from samples.dqm.lumi_json import write_lumi_json
from samples.io.outputs import OutputFolder
from samples.io.sources import FileSpec
from samples.io.tables import write_csv
from samples.simulation.dqm.runs import SimulatedRun, SimulationSettings, simulate_run
from samples.simulation.dqm.writer import write_parquet

log = logging.getLogger(__name__)

FILES = ("histograms.parquet", "golden.json", "dcs.json", "luminosity.csv", "faults.csv")
BRILCALC = ("#run:fill", "ls", "beamstatus", "delivered(/ub)", "recorded(/ub)", "avgpu")


def simulate(
    output: FileSpec,
    *,
    runs: int | None = None,
    seed: int = 1,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write histograms.parquet, dcs.json, luminosity.csv, and the truth: golden.json and faults.csv."""
    chosen = [*(overrides or ()), *([] if runs is None else [f"runs={runs}"])]
    settings, folder = load_settings(SimulationSettings, config, chosen), Path(output)
    indices = range(settings.first, settings.first + settings.runs)
    made: list[SimulatedRun] = []
    target = OutputFolder(folder, "simulated histograms", FILES, overwrite)
    with Job(folder, Execution(jobs, scheduler)) as job, target.staged() as staged:
        with write_parquet(staged / FILES[0]) as append:
            for run in job.map(partial(simulate_run, settings=settings, seed=seed), indices, "simulating"):
                append(run.histograms)
                made.append(replace(run, histograms=()))
        _write_truth(staged, made)
    log.info(
        "Wrote %s lumisections of %d runs to %s.",
        f"{sum(len(run.lumi) for run in made):,}",
        len(made),
        folder,
    )
    return folder


def _write_truth(folder: Path, runs: list[SimulatedRun]) -> None:
    number = np.concatenate([np.full(len(run.lumi), run.number) for run in runs])
    lumi, good, powered, delivered, recorded, pileup = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("lumi", "good", "powered", "delivered", "recorded", "pileup")
    )
    write_lumi_json(folder / "golden.json", LumiSet.of_lumisections(number[good], lumi[good]))
    write_lumi_json(folder / "dcs.json", LumiSet.of_lumisections(number[powered], lumi[powered]))
    write_csv(
        folder / "luminosity.csv",
        BRILCALC,
        (
            (f"{run}:0", f"{ls}:{ls}", "STABLE BEAMS", round(lit), round(kept), round(mu, 2))
            for run, ls, lit, kept, mu in zip(number, lumi, delivered, recorded, pileup.tolist(), strict=True)
        ),
    )
    faults = ((f.run, f.first, f.last, f.kind, f.where, f.strength) for run in runs for f in run.faults)
    write_csv(folder / "faults.csv", ("run", "first", "last", "kind", "where", "strength"), faults)
