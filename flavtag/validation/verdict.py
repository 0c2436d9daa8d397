"""What a comparison of two detector chains found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat

from flavtag.validation.comparison import STAGE_SIGMAS, Distance, distances, exceeds, purity_difference
from flavtag.validation.matching import Probe, Shared
from flavtag.validation.networks import differences, differing_nets, shifted_nets
from flavtag.validation.performance import WORKING_POINTS, JetTally
from flavtag.validation.stages import STAGES, TAIL_SENSITIVE
from flavtag.validation.tracks import MatchedTracks, ProbedTracks
from nn_core.metrics import Estimate
from nn_core.settings import Strict

# Of independent events, a few percent of the jets find a partner by chance.
_SAME_EVENTS = 0.5
_MOST_REASONS = 3


class Tolerances(Strict):
    """How far two chains may differ and still agree."""

    shape: NonNegativeFloat = 0.0
    """The largest gap between two cumulative distributions."""
    tails: NonNegativeFloat = 0.0
    """The same for the observables that feel resolution tails, which a fast simulation leaves out."""
    tracks: bool = True
    """Whether a difference between tracks that are matched one to one counts."""
    purity: NonNegativeFloat = 0.06
    """At equal efficiency."""
    tag: NonNegativeFloat = 1e-4
    """Between the tags of one jet, given identical inputs."""

    def of(self, distance: Distance) -> float:
        """The tolerance for a gap."""
        return self.tails if distance.observable in TAIL_SENSITIVE else self.shape

    def excess(self, distance: Distance) -> float:
        """How far a gap is beyond its tolerance for certain; negative if it is not."""
        return float(distance.gap.value - STAGE_SIGMAS * distance.gap.error) - self.of(distance)


@dataclass(frozen=True)
class Side:
    """One of the two samples, after tagging."""

    name: str
    tally: JetTally
    probe: Probe
    tracks: ProbedTracks
    stored: bool = False
    """Whether its vertex counts, inputs and tags are another program's."""


