"""b-jet trigger chains: their decisions, efficiencies and rates, from sums that add up over chunks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, field_validator, model_validator

from flavtag.results import Tagged
from nn_core import InputError
from nn_core.metrics import Doubles, Estimate
from nn_core.settings import Strict
from nn_core.stats import triggers
from nn_core.stats.tally import FLAG_EDGES, Tally
from nn_core.stats.triggers import Curve, RateSettings

STEPS = ("pt", "tag")
Counts = Tally[tuple[object, ...]]
Mask = NDArray[np.bool_]
Thresholds = Annotated[
    tuple[Annotated[float, Field(gt=0, le=7000)], ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, int | float) else value),
    Field(min_length=1, max_length=8),
]


@dataclass(frozen=True)
class TriggerJets:
    """The jets of some events. Apart from `weight`, which is each event's, arrays have shape (jets,).

    Attributes
    ----------
    true_pt : in GeV; NaN unless it is a true b jet
    """

    event: NDArray[np.intp]
    pt: Doubles
    eta: Doubles
    true_pt: Doubles
    tagged: Tagged
    weight: Doubles


class JetChain(Strict):
    """The cuts of one b-jet chain."""

    thresholds: Thresholds = Field(description="GeV, one for each tagged jet")
    jets: Thresholds | None = Field(
        default=None, description="GeV, one for each jet, the tagged ones included"
    )
    cut: Annotated[float, Field(ge=0, le=1)] | str = Field(
        default=0.5, description="the least btag, or one of the model's working points"
    )
    max_eta: float = Field(default=2.5, gt=0, description="of all its jets")

    @field_validator("thresholds", "jets")
    @classmethod
    def _highest_first(cls, value: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return value and tuple(sorted(value, reverse=True))

    @model_validator(mode="after")
    def _counts_the_tagged_jets(self) -> Self:
        if self.jets and len(self.jets) < len(self.thresholds):
            raise ValueError("jets includes the tagged ones, so it cannot have fewer thresholds")
        return self

    def tags(self, tagged: Tagged) -> Mask:
        """Which jets pass the cut. One that could not be tagged does not."""
        return tagged.passes[self.cut] if isinstance(self.cut, str) else tagged.tags[:, 0] >= self.cut

    def highest_threshold(self, jets: TriggerJets, passes: Mask) -> Doubles:
        """The last tagged leg's highest threshold at which each event fires, the others moving with it.

        Only jets that `passes` can fill the tagged legs.
        """
        pt, last = np.where(np.abs(jets.eta) < self.max_eta, jets.pt, np.nan), self.thresholds[-1]
        groups = [(np.where(passes, pt, np.nan), self.thresholds), *([(pt, self.jets)] if self.jets else [])]
        weakest = [
            triggers.weakest_leg([own - (low - last) for low in lows], jets.event, len(jets.weight))
            for own, lows in groups
        ]
        return np.asarray(np.min(weakest, axis=0))


PRESETS = {
    "b100": JetChain(thresholds=(100,)),
    "2b60": JetChain(thresholds=(60, 60)),
    "2b35_4j35": JetChain(thresholds=(35, 35), jets=(35, 35, 35, 35)),
}


class JetStudySettings(RateSettings):
    """The chains to study, and what turns their weights into rates."""

    chains: dict[str, JetChain] = Field(
        default=PRESETS, min_length=1, max_length=50, description="a preset's name brings its thresholds"
    )

    @field_validator("chains", mode="before")
    @classmethod
    def _start_from_the_presets(cls, given: object) -> object:
        return triggers.from_presets(given, PRESETS)


def count(settings: JetStudySettings, signal: bool, jets: TriggerJets) -> Counts:
    """In the signal, only true b jets can fill a tagged leg."""
    tally, weight = Counts(), jets.weight
    tally.fill(("weight", signal), [1], FLAG_EDGES, [weight.sum()])
    eligible = ~np.isnan(jets.true_pt) | (not signal)
    tally.fill(("untagged", signal), jets.tagged.untagged[eligible & (weight != 0)[jets.event]], FLAG_EDGES)
    for name, chain in settings.chains.items():
        last, counted = chain.thresholds[-1], weight
        if signal:
            true_pt, others = _plateau(chain, jets, settings.plateau)
            counted = weight * others * (true_pt > settings.plateau * last)
            tally.fill(("turn_on", name), true_pt / last, triggers.TURN_ON_EDGES, weight * others)
        for step, passes in zip(STEPS, (eligible, eligible & chain.tags(jets.tagged)), strict=True):
            highest = chain.highest_threshold(jets, passes)
            tally.fill(("step", signal, name, step), highest > last, FLAG_EDGES, counted)
            if signal:
                fired = weight * others * (highest > last)
                tally.fill(("turn_on", name, step), true_pt / last, triggers.TURN_ON_EDGES, fired)
            else:
                tally.fill(("threshold", name, step), highest, triggers.threshold_edges(last), weight)
    return tally


def _plateau(chain: JetChain, jets: TriggerJets, factor: float) -> tuple[Doubles, Mask]:
    """The true pT of each event's b jet for the last tagged leg, and if the others are on the plateau."""
    central, events = np.abs(jets.eta) < chain.max_eta, len(jets.weight)
    true_pt, pt = (np.where(central, values, np.nan) for values in (jets.true_pt, jets.pt))
    others = np.ones(events, np.bool_)
    for values, lows in ((true_pt, chain.thresholds[:-1]), (pt, chain.jets or ())):
        for rank, low in enumerate(lows):
            others &= triggers.ranked(values, jets.event, events, rank) > factor * low
    return triggers.ranked(true_pt, jets.event, events, len(chain.thresholds) - 1), others


@dataclass(frozen=True)
class StepResult:
    """A chain up to one of `STEPS`. Rates are in Hz, or shares of the background events."""

    efficiency: Estimate
    rate: Estimate
    turn_on: Curve
    rates: Curve


@dataclass(frozen=True)
class JetStudy:
    """All figures of ``hltml flav trigger``, by chain and step. ``rate_unit`` is ``Hz`` or ``relative``."""

    rate_unit: str
    chains: Mapping[str, Mapping[str, StepResult]]
    notes: list[str]


def measure(tally: Counts, settings: JetStudySettings, notes: list[str]) -> JetStudy:
    """What the reader should know is added to `notes`."""
    for signal, what in ((True, "true b jet"), (False, "background jet")):
        untagged = tally["untagged", signal]
        if not untagged.total:
            raise InputError(" ".join([f"there is no {what} to study.", *notes]))
        if untagged.sumw[1]:
            notes.append(f"{untagged.sumw[1]:,.0f} of {untagged.total:,.0f} {what}s could not be tagged.")
    per_weight = settings.per_weight(tally["weight", False].total, notes)

    def result(name: str, step: str, last: float) -> StepResult:
        return StepResult(
            tally.share(("step", True, name, step)),
            triggers.rate_of(tally["step", False, name, step], per_weight),
            triggers.efficiency_curve(tally["turn_on", name, step], tally["turn_on", name], last),
            triggers.rate_curve(tally["threshold", name, step], per_weight),
        )

    chains = {
        name: {step: result(name, step, chain.thresholds[-1]) for step in STEPS}
        for name, chain in settings.chains.items()
    }
    return JetStudy("Hz" if settings.hertz else "relative", chains, notes)
