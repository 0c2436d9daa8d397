"""A trigger chain: the high-level trigger's sequence of cuts on each tau, and its decision on an event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from types import MappingProxyType
from typing import Annotated, Any, Literal, Self

import awkward as ak
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from nn_core.expressions import evaluate
from nn_core.settings import Strict
from nn_core.stats.triggers import ranked, weakest_leg
from tauid import working_points
from tauid.card import Card
from tauid.layout import CLASSES, ETA, SCALARS

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]
GeV = Annotated[float, Field(gt=0, le=7000)]
Columns = Mapping[str, NDArray[Any]]

PHI = f"{SCALARS}.phi"
_NO_COLUMNS: Columns = MappingProxyType({})

#: The steps of a chain, in order.
STEPS = ("pt", "core_tracks", "isolation_tracks", "identification")

# The pT in GeV above which ATLAS dropped the cuts on too few tracks and on isolation; turned medium and tight
# into loose; and dropped the identification and the cut on too many tracks.
_RELAXATIONS = {
    "run2": (200.0, 330.0, 410.0),
    "2022": (200.0, 280.0, 440.0),
    "2023": (200.0, 200.0, 430.0),
    "none": (np.inf, np.inf, np.inf),
}


@dataclass(frozen=True)
class Taus:
    """What a chain looks at. Each array has shape (n,).

    Attributes
    ----------
    pt : calibrated, in GeV
    flat_score : NaN for a candidate that could not be scored, which passes nothing at any pT
    far_out : whether that score rests on a value far outside the training range
    """

    pt: Doubles
    core_tracks: NDArray[np.float32]
    isolation_tracks: NDArray[np.float32]
    flat_score: NDArray[np.float32]
    far_out: Mask | bool = False

    @property
    def prong_class(self) -> NDArray[np.intp]:
        """The index in `tauid.layout.CLASSES`."""
        return (self.core_tracks >= 1).astype(np.intp) + (self.core_tracks >= 2)


class Chain(Strict):
    """The cuts of one chain. The defaults are those of ATLAS's chains since 2023."""

    thresholds: tuple[GeV, ...] = Field(min_length=1, max_length=8, description="GeV, one for each tau")
    working_point: Literal["very_loose", "loose", "medium", "tight"] = "medium"
    min_tracks: int = Field(default=0, ge=0, description="1 gives the 1-3 track rule")
    max_tracks: int = Field(default=3, ge=0, description="in the core")
    max_isolation_tracks: int = Field(default=1, ge=0, description="in the isolation ring")
    relaxation: Literal["run2", "2022", "2023", "none"] | tuple[GeV, GeV, GeV] = Field(
        default="2023", description="or the pT above which tracks, working point and identification relax"
    )

    seed: tuple[GeV, ...] = Field(default=(), description="first-level thresholds: one, or one for each tau")
    seed_variable: str = Field(default="ptJetSeed", description="each candidate's first-level ET")
    delta_r: tuple[Annotated[float, Field(ge=0)], float] | None = Field(
        default=None, description="the range of the distance between the two taus"
    )

    @field_validator("thresholds", "seed", mode="before")
    @classmethod
    def _one_threshold_needs_no_list(cls, value: object) -> object:
        return (value,) if isinstance(value, int | float) else value

    @field_validator("thresholds", "seed")
    @classmethod
    def _highest_first(cls, value: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(value, reverse=True))

    @field_validator("relaxation", mode="before")
    @classmethod
    def _a_year_needs_no_quotes(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value

    @model_validator(mode="after")
    def _some_track_count_passes(self) -> Self:
        if self.min_tracks > self.max_tracks:
            raise ValueError("min_tracks is above max_tracks")
        return self

    @model_validator(mode="after")
    def _fits_the_legs(self) -> Self:
        legs = len(self.thresholds)
        if len(self.seed) not in (0, 1, legs) or (legs > 2 and len(set(self.seed)) > 1):
            raise ValueError("seed is one threshold for all taus or, for two taus, one for each")
        if self.delta_r and (legs != 2 or self.delta_r[0] >= self.delta_r[1]):
            raise ValueError("delta_r is a range, such as [0.3, 3], for a chain of two taus")
        return self

    @property
    def variables(self) -> list[str]:
        """What the seed and the distance need of each candidate."""
        return [f"{SCALARS}.{self.seed_variable}"] * bool(self.seed) + [ETA, PHI] * bool(self.delta_r)

    def _relaxed(self, taus: Taus) -> tuple[Mask, Mask, Mask]:
        tracks, point, identification = (
            _RELAXATIONS[self.relaxation] if isinstance(self.relaxation, str) else self.relaxation
        )
        return taus.pt > tracks, taus.pt > point, taus.pt > identification

    def track_cuts(self, taus: Taus) -> tuple[Mask, Mask]:
        """Which candidates pass the cut on core tracks, and which pass the one on isolation tracks too."""
        few_will_do, _, many_will_do = self._relaxed(taus)
        core = ((taus.core_tracks >= self.min_tracks) | few_will_do) & (
            (taus.core_tracks <= self.max_tracks) | many_will_do
        )
        return core, core & ((taus.isolation_tracks <= self.max_isolation_tracks) | few_will_do)

    def margin(self, taus: Taus, card: Card) -> Doubles:
        """Return each flat score over its cut. A candidate passes all but the threshold where it is above 1.

        It is infinite where the identification is dropped, and NaN where another cut fails. Comparing it
        with another number than 1 loosens or tightens all classes in step.
        """
        _, loosened, dropped = self._relaxed(taus)
        own = working_points.NAMES.index(self.working_point)
        point = np.where(loosened, min(own, working_points.NAMES.index("loose")), own)
        # In float32, as in the model, so that the two agree on a candidate that sits on the cut.
        cuts = (1 - np.array([card.efficiencies[prongs] for prongs in CLASSES])).astype(np.float32)
        ratio = taus.flat_score.astype(np.float64) / cuts[taus.prong_class, point]
        usable = self.track_cuts(taus)[1] & ~np.isnan(ratio)
        return np.where(usable, np.where(dropped, np.inf, ratio), np.nan)

    def event_margin(
        self,
        pt: Doubles,
        margin: Doubles,
        event: NDArray[np.intp],
        events: int,
        columns: Columns = _NO_COLUMNS,
    ) -> Doubles:
        """Return the margin of each event. `columns` holds the chain's `variables`."""
        return self.weakest(
            [np.where(pt > low, margin, np.nan) for low in self.thresholds], event, events, columns
        )

    def fires(
        self, pt: Doubles, passes: Mask, event: NDArray[np.intp], events: int, columns: Columns = _NO_COLUMNS
    ) -> Mask:
        """Return which events have a candidate that `passes` above each threshold; shape (events,)."""
        rows = np.flatnonzero(passes & (pt > self.thresholds[-1]))
        own = {name: columns[name][rows] for name in self.variables}
        return self.event_margin(pt[rows], np.ones(len(rows)), event[rows], events, own) > 0

    def weakest(
        self, legs: Sequence[Doubles], event: NDArray[np.intp], events: int, columns: Columns
    ) -> Doubles:
        """For each event, the value of its weakest leg with the taus chosen at their best, or NaN.

        `legs` has each candidate's value for each leg, which is never less than that for the leg before.
        """
        if self.seed:
            seed = columns[self.variables[0]] / 1000
            legs = [
                np.where(seed > low, leg, np.nan) for leg, low in zip(legs, cycle(self.seed), strict=False)
            ]
        if not self.delta_r:
            return weakest_leg(legs, event, events)
        first, second = _pairs(event, np.flatnonzero(~np.isnan(legs[1])))
        ends = {
            "a": columns[ETA][first],
            "b": columns[ETA][second],
            "c": columns[PHI][first],
            "d": columns[PHI][second],
        }
        distance = evaluate("deltaR(a, b, c, d)", ends)
        apart = (distance > self.delta_r[0]) & (distance < self.delta_r[1])
        return ranked(np.minimum(legs[0][first], legs[1][second])[apart], event[first][apart], events, 0)


def _pairs(event: NDArray[np.intp], rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every two different rows of one event, in both orders."""
    rows = rows[np.argsort(event[rows], kind="stable")]
    pairs = ak.combinations(ak.unflatten(rows, np.bincount(event[rows])), 2)
    one, other = (np.asarray(ak.flatten(side), np.intp) for side in ak.unzip(pairs))
    return np.concatenate([one, other]), np.concatenate([other, one])


PRESETS = {
    "tau25": Chain(thresholds=(25,)),
    "tau35": Chain(thresholds=(35,)),
    "tau160": Chain(thresholds=(160,)),
    "tau35_tau25": Chain(thresholds=(35, 25)),
}
