"""``hltml simulate tau``: batches of simulated candidates into one ntuple."""

import logging
from collections.abc import Sequence
from functools import partial

import awkward as ak
import numpy as np

from hltml.jobs import Execution, Job
from hltml.settings import load_settings
from nn_core.errors import InputError
from samples.io.sources import FileSpec
from samples.io.writer import write_tree
from samples.simulation.tau import candidates as simulation
from samples.simulation.tau.settings import SimulationSettings
from samples.tau import ntuple

log = logging.getLogger(__name__)


def simulate(
    process: simulation.Process,
    output: FileSpec,
    *,
    events: int = 10_000,
    seed: int = 1,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> int:
    """Write a simulated tau ntuple, and return the number of candidates.

    Parameters
    ----------
    process : ``"signal"`` (pairs of hadronic taus) or ``"background"`` (dijets)
    output : a ``.root`` or ``.parquet`` file
    seed : samples with different seeds are independent
    config, overrides : a YAML file of `SimulationSettings`, and single ones such as ``"max_pileup=200"``
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler; the result is the same
    """
    if process not in ("signal", "background"):
        raise InputError(f"The process is {process!r}; expected signal or background.")
    if not (0 <= seed <= simulation.LARGEST_SEED and 0 < events <= simulation.MOST_EVENTS):
        raise InputError(
            f"Got seed {seed:,} and {events:,} events. To keep event numbers unique, the seed runs from 0 to"
            f" {simulation.LARGEST_SEED:,} and the events from 1 to {simulation.MOST_EVENTS:,}."
        )
    task = partial(simulation.simulate, settings=load_settings(SimulationSettings, config, overrides))
    weight = 0.0
    with (
        Job(output, Execution(jobs, scheduler), [config]) as job,
        write_tree(output, "tree", overwrite=overwrite) as out,
    ):
        for candidates in job.map(task, simulation.batches(process, events, seed), "simulating"):
            out.append(ntuple.branches(candidates))
            _, first = np.unique(ak.to_numpy(candidates.mcEventNumber), return_index=True)
            weight += ak.to_numpy(candidates.mcEventWeight)[first].sum(dtype=np.float64)
    log.info("Wrote %s candidates of %s events to %s.", f"{out.entries:,}", f"{events:,}", output)
    if process == "background":
        log.info("The events that have a candidate amount to a cross-section of %.4g pb.", weight)
    return out.entries
