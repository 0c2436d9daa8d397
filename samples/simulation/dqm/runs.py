"""Simulated runs: luminosity decay and levelling, drift, dead time, and faults of four kinds."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from datacert.conditions import Doubles
from datacert.histograms import Histograms
from nn_core.settings import Strict
from samples.simulation.dqm.detector import Element, State, elements

FIRST_RUN = 900_001
"""Far from any real run number."""
RECORDED_PER_PILEUP = 8200.0
"""Inverse microbarns in a lumisection of 23.3 s, for 2500 bunches and 80 mb."""
DECAY_LUMISECTIONS = 1500
FAULT_LUMISECTIONS = 4
BAD_RUN_SHARE = 0.12

FaultKind = Literal["dead region", "timing shift", "noise", "rate dip"]


class SimulationSettings(Strict):
    """The settings of ``hltml simulate dqm``."""

    runs: int = Field(default=40, ge=1, le=100_000, description="how many runs to make")
    first: int = Field(
        default=0, ge=0, le=1_000_000, description="runs of the same year to skip; drift goes on"
    )
    lumisections: int = Field(default=300, ge=10, le=5000, description="in an average good run")
    histograms: int = Field(default=100, ge=1, le=2000, description="shared among the four datasets")
    bins: int = Field(default=100, ge=8, le=1000, description="of each 1D histogram")
    faults: float = Field(default=0.01, ge=0, le=0.2, description="the expected share of faulty lumisections")


@dataclass(frozen=True)
class Fault:
    """A fault in one subsystem or, for a rate dip, in one dataset.

    At strength 1, a fifth of the subsystem is dead, the clock is two resolutions off, noise adds a tenth
    to the entries, or four fifths of the rate are lost.
    """

    run: int
    first: int
    last: int
    kind: FaultKind
    where: str
    strength: float
    position: float
    """Along the axis of an occupancy, as a fraction."""


@dataclass(frozen=True, eq=False)
class SimulatedRun:
    """The histograms of one run and the truth about it. Arrays have shape (lumisections,)."""

    number: int
    lumi: NDArray[np.int64]
    powered: NDArray[np.bool_]
    good: NDArray[np.bool_]
    delivered: Doubles
    recorded: Doubles
    pileup: Doubles
    faults: tuple[Fault, ...]
    histograms: tuple[Histograms, ...]


def simulate_run(index: int, settings: SimulationSettings, seed: int) -> SimulatedRun:
    """The year's run number `index`, counted from 0. It depends on no other run."""
    rng, number = np.random.default_rng([seed, index]), FIRST_RUN + index
    detector = elements(settings.histograms, settings.bins)
    # As in real life, a run that is bad throughout is soon stopped. Such runs hold half of the faulty data.
    spoilt = settings.faults > 0 and rng.random() < BAD_RUN_SHARE
    length = (
        settings.lumisections
        * rng.uniform(0.4, 1.6)
        * (0.5 * settings.faults / BAD_RUN_SHARE if spoilt else 1)
    )
    lumi = np.arange(1, max(round(length), 4) + 1)
    powered = lumi > (0 if spoilt else rng.integers(0, 4))

    decay = rng.uniform(28, 62) * np.exp(-lumi / DECAY_LUMISECTIONS)
    level = decay[rng.integers(len(lumi) // 2)] if rng.random() < 0.5 else np.inf
    pileup = np.minimum(decay, level) * rng.normal(1, 0.003, len(lumi))
    live = np.where(
        rng.random(len(lumi)) < 0.02, rng.uniform(0.6, 1, len(lumi)), rng.normal(0.97, 0.003, len(lumi))
    )

    faults = _faults(number, len(lumi), spoilt, detector, settings, rng)
    good = powered.copy()
    for fault in faults:
        good[fault.first - 1 : fault.last] = False
    states = {
        subsystem: _state(index, place, pileup, rng)
        for place, subsystem in enumerate(dict.fromkeys(element.subsystem for element in detector))
    }
    histograms = []
    for element in detector:
        expected = (
            _expected(element, states[element.subsystem], faults)
            * (element.rate * live * pileup / 40)[:, None]
        )
        if element.subsystem in ("PixelPhase1", "SiStrip", "Tracking"):
            expected[~powered] = 0
        counts = rng.poisson(expected).astype(np.float32)
        name = f"{element.dataset}:{element.name}"
        histograms.append(Histograms(name, element.binning, np.full(len(lumi), number), lumi, counts))
    delivered = RECORDED_PER_PILEUP * pileup
    return SimulatedRun(
        number, lumi, powered, good, delivered, delivered * live, pileup, faults, tuple(histograms)
    )


def _state(index: int, place: int, pileup: Doubles, rng: np.random.Generator) -> State:
    """Gain falls with radiation until a recalibration, and with warming during a run."""
    period = 11 + 3 * place
    ageing = -0.04 * ((index + 5 * place) % period / period - 0.5)
    warming = -0.005 * (1 - np.exp(-np.arange(len(pileup)) / 200))
    gain = 1 + ageing + warming + rng.normal(0, 0.004)
    return State(pileup[:, None], gain[:, None], np.full((len(pileup), 1), rng.normal(0, 0.04)))


def _faults(
    run: int,
    length: int,
    spoilt: bool,
    detector: list[Element],
    settings: SimulationSettings,
    rng: np.random.Generator,
) -> tuple[Fault, ...]:
    targets: dict[FaultKind, list[str]] = {
        "dead region": [e.subsystem for e in detector if e.kind.occupancy],
        "timing shift": [e.subsystem for e in detector if "tim" in e.name or "charge" in e.name],
        "noise": [e.subsystem for e in detector if e.kind.amplitude or e.kind.occupancy],
        "rate dip": [e.dataset for e in detector],
    }
    kinds = [kind for kind in get_args(FaultKind) if targets[kind]]
    starts = rng.integers(1, length + 1, rng.poisson(0.5 * settings.faults * length / FAULT_LUMISECTIONS))
    short = [
        (int(start), min(int(start + rng.geometric(1 / FAULT_LUMISECTIONS)) - 1, length)) for start in starts
    ]
    faults = []
    for first, last in [(1, length)] if spoilt else sorted(short):
        kind = kinds[rng.integers(len(kinds))]
        strength = round(10 ** rng.uniform(-1, 0), 3)
        faults.append(
            Fault(run, first, last, kind, str(rng.choice(targets[kind])), strength, rng.uniform(0, 0.8))
        )
    return tuple(faults)


def _expected(element: Element, state: State, faults: tuple[Fault, ...]) -> Doubles:
    """Shape (lumisections, bins); a healthy row adds up to one."""
    own = [(f, slice(f.first - 1, f.last)) for f in faults if f.where in (element.subsystem, element.dataset)]
    delay = state.delay.copy()
    for fault, rows in own:
        delay[rows] += 2 * fault.strength * (fault.kind == "timing shift")
    x = (np.arange(element.binning.size) + 0.5) / element.binning.size
    density = element.kind.shape(x, State(state.pileup, state.gain, delay))
    density = density / density.sum(axis=1, keepdims=True)
    for fault, rows in own:
        if fault.kind == "rate dip":
            density[rows] *= 1 - 0.8 * fault.strength
        elif fault.kind == "dead region":
            dead = (x >= fault.position) & (x < fault.position + 0.2 * fault.strength)
            density[rows] *= ~dead if element.kind.occupancy else 1 - 0.2 * fault.strength
        elif fault.kind == "noise" and (element.kind.occupancy or element.kind.amplitude):
            noise = np.exp(-np.abs(x - fault.position * element.kind.occupancy) / 0.02)
            density[rows] += 0.1 * fault.strength * noise / noise.sum()
    return np.asarray(density)
