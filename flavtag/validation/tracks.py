"""The tracks of the same events in two samples, matched one to one.

Each quantity is a mean of B - A over the tracks, so that it is 0 for two draws of one detector as it is for
two copies of one file. Means are taken of all tracks, and in bins of p, theta and phi.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM, HELIX, Events, Floats, Integers
from flavtag.results import Reconstruction, Use
from flavtag.validation.comparison import GROUPS, STAGE_SIGMAS
from nn_core.metrics import Estimate
from nn_core.stats.jackknife import jackknife

AXES = {
    "p": ("GeV", np.array([0.1, 0.5, 1, 2, 5, 15, 300])),
    "theta": ("degrees", np.linspace(0, 180, 7)),
    "phi": ("degrees", np.linspace(0, 360, 9)),
}

_ROW, _COLUMN = np.tril_indices(5)
_VARIANCES = np.flatnonzero(_ROW == _COLUMN)
# Partners are within this angle in radians, where 10% in pT counts as 0.01, and this many places in theta.
_REACH, _NEIGHBOURS = 0.03, 8
_LEAST_TRACKS = 30
# Less than this is rounding.
_ROUNDING = 1e-3
# With Gaussian errors, 0.006% of the pulls are beyond 4. Wrong partners and curling tracks add some.
_TAIL, _USUAL_TAIL = 4.0, 0.002


@dataclass(frozen=True)
class ProbedTracks:
    """The sound tracks of a limited number of shared events. `rank` is that of each one's event."""

    rank: Integers
    helix: Floats
    covariance: Floats
    pt: Floats
    charge: Integers
    lepton: NDArray[np.bool_]

    @classmethod
    def of(cls, events: Events, found: Reconstruction, rank: Integers) -> "ProbedTracks":
        """`rank` is -1 for the events to leave out."""
        tracks, event = events.tracks, np.repeat(np.arange(len(events)), np.diff(events.tracks.offsets))
        rows = np.flatnonzero((found.use & Use.BROKEN == 0) & (rank[event] >= 0))
        helix = tracks.helix[rows].astype(np.float64)
        pt = GEV_PER_TESLA_MM * np.abs(events.field[event[rows]] / helix[:, 2])
        lepton = np.zeros(len(rows)) if tracks.lepton is None else np.abs(tracks.lepton[rows])
        is_lepton = np.isin(lepton, (11, 13))
        return cls(rank[event[rows]], helix, tracks.covariance[rows], pt, tracks.charge[rows], is_lepton)

    @classmethod
    def concatenated(cls, parts: Sequence["ProbedTracks"]) -> "ProbedTracks":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @classmethod
    def joined(cls, parts: Sequence["ProbedTracks"]) -> "ProbedTracks":
        """All the parts' tracks, by event and then by theta."""
        whole = cls.concatenated(parts)
        return whole[np.argsort(whole.place)]

    def __getitem__(self, rows: Integers) -> "ProbedTracks":
        return ProbedTracks(*(column[rows] for column in vars(self).values()))

    @property
    def theta(self) -> Floats:
        return np.arctan2(1, self.helix[:, 4])

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance[:, _VARIANCES].astype(np.float64))

    @property
    def correlations(self) -> Floats:
        return np.asarray(self.covariance / (self.errors[:, _ROW] * self.errors[:, _COLUMN]))

    @property
    def place(self) -> Floats:
        return np.asarray(4.0 * self.rank + self.theta)

    def axis(self, name: str) -> Floats:
        """The values along one of `AXES`."""
        if name == "p":
            return np.asarray(np.clip(self.pt * np.hypot(1, self.helix[:, 4]), 0.1, 299))
        return np.degrees(self.theta if name == "theta" else self.helix[:, 1]) % 360

    def nearest(self, other: "ProbedTracks") -> Integers:
        """Each track's nearest in the other sample, or -1."""
        place, theirs = self.place, other.place
        best, least, start = (
            np.full(len(place), -1),
            np.full(len(place), _REACH),
            np.searchsorted(theirs, place),
        )
        for step in range(-_NEIGHBOURS, _NEIGHBOURS) if len(theirs) else ():
            row = np.clip(start + step, 0, len(theirs) - 1)
            across = _turn(other.helix[row, 1] - self.helix[:, 1]) * np.sin(self.theta)
            gap = np.sqrt(
                (theirs[row] - place) ** 2 + across**2 + (0.1 * np.log(other.pt[row] / self.pt)) ** 2
            )
            best, least = np.where(gap < least, row, best), np.minimum(gap, least)
        return best


@dataclass(frozen=True)
class Shift:
    """A mean that is not 0, for the tracks `where`; for all of them if that is empty."""

    quantity: str
    where: str
    mean: Estimate

    def __str__(self) -> str:
        return f"{self.quantity} is {self.mean}{self.where and f' at {self.where}'}"