@dataclass(frozen=True)
class Comparison:
    """Two samples of the same events, stage by stage."""

    a: Side
    b: Side
    shared: Shared
    tolerances: Tolerances
    trained_on: int
    """How many of the shared events a model was trained on. They are left out of the purities."""
    nine_nets: bool = False
    """Whether both models are nine nets, which a difference can then be traced to."""

    @cached_property
    def matched_tracks(self) -> MatchedTracks | None:
        """None unless the events are the same."""
        return MatchedTracks(self.a.tracks, self.b.tracks) if self.jets_in_common >= _SAME_EVENTS else None

    @cached_property
    def nets(self) -> list[str]:
        """Those of the nine that differ on identical inputs."""
        sides = (self.a, self.b) if self.nine_nets else ()
        return sorted({net for side in sides for net in differing_nets(side.probe, self.tolerances.tag)})

    @cached_property
    def shifted_nets(self) -> dict[str, Estimate]:
        """By how much other nets' stored tags differ, jet by jet. That needs no stored inputs."""
        found = (
            shifted_nets(self.a.probe, self.b.probe)
            if self.nine_nets and (self.a.stored or self.b.stored)
            else {}
        )
        return {net: shift for net, shift in found.items() if net not in self.nets}

    @cached_property
    def distances(self) -> list[Distance]:
        """The gap between the two sides in each observable and flavour."""
        return distances(self.a.tally, self.b.tally)

    @cached_property
    def purity_differences(self) -> dict[str, Estimate]:
        """B less A at each tag's `WORKING_POINTS`; empty unless both have truth."""
        a, b = self.a.tally, self.b.tally
        tags = [tag for tag in a.judged_tags if tag in b.judged_tags]
        return {tag: purity_difference(a, b, tag, WORKING_POINTS[tag]) for tag in tags}

    @property
    def purities_agree(self) -> bool | None:
        """Whether no purity differs beyond the tolerance for certain; None without truth."""
        found = self.purity_differences.values()
        return not any(exceeds(one, self.tolerances.purity) for one in found) if found else None

    @property
    def between_models(self) -> float:
        """The largest difference between the two sides' networks on identical inputs."""
        return max(
            float(differences(side.probe.tags, side.probe.crossed).max(initial=0))
            for side in (self.a, self.b)
        )

    @property
    def from_reference(self) -> float:
        """The largest difference between the core and the float64 reference on identical inputs."""
        return max(
            float(differences(side.probe.tags, side.probe.reference).max(initial=0))
            for side in (self.a, self.b)
        )

    @cached_property
    def jets_in_common(self) -> float:
        """The share of A's probed jets that have a partner in B. Near 1 if the events really are the same."""
        return len(self.a.probe.partners(self.b.probe)[0]) / max(len(self.a.probe.rank), 1)

    def worst(self, stage: str) -> Distance | None:
        """A stage's gap that is furthest beyond its tolerance, or nearest to it; None with too few jets."""
        gaps = [distance for distance in self.distances if distance.stage == stage]
        if certain := [one for one in gaps if self.tolerances.excess(one) > 0]:
            return max(certain, key=self.tolerances.excess)
        # Errors are left aside here, or a small sample's worst gap would be one of 0 +- 0.
        return max(gaps, key=lambda one: float(one.gap.value) - self.tolerances.of(one), default=None)

    def reasons(self, stage: str) -> list[str]:
        """Why a stage differs; nothing if it agrees."""
        found: list[str] = []
        if stage == "tracks" and self.tolerances.tracks and self.matched_tracks:
            found += map(str, self.matched_tracks.shifts)
        if stage == "networks" and self.between_models > self.tolerances.tag:
            nets = f", in {', '.join(self.nets)}" if self.nets else ""
            found.append(
                f"on identical inputs the two sides' tags differ by up to {self.between_models:.2g}{nets}"
            )
        if stage == "networks" and self.shifted_nets:
            shifts = ", ".join(f"{net} by {shift}" for net, shift in self.shifted_nets.items())
            found.append(f"for jets with the same number of vertices the tags are shifted, {shifts}")
        if stage == "networks" and self.from_reference > self.tolerances.tag:
            found.append(f"the core and its float64 reference differ by up to {self.from_reference:.2g}")
        worst = self.worst(stage)
        if worst is not None and self.tolerances.excess(worst) > 0:
            found.append(_in_words(worst))
        return found

    @property
    def first_difference(self) -> str | None:
        """The first of `STAGES` that differs."""
        return next((stage for stage in STAGES if self.reasons(stage)), None)

    def summary(self) -> list[str]:
        """The findings as sentences, the most important first."""
        first, lines = self.first_difference, []
        untested = [stage for stage in STAGES if self.worst(stage) is None]
        if first is not None:
            lines.append(
                f"The first stage that differs is {first}: {'; '.join(self.reasons(first)[:_MOST_REASONS])}."
            )
        if untested:
            lack = "too few jets" + " or stored values" * (self.a.stored or self.b.stored)
            lines.append(f"There are {lack} to compare the distributions of {', '.join(untested)}.")
        if first is None and len(untested) < len(STAGES):
            lines.append(f"No {'other ' * bool(untested)}stage differs significantly.")
        if first is None and (visible := self._first_visible()):
            lines.append(f"Within tolerance, they first part in {visible.stage}: {_in_words(visible)}.")
        if first != "networks" and max(self.between_models, self.from_reference) > self.tolerances.tag:
            lines.append(f"The networks differ in their own right too: {self.reasons('networks')[0]}.")
        if self.purity_differences:
            lines.append(self._purities_in_words())
        if self.trained_on:
            lines.append(
                f"The model was trained on {self.trained_on:,} of the {self.shared.count:,} events, and the"
                " purities use only the others."
            )
        if self.jets_in_common < _SAME_EVENTS:
            lines.append(
                f"Only {self.jets_in_common:.0%} of the jets have a partner in the other sample: these do"
                f" not look like the same events, matched by {self.shared.by}."
            )
        return lines

    def _first_visible(self) -> Distance | None:
        seen = [one for one in self.distances if one.gap.value > STAGE_SIGMAS * one.gap.error > 0]
        earliest = (one for one in seen if one.stage == seen[0].stage)
        return max(earliest, key=lambda one: float(one.gap.value), default=None)

    def _purities_in_words(self) -> str:
        points = [
            (tag, efficiency, found[row])
            for tag, found in self.purity_differences.items()
            for row, efficiency in enumerate(WORKING_POINTS[tag])
        ]
        tag, efficiency, largest = max(points, key=lambda point: float(np.nan_to_num(abs(point[2].value))))
        verb = "agree within" if self.purities_agree else "differ beyond"
        return (
            f"The purities {verb} the tolerance of {self.tolerances.purity:g}. The largest difference, B - A,"
            f" is {largest}, for {tag} at {efficiency:.0%} efficiency."
        )


def _in_words(distance: Distance) -> str:
    return f"the distributions of {distance.observable} in {distance.flavour} jets are {distance.gap} apart"
