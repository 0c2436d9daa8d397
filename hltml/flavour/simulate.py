"""``hltml simulate flav``: write a jet ntuple from one of the two detector chains."""

import logging
from pathlib import Path

import numpy as np

from hltml.jobs import Execution, Job
from hltml.settings import load_settings
from nn_core.errors import InputError
from samples.bundled import bundled
from samples.io.sources import FileSpec
from samples.io.writer import write_tree
from samples.jets import ntuple
from samples.simulation.jets.events import CHAINS, Batch
from samples.simulation.jets.events import simulate as simulate_batch
from samples.simulation.jets.geometry import Geometry

log = logging.getLogger(__name__)

GEOMETRIES = ("ild", "idea")
ENERGIES = (20.0, 3000.0)
_BATCH_EVENTS = 500
# An event's number is its seed times this plus its index, so samples with different seeds share none.
_EVENTS_PER_SEED = 10**9


def load_geometry(name: FileSpec) -> Geometry:
    """A bundled geometry, or that of a file."""
    return load_settings(Geometry, bundled(f"geometry_{name}.yaml") if name in GEOMETRIES else name)


def simulate(
    output: FileSpec,
    *,
    chain: str = "marlin",
    geometry: FileSpec = "ild",
    energy: float = 91.2,
    events: int = 10_000,
    seed: int = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Simulate e+e- to quarks and write the jets with their tracks.

    Parameters
    ----------
    chain
        ``"sgv"`` or ``"marlin"``. With the same `energy`, `events` and `seed`, both see the same collisions.
    geometry
        ``"ild"``, ``"idea"``, or a YAML file of a `Geometry`.
    energy
        In the centre of mass, in GeV.
    """
    if chain not in CHAINS:
        raise InputError(f"there is no chain {chain!r}; choose {' or '.join(CHAINS)}.")
    if not ENERGIES[0] <= energy <= ENERGIES[1]:
        raise InputError(
            f"the energy is {energy:g}, but must lie between {ENERGIES[0]:g} and {ENERGIES[1]:g} GeV."
        )
    if not (1 <= events <= _EVENTS_PER_SEED and 0 <= seed < _EVENTS_PER_SEED):
        raise InputError(
            f"the events and the seed must each be at most {_EVENTS_PER_SEED:,}, with at least one event."
        )
    detector = load_geometry(geometry)
    starts = range(0, events, _BATCH_EVENTS)
    batches = [
        Batch(chain, energy, seed, index, min(_BATCH_EVENTS, events - start), detector)
        for index, start in enumerate(starts)
    ]
    origin = f"hltml simulate flav --chain {chain} --energy {energy:g} --events {events} --seed {seed}"
    origin += f" --geometry {Path(geometry).name}" if geometry != "ild" else ""
    with (
        Job(output, Execution(jobs, scheduler)) as job,
        write_tree(output, ntuple.TREE, separator="_", inputs=[origin], overwrite=overwrite) as tree,
    ):
        for start, batch in zip(starts, job.map(simulate_batch, batches, "simulating"), strict=True):
            tree.append(ntuple.branches(batch, seed * _EVENTS_PER_SEED + start + np.arange(len(batch))))
    log.info("Wrote %s events to %s.", f"{events:,}", output)
    return Path(output)
