"""What can be chosen about a trigger study."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from nn_core.settings import Strict
from tauid.chains import PRESETS, Chain
from tauid.identifier import Choice


class Variant(NamedTuple):
    """One way to run a chain: who identifies, and the fewest core tracks."""

    identifier: Choice
    min_tracks: int


class StudySettings(Strict):
    """The chains to study, and what turns their weights into rates."""

    chains: dict[str, Chain] = Field(
        default=PRESETS, min_length=1, max_length=50, description="a preset's name brings its thresholds"
    )
    reference_min_tracks: int = Field(default=1, ge=0, description="of the BDT chain that is compared with")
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

    @field_validator("chains", mode="before")
    @classmethod
    def _start_from_the_presets(cls, given: object) -> object:
        if isinstance(given, str | list | tuple):
            given = dict.fromkeys(map(str, [given] if isinstance(given, str) else given))
        if not isinstance(given, dict):
            return given
        chains = {}
        for name, cuts in given.items():
            if cuts is None and name not in PRESETS:
                raise ValueError(f"{name} needs thresholds, or the name of a preset: {', '.join(PRESETS)}")
            preset = PRESETS[name].model_dump() if name in PRESETS else {}
            chains[name] = preset | (cuts or {}) if isinstance(cuts, dict | None) else cuts
        return chains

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

    @property
    def lowest(self) -> Chain:
        """The leg with the lowest threshold, as a chain. Working points and recovery are studied on it."""
        chain = min(self.chains.values(), key=lambda chain: chain.thresholds[-1])
        return chain.model_copy(update={"thresholds": chain.thresholds[-1:], "seed": (), "delta_r": None})

    def variants(self, chain: Chain, identifiers: Sequence[Choice]) -> list[Variant]:
        """The reference first, and the chain as it is set last. Give the best identifier first."""
        old = [Variant(choice, self.reference_min_tracks) for choice in reversed(identifiers)]
        return list(dict.fromkeys([*old, Variant(identifiers[0], chain.min_tracks)]))
