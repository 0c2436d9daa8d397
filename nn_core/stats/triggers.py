"""What all trigger studies share: the legs of a chain, turn-on curves, and rates from weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, field_validator, model_validator

from nn_core.errors import InputError
from nn_core.metrics import Doubles, Estimate, Histogram, binned_efficiency, fraction
from nn_core.settings import Strict

#: Of the true pT over the threshold.
TURN_ON_EDGES = np.array([0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.2, 1.3, 1.45, 1.6, 2, 2.5, 3.2, 4])
# Fewer effective entries than this give no efficiency worth showing.
_FEWEST_FOR_EFFICIENCY = 8


class RateSettings(Strict):
    """Where efficiencies are taken, and what turns the background's weights into rates."""

    plateau: float = Field(
        default=1.2, ge=0, description="efficiencies are for true pT above this times the threshold"
    )
    cross_section: float | None = Field(default=None, gt=0, description="pb, of all the background files")
    luminosity: float | None = Field(default=None, description="cm^-2 s^-1")
    generated_weight: float | None = Field(
        default=None,
        gt=0,
        description="the sum of weights that has this cross-section, if events were dropped",
    )

    @field_validator("luminosity")
    @classmethod
    def _is_in_the_right_unit(cls, value: float | None) -> float | None:
        if value is not None and not 1e24 <= value <= 1e38:
            raise ValueError("expected cm^-2 s^-1, such as 2e34")
        return value

    @model_validator(mode="after")
    def _rates_need_both(self) -> Self:
        if (self.cross_section is None) != (self.luminosity is None):
            raise ValueError("a rate in Hz needs both --cross-section (pb) and --luminosity (cm^-2 s^-1)")
        return self

    @property
    def hertz(self) -> float | None:
        """The rate of all background events."""
        return (
            self.cross_section * 1e-36 * self.luminosity if self.cross_section and self.luminosity else None
        )

    def per_weight(self, in_files: float, notes: list[str]) -> float:
        """The rate that a background event of weight 1 stands for, given the sum of all their weights."""
        total = self.generated_weight or in_files
        if not total > 0:
            raise InputError(f"the background's weights add up to {total:g}, so it has no rate.")
        if self.hertz and not self.generated_weight:
            notes.append(
                "The cross-section is taken to be that of the events in the background files, whose weights "
                f"add up to {total:.4g}. If it also covers events that were dropped, set generated_weight."
            )
        return (self.hertz or 1.0) / total


def from_presets(given: object, presets: Mapping[str, BaseModel]) -> object:
    """Chains by name, each starting from the preset of that name. A name alone is that preset."""
    if isinstance(given, str | list | tuple):
        given = dict.fromkeys(map(str, [given] if isinstance(given, str) else given))
    if not isinstance(given, dict):
        return given
    chains = {}
    for name, cuts in given.items():
        if cuts is None and name not in presets:
            raise ValueError(f"{name} needs thresholds, or the name of a preset: {', '.join(presets)}")
        preset = presets[name].model_dump() if name in presets else {}
        chains[name] = preset | (cuts or {}) if isinstance(cuts, dict | None) else cuts
    return chains


def ranked(values: Doubles, event: NDArray[np.intp], events: int, rank: int) -> Doubles:
    """Return the largest value of each event for ``rank`` 0, the next for 1, and so on; NaN if it has none.

    ``event`` holds the index, below ``events``, of the event of each value. NaN values do not count.
    """
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[np.lexsort((-values[rows], event[rows]))]
    place = np.arange(len(rows)) - np.searchsorted(event[rows], event[rows])
    result = np.full(events, np.nan)
    result[event[rows[place == rank]]] = values[rows[place == rank]]
    return result


def weakest_leg(legs: Sequence[Doubles], event: NDArray[np.intp], events: int) -> Doubles:
    """For each event, the value of its weakest leg with the objects chosen at their best, or NaN.

    `legs` has each object's value for each leg, which is never less than that for the leg before.
    """
    # The k-th highest threshold needs k objects above it, and that is enough to fill every leg.
    return np.asarray(np.min([ranked(leg, event, events, k) for k, leg in enumerate(legs)], axis=0))


def threshold_edges(own: float) -> Doubles:
    """The thresholds in GeV at which a chain's rates are given. Its own is among them."""
    return np.union1d(np.geomspace(10, 1000, 101), [own])


@dataclass(frozen=True)
class Curve:
    """Values in bins."""

    edges: Doubles
    values: Estimate


def efficiency_curve(passed: Histogram, total: Histogram, scale: float = 1.0) -> Curve:
    """Without the nearly empty bins at either end."""
    filled = np.flatnonzero((total.sumw**2 > _FEWEST_FOR_EFFICIENCY * total.sumw2)[1:-1])
    first, end = (filled[0], filled[-1] + 1) if len(filled) else (0, 1)
    return Curve(scale * total.edges[first : end + 1], binned_efficiency(passed, total)[first:end])


def rate_of(fired: Histogram, per_weight: float) -> Estimate:
    """From a histogram of booleans."""
    if not fired.sumw2[1]:  # No event fired, which says only that the rate is too low for this sample.
        return fraction(0, 0, fired.total, fired.sumw2.sum()) * (fired.total * per_weight)
    return Estimate(fired.sumw[1], np.sqrt(fired.sumw2[1])) * per_weight


def rate_curve(highest: Histogram, per_weight: float) -> Curve:
    """The rate at each edge, from the highest threshold at which each event fires."""
    sumw, sumw2 = highest.above()
    return Curve(highest.edges, Estimate(sumw[1:], np.sqrt(sumw2[1:])) * per_weight)
