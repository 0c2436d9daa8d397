"""What can be chosen about a trigger study."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field, field_validator

from nn_core.stats.triggers import RateSettings, from_presets
from tauid.chains import PRESETS, Chain
from tauid.identifier import Choice


class Variant(NamedTuple):
    """One way to run a chain: who identifies, and the fewest core tracks."""

    identifier: Choice
    min_tracks: int


class StudySettings(RateSettings):
    """The chains to study, and what turns their weights into rates."""

    chains: dict[str, Chain] = Field(
        default=PRESETS, min_length=1, max_length=50, description="a preset's name brings its thresholds"
    )
    reference_min_tracks: int = Field(default=1, ge=0, description="of the BDT chain that is compared with")

    @field_validator("chains", mode="before")
    @classmethod
    def _start_from_the_presets(cls, given: object) -> object:
        return from_presets(given, PRESETS)

    @property
    def lowest(self) -> Chain:
        """The leg with the lowest threshold, as a chain. Working points and recovery are studied on it."""
        chain = min(self.chains.values(), key=lambda chain: chain.thresholds[-1])
        return chain.model_copy(update={"thresholds": chain.thresholds[-1:], "seed": (), "delta_r": None})

    def variants(self, chain: Chain, identifiers: Sequence[Choice]) -> list[Variant]:
        """The reference first, and the chain as it is set last. Give the best identifier first."""
        old = [Variant(choice, self.reference_min_tracks) for choice in reversed(identifiers)]
        return list(dict.fromkeys([*old, Variant(identifiers[0], chain.min_tracks)]))