@dataclass(frozen=True)
class MatchedTracks:
    """Both samples' tracks, as `ProbedTracks.joined` orders them."""

    a: ProbedTracks
    b: ProbedTracks

    @cached_property
    def _rows(self) -> tuple[Integers, Integers]:
        """Of the tracks that are each other's nearest."""
        forth, back = self.a.nearest(self.b), np.append(self.b.nearest(self.a), -1)
        rows = np.flatnonzero(back[forth] == np.arange(len(forth)))
        return rows, forth[rows]

    @cached_property
    def pairs(self) -> tuple[ProbedTracks, ProbedTracks]:
        return self.a[self._rows[0]], self.b[self._rows[1]]

    @cached_property
    def residuals(self) -> Floats:
        """B - A in each helix parameter, shape (pairs, 5)."""
        difference = self.pairs[1].helix - self.pairs[0].helix
        difference[:, 1] = _turn(difference[:, 1])
        return difference

    @cached_property
    def pulls(self) -> Floats:
        """The residuals over both tracks' errors."""
        a, b = self.pairs
        return np.asarray(self.residuals / np.hypot(a.errors, b.errors))

    def lost(self, side: int, axis: str) -> Estimate:
        """The share of one side's tracks that have no partner, along an axis."""
        tracks = (self.a, self.b)[side]
        return mean_along(~np.isin(np.arange(len(tracks.rank)), self._rows[side]), tracks, axis)

    @cached_property
    def shifts(self) -> list[Shift]:
        """For each kind of difference that is significant, its clearest case."""
        sizes = len(self.a.rank), len(self.b.rank)
        count = {"the relative change in the number of tracks": np.repeat([-2.0, 2.0], sizes)}
        found = [_clearest(count, ProbedTracks.concatenated([self.a, self.b]), _ROUNDING)]
        found += [_clearest(quantities, self.pairs[0], floor) for quantities, floor in self._kinds()]
        return list(filter(None, found))

    def _kinds(self) -> Iterator[tuple[dict[str, NDArray[np.generic]], float]]:
        """Quantities of the pairs, and the mean that they may have without a fault."""
        a, b = self.pairs
        yield {"the share of tracks whose charge is reversed": a.charge * b.charge < 0}, 0.01
        tails = {"d0": np.abs(self.pulls[:, 0]) > _TAIL, "z0": np.abs(self.pulls[:, 3]) > _TAIL}
        yield (
            {f"in the tails, the share of {name} pulls beyond {_TAIL:g}": tails[name] for name in tails},
            _USUAL_TAIL,
        )
        yield {"the change in the share of identified leptons": 1.0 * b.lepton - a.lepton}, _ROUNDING
        yield (
            {"the change in the share of tracks given to V0s": 1.0 * (b.charge == 0) - (a.charge == 0)},
            _ROUNDING,
        )

        pulls = dict(zip(HELIX, np.clip(self.pulls, -3, 3).T, strict=True))
        pulls["abs(omega)"] = pulls["omega"] * np.sign(a.helix[:, 2] + b.helix[:, 2])
        yield {f"the mean pull of {name}": pulls[name] for name in pulls}, _ROUNDING
        ratios = dict(zip(HELIX, np.clip(np.log(b.errors / a.errors), -0.5, 0.5).T, strict=True))
        yield {f"the relative change in the error of {name}": ratios[name] for name in ratios}, _ROUNDING
        changes = zip(_ROW, _COLUMN, (b.correlations - a.correlations).T, strict=True)
        yield (
            {
                f"the change in the correlation of {HELIX[j]} with {HELIX[i]}": x
                for i, j, x in changes
                if i != j
            },
            _ROUNDING,
        )


def mean_along(values: NDArray[np.generic], tracks: ProbedTracks, axis: str | None) -> Estimate:
    """In the bins of an axis, or in one bin of all tracks. NaN where they are few."""
    bins = len(AXES[axis][1]) - 1 if axis else 1
    place = np.searchsorted(AXES[axis][1][1:-1], tracks.axis(axis), "right") if axis else 0
    cell = tracks.rank % GROUPS * bins + place
    sums, counts = (
        np.bincount(cell, w, GROUPS * bins).reshape(GROUPS, bins) for w in (values.astype(float), None)
    )

    def mean(without: int | None) -> Floats:
        kept = np.arange(GROUPS) != without
        return np.where(
            counts.sum(axis=0) < _LEAST_TRACKS,
            np.nan,
            sums[kept].sum(axis=0) / counts[kept].sum(axis=0).clip(1),
        )

    return jackknife(mean, range(GROUPS))


def _clearest(quantities: dict[str, NDArray[np.generic]], tracks: ProbedTracks, floor: float) -> Shift | None:
    """The mean that is furthest beyond the floor, if any is for certain. A bin must beat the whole."""
    found: list[tuple[float, Shift]] = []
    for quantity, values in quantities.items():
        for axis in (None, *AXES):
            means = mean_along(values, tracks, axis)
            # An error of 0 would make every bin of an exact copy as clear as the whole.
            clarity = np.nan_to_num(
                (np.abs(means.value) - floor) / np.maximum(means.error, 1e-5 if axis else 1e-6)
            )
            if clarity[place := int(clarity.argmax())] > STAGE_SIGMAS:
                found.append(
                    (clarity[place], Shift(quantity, _bin_name(axis, place) if axis else "", means[place]))
                )
    return max(found, key=lambda item: item[0])[1] if found else None


def _bin_name(axis: str, place: int) -> str:
    unit, edges = AXES[axis]
    return f"{axis} from {edges[place]:g} to {edges[place + 1]:g} {unit}"


def _turn(angles: Floats) -> Floats:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
