"""The faults. Each moves, removes or adds single counts, so the noise stays that of the real histogram."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
"""Shape (lumisections, y bins, x bins)."""
Rng = np.random.Generator


def _place(counts: Counts, size: float, rng: Rng) -> tuple[slice, slice, slice]:
    """A block around a filled bin that spans about this share of the filled bins; at least that bin."""
    usual = counts.mean(axis=0)
    filled = np.argwhere(usual > 0.02 * np.quantile(usual, 0.99))
    y, x = filled[rng.integers(len(filled))]
    side = max(round((size * len(filled)) ** (1 if len(usual) == 1 else 0.5)), 1)
    y, x = max(y - side // 2, 0), max(x - side // 2, 0)
    return slice(None), slice(y, y + side), slice(x, x + side)


def _weakened(counts: Counts, size: float, loss: float, rng: Rng) -> Counts:
    place, changed = _place(counts, size, rng), counts.copy()
    changed[place] = rng.binomial(counts[place], 1 - loss)
    return changed


def _hot_bin(counts: Counts, strength: float, rng: Rng) -> Counts:
    place, changed = _place(counts, 0, rng), counts.copy()
    changed[place] += rng.poisson(strength * np.sqrt(counts[place].mean()), counts[place].shape)
    return changed


def _tail(counts: Counts, strength: float, rng: Rng) -> Counts:
    """In one of the emptiest fifth of the bins."""
    flat = counts.reshape(len(counts), -1).copy()
    usual = flat.mean(axis=0)
    at = rng.choice(np.flatnonzero(usual <= np.quantile(usual, 0.2)))
    flat[:, at] += rng.poisson(strength * np.sqrt(usual[at] + 4), len(flat))
    return flat.reshape(counts.shape)


def _moved(counts: Counts, share: float, directions: tuple[int, ...], rng: Rng) -> Counts:
    """This share of the counts goes to the next bin along x, in each direction. The end bins keep theirs."""
    for direction in directions:
        moving = rng.binomial(counts, share)
        moving[..., -1 if direction > 0 else 0] = 0
        counts = counts - moving + np.roll(moving, direction, axis=-1)
    return counts


def _noise(counts: Counts, share: float, rng: Rng) -> Counts:
    return counts + rng.poisson(share * counts.mean(axis=(1, 2), keepdims=True), counts.shape)


@dataclass(frozen=True)
class Kind:
    """How to plant a fault, and the strengths to try."""

    plant: Callable[[Counts, float, Rng], Counts]
    strengths: tuple[float, ...]


KINDS = {
    "weak bin": Kind(lambda counts, loss, rng: _weakened(counts, 0, loss, rng), (0.1, 0.25, 0.5, 1)),
    "weak block": Kind(lambda counts, loss, rng: _weakened(counts, 0.1, loss, rng), (0.05, 0.1, 0.25, 0.5)),
    "dead block": Kind(lambda counts, size, rng: _weakened(counts, size, 1, rng), (0.001, 0.004, 0.016, 0.1)),
    "hot bin": Kind(_hot_bin, (4, 8, 16, 32)),
    "tail excess": Kind(_tail, (4, 8, 16, 32)),
    "shift": Kind(
        lambda counts, by, rng: _moved(counts, by, (rng.choice([-1, 1]),), rng), (0.1, 0.25, 0.5, 1)
    ),
    "smearing": Kind(lambda counts, times, rng: _moved(counts, 0.5, (1, -1) * int(times), rng), (1, 2, 4, 8)),
    "flat noise": Kind(_noise, (0.005, 0.015, 0.05, 0.15)),
    "rate loss": Kind(lambda counts, loss, rng: rng.binomial(counts, 1 - loss), (0.15, 0.3, 0.5, 0.8)),
}
"""Hot bins and tails are in counting errors; blocks in shares of the filled bins."""

DURATIONS = ("one lumisection", "a stretch", "to the end", "the whole run")


def span(duration: str, length: int, rng: Rng) -> slice:
    """The faulty rows of a run."""
    start = int(rng.integers(length // 5, 4 * length // 5 + 1))
    ends = (start, start + 1), (start, start + 8), (start, length), (0, length)
    return slice(*ends[DURATIONS.index(duration)])
