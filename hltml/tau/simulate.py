"""``hltml simulate tau``: batches of simulated candidates into one ntuple."""

import logging
from functools import partial

import awkward as ak
import numpy as np

from hltml.jobs import Execution, Job
from nn_core.errors import InputError
from samples.sources import FileSpec
from samples.tau import ntuple, simulation
from samples.tau.settings import SimulationSettings
from samples.writer import write_tree

log = logging.getLogger(__name__)


def simulate(
    process: simulation.Process,
    output: FileSpec,
    *,
    events: int = 10_000,
    seed: int = 1,
    settings: SimulationSettings | None = None,
    execution: Execution | None = None,
) -> int:
    """Write a simulated tau ntuple, and return the number of candidates.

    Parameters
    ----------
    process
        ``"signal"`` (pairs of hadronic taus) or ``"background"`` (dijets).
    seed
        Samples with different seeds are independent. The result does not depend on `execution`.
    """
    if process not in ("signal", "background"):
        raise InputError(f"The process is {process!r}; expected signal or background.")
    if not (0 <= seed <= simulation.LARGEST_SEED and 0 < events <= simulation.MOST_EVENTS):
        raise InputError(
            f"Got seed {seed:,} and {events:,} events. To keep event numbers unique, the seed runs from 0 to"
            f" {simulation.LARGEST_SEED:,} and the events from 1 to {simulation.MOST_EVENTS:,}."
        )
    task = partial(simulation.simulate, settings=settings or SimulationSettings())
    weight = 0.0
    with Job(output, execution) as job, write_tree(output, "tree") as out:
        for candidates in job.map(task, simulation.batches(process, events, seed), "simulating"):
            out.append(ntuple.branches(candidates))
            _, first = np.unique(ak.to_numpy(candidates.mcEventNumber), return_index=True)
            weight += ak.to_numpy(candidates.mcEventWeight)[first].sum(dtype=np.float64)
    log.info("Wrote %s candidates of %s events to %s.", f"{out.entries:,}", f"{events:,}", output)
    if process == "background":
        log.info("The events that have a candidate amount to a cross-section of %.4g pb.", weight)
    return out.entries
