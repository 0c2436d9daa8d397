"""A toy detector: the expected contents of its monitoring histograms under given conditions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from datacert.conditions import Doubles
from datacert.histograms import Axis, Binning

DATASETS = ("SingleMuon", "EGamma", "ZeroBias", "JetHT")
MAP = Binning(Axis(10, -2.5, 2.5), Axis(18, -3.2, 3.2))


@dataclass(frozen=True, eq=False)
class State:
    """What a subsystem's histograms depend on. Each array has shape (lumisections, 1)."""

    pileup: Doubles
    gain: Doubles
    """The response, relative to nominal."""
    delay: Doubles
    """The timing offset, in units of the time resolution."""


Shape = Callable[[Doubles, State], Doubles]
"""The density, up to a factor, at fractions of the axis, shape (bins,)."""


def _gaussian(x: Doubles, mean: Doubles | float, width: Doubles | float) -> Doubles:
    return np.exp(-0.5 * ((x - mean) / width) ** 2)


def _charge(x: Doubles, state: State) -> Doubles:
    """Moyal's form of the Landau peak, over a shoulder of broken clusters. A late clock loses charge."""
    peak = 0.3 * state.gain * np.exp(-0.04 * state.delay**2)
    z = np.maximum((x - peak) / (0.16 * peak), -6)
    shoulder = 0.0012 * state.pileup + 0.03 * state.delay**2
    return np.asarray(np.exp(-0.5 * (z + np.exp(-z))) + shoulder * _gaussian(x, 0.1, 0.05))


def _spectrum(x: Doubles, state: State) -> Doubles:
    return np.asarray((1 + x / (0.25 * state.gain * (1 + state.pileup / 400))) ** -4)


def _residual(x: Doubles, state: State) -> Doubles:
    width = 0.07 * (1 + state.pileup / 500) / state.gain
    return _gaussian(x, 0.5, width) + 0.05 * _gaussian(x, 0.5, 3 * width)


def _time(x: Doubles, state: State) -> Doubles:
    return np.asarray(_gaussian(x, 0.5 + 0.06 * state.delay, 0.06) + 0.0002 * state.pileup)


def _occupancy(x: Doubles, state: State) -> Doubles:
    return np.asarray(1 + 0.15 * np.cos(50 * x) + 0.1 * state.gain**3 * np.sin(2 * np.pi * x))


def _map(x: Doubles, state: State) -> Doubles:
    eta = (x * MAP.size % MAP.x.bins) / MAP.x.bins - 0.5
    return np.asarray(_occupancy(x, state) * (1 + eta**2 * (2 + state.pileup / 30)))


def _vertices(x: Doubles, state: State) -> Doubles:
    found = 0.7 * state.pileup / 80
    return _gaussian(x, found, 0.02 + 0.17 * found)


def _missing_energy(x: Doubles, state: State) -> Doubles:
    return np.asarray(x * _gaussian(x, 0, 0.022 * state.gain * np.sqrt(state.pileup + 20)))


@dataclass(frozen=True)
class Kind:
    """A type of histogram. An `occupancy` shows where a fault is; an `amplitude` shows its noise."""

    name: str
    span: tuple[float, float]
    shape: Shape
    occupancy: bool = False
    amplitude: bool = False


# Their number shares no factor with that of the datasets, so every pairing comes up in turn.
KINDS = (
    Kind("PixelPhase1/charge", (0, 80_000), _charge, amplitude=True),
    Kind("EcalBarrel/timing", (-10, 10), _time),
    Kind("PixelPhase1/occupancy_phi", (-3.2, 3.2), _occupancy, occupancy=True),
    Kind("JetMET/met", (0, 200), _missing_energy),
    Kind("Muons/occupancy_phi", (-3.2, 3.2), _occupancy, occupancy=True),
    Kind("EcalBarrel/occupancy_map", (0, 1), _map, occupancy=True),
    Kind("SiStrip/signal_to_noise", (0, 100), _charge, amplitude=True),
    Kind("Hcal/energy", (0, 100), _spectrum, amplitude=True),
    Kind("Muons/time", (-25, 25), _time),
    Kind("Egamma/photon_et", (20, 220), _spectrum),
    Kind("Tracking/vertices", (0, 80), _vertices),
    Kind("Hcal/timing", (-25, 25), _time),
    Kind("SiStrip/residual", (-5, 5), _residual),
)


@dataclass(frozen=True)
class Element:
    """One monitoring element of one primary dataset."""

    kind: Kind
    dataset: str
    name: str
    binning: Binning
    rate: float
    """Entries in a lumisection at a pile-up of 40."""

    @property
    def subsystem(self) -> str:
        """The top folder of its name."""
        return self.name.partition("/")[0]


def elements(count: int, bins: int) -> list[Element]:
    """The first `count` elements. They do not depend on any seed, so all samples are of one detector."""
    found = []
    for i in range(count):
        kind, layer = KINDS[i % len(KINDS)], i // (len(KINDS) * len(DATASETS)) + 1
        binning = MAP if kind.shape is _map else Binning(Axis(bins, *kind.span))
        rate = 5000 * 10 ** (i * 0.618 % 1)
        found.append(Element(kind, DATASETS[i % len(DATASETS)], f"{kind.name}_{layer}", binning, rate))
    return found
