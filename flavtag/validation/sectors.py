"""Sectors of the tracker whose tracks stand out, as those of a misaligned, dead or misreconstructed part do.

Collisions look the same at every azimuth, and forwards as backwards. So a sector in phi is held against the
median sector, and one in theta against its mirror image.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.events import Events
from flavtag.results import Reconstruction, Use
from flavtag.validation.comparison import GROUPS, STAGE_SIGMAS
from nn_core.metrics import Estimate
from nn_core.stats.jackknife import jackknife
from nn_core.stats.tally import Tally

SectorTally = Tally[tuple[str, str]]
"""Counts of tracks, by their kind and the angle."""

_EDGES = {"phi": np.linspace(0, 360, 13), "theta": np.array([0.0, 30, 50, 70, 90, 110, 130, 150, 180])}
# What is compared, and the kinds of track in its numerator and denominator. A decay displaces a track in both
# projections, so a fault in one shows best among the tracks that are displaced in the other.
_QUANTITIES = {
    "the number of usable tracks": ("usable", None),
    "the share of tracks displaced in r-phi": ("xy", "usable"),
    "the share of tracks displaced in z": ("z", "usable"),
    "the share displaced in r-phi, of the tracks displaced in z,": ("both", "z"),
    "the share displaced in z, of the tracks displaced in r-phi,": ("both", "xy"),
}
_DISPLACED = 3.0
# Beams that cross at an angle make a few percent, which a large sample would find.
_LEAST_CHANGE = 0.15
_LEAST_TRACKS = 30


@dataclass(frozen=True)
class OddSector:
    """From `low` to `high` degrees in `angle`, a `quantity` is `ratio` times its usual value."""

    angle: str
    low: float
    high: float
    quantity: str
    ratio: Estimate

    def __str__(self) -> str:
        usual = "the median sector" if self.angle == "phi" else "the mirror sector"
        return (
            f"The tracks at {self.angle} from {self.low:g} to {self.high:g} degrees stand out:"
            f" {self.quantity} is {self.ratio} times that of {usual}."
        )


def tally_sectors(events: Events, found: Reconstruction) -> SectorTally:
    """Count the tracks that the tag inputs see."""
    tracks, usable = events.tracks, np.flatnonzero(found.use & Use.INPUTS)
    group = (np.searchsorted(tracks.offsets, usable, "right") - 1) % GROUPS
    phi, slope = tracks.helix[usable, 1], tracks.helix[usable, 4]
    xy, z = np.abs(found.significance[usable].T) > _DISPLACED
    tally: SectorTally = Tally(GROUPS)
    for angle, values in (("phi", np.degrees(phi) % 360), ("theta", np.degrees(np.arctan2(1, slope)))):
        for kind, chosen in (("usable", np.ones_like(z)), ("xy", xy), ("z", z), ("both", xy & z)):
            tally.fill((kind, angle), values[chosen], _EDGES[angle], group=group[chosen])
    return tally


def odd_sectors(tally: SectorTally) -> list[OddSector]:
    """Each run of adjacent sectors that stand out, with the quantity that shows it most clearly."""
    found = []
    for angle, edges in _EDGES.items():
        ratios = {quantity: _ratios(tally, angle, *kinds) for quantity, kinds in _QUANTITIES.items()}
        change, error = (
            np.array(part) for part in zip(*((r.value - 1, r.error) for r in ratios.values()), strict=True)
        )
        # Of a sector and its mirror image, the lower is named.
        change = np.abs(change) if angle == "phi" else -change
        clarity = np.nan_to_num(np.where(change > _LEAST_CHANGE, change / (error + 1e-9), 0))
        odd = clarity.max(axis=0) > STAGE_SIGMAS
        for first in np.flatnonzero(
            odd & ~np.roll(odd, 1) if angle == "phi" else np.diff(odd, prepend=0) > 0
        ):
            run = [first]
            while odd[after := (run[-1] + 1) % len(odd)] and (after or angle == "phi"):
                run.append(after)
            row, place = np.unravel_index(clarity[:, run].argmax(), (len(ratios), len(run)))
            quantity = list(ratios)[row]
            found.append(
                OddSector(
                    angle, edges[first], edges[run[-1] + 1], quantity, ratios[quantity][int(run[place])]
                )
            )
    return found


def _ratios(tally: SectorTally, angle: str, top: str, bottom: str | None) -> Estimate:
    """Of each sector to its usual value; NaN where too few tracks are expected."""

    def ratios(without: int | None) -> NDArray[np.float64]:
        counts = tally.without((top, angle), without).sumw[1:-1]
        among = tally.without((bottom, angle), without).sumw[1:-1] if bottom else np.ones(len(counts))
        values = counts / np.maximum(among, 1)
        expected = among * (np.median(values) if angle == "phi" else values[::-1])
        return np.where(expected >= _LEAST_TRACKS, counts / np.maximum(expected, 1), np.nan)

    found = jackknife(ratios, range(GROUPS))
    # A nearly empty sector has a small spread by chance. The error is at least that of its usual count.
    counts = tally[top, angle].sumw[1:-1]
    return Estimate(found.value, np.maximum(found.error, np.sqrt(found.value / np.maximum(counts, 1))))
