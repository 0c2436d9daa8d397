"""Angles between directions, and the jet nearest to one."""

import numpy as np

from flavtag.events import Floats, Integers, Jets


def nearest_jet(jets: Jets, event: Integers, direction: Floats) -> tuple[Integers, Floats]:
    """For each direction (n, 3), the nearest jet of its `event` and the angle to it; -1 and NaN for none."""
    counts = np.diff(jets.offsets)[event]
    first_pair = np.cumsum(counts) - counts
    row = np.repeat(np.arange(len(event)), counts)
    jet = np.arange(len(row)) + (jets.offsets[event] - first_pair)[row]
    angle = angles(direction[row], jets.momentum[jet, :3])
    best = np.lexsort((angle, row))[first_pair[counts > 0]]
    nearest, smallest = np.full(len(event), -1), np.full(len(event), np.nan)
    nearest[counts > 0], smallest[counts > 0] = jet[best], angle[best]
    return nearest, smallest


def angles(one: Floats, other: Floats) -> Floats:
    """In radians, between the rows of two arrays of shape (n, 3)."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), (one * other).sum(axis=1)))
