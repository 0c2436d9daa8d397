"""What the two chains take and give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM
from nn_core.jit import subkernel
from samples.simulation.jets.detector import FORWARD, GAS, VERTEX
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.trajectory import Helix, through


@dataclass(frozen=True)
class Particles:
    """The true particles that enter the detector, in the order of their events.

    Attributes
    ----------
    event, pdg, charge : (particles,)
    momentum : (particles, 4)
        px, py, pz and energy in GeV.
    vertex : (particles, 3)
        Where each was made, in mm.
    """

    event: NDArray[np.int64]
    pdg: NDArray[np.int64]
    charge: NDArray[np.int64]
    momentum: NDArray[np.float64]
    vertex: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Particles":
        return Particles(*(column[rows] for column in vars(self).values()))

    @property
    def pt(self) -> NDArray[np.float64]:
        """The transverse momenta in GeV."""
        return np.hypot(self.momentum[:, 0], self.momentum[:, 1])

    @property
    def mass(self) -> NDArray[np.float64]:
        """The masses in GeV."""
        squared = self.momentum[:, 3] ** 2 - np.sum(self.momentum[:, :3] ** 2, axis=1)
        return np.asarray(np.sqrt(np.maximum(squared, 0.0)))

    def states(self, field: float) -> NDArray[np.float64]:
        """x, y, z, phi, omega and tan(lambda) at birth, shape (particles, 6). Neutrals barely bend."""
        px, py, pz, _ = self.momentum.T
        omega = np.where(self.charge != 0, self.charge * (GEV_PER_TESLA_MM * field) / self.pt, 1e-9)
        return np.column_stack([self.vertex, np.arctan2(py, px), omega, pz / self.pt])


@subkernel
def launch(state: NDArray[np.float64]) -> tuple[Helix, float]:
    """The helix of one of `Particles.states`, and the arc length at which the particle is born on it."""
    return through(state[0], state[1], state[2], state[3], state[4], state[5])


@dataclass(frozen=True)
class Measured:
    """The outcome of tracking for each charged particle.

    Attributes
    ----------
    found : (particles,)
        The other arrays mean nothing where this is False.
    helix : (particles, 5)
    covariance : (particles, 5, 5)
    surfaces : (particles, surfaces)
        Whether the track has a hit on each of the detector's surfaces.
    """

    found: NDArray[np.bool_]
    helix: NDArray[np.float64]
    covariance: NDArray[np.float64]
    surfaces: NDArray[np.bool_]

    @classmethod
    def blank(cls, count: int, geometry: Geometry) -> "Measured":
        """Arrays for a kernel to fill."""
        return cls(
            np.zeros(count, bool),
            np.zeros((count, 5)),
            np.zeros((count, 5, 5)),
            np.zeros((count, len(geometry.surfaces)), bool),
        )

    def hits(self, geometry: Geometry) -> NDArray[np.int64]:
        """The hits in the vertex detector, the forward disks and the gas, shape (particles, 3)."""
        of_kind = np.equal.outer(geometry.surfaces["kind"], (VERTEX, FORWARD, GAS))
        return np.asarray(self.surfaces @ (of_kind * geometry.surfaces["rows"][:, None]))
