"""What can be chosen about a simulated tau sample. The detector itself is fixed."""

from typing import Self

from pydantic import Field, model_validator

from nn_core.settings import Strict


class SimulationSettings(Strict):
    """Settings of ``hltml simulate tau``. Energies are in GeV, as in Pythia."""

    energy: float = Field(13_000.0, ge=5000, le=100_000, description="Centre-of-mass energy")
    min_pileup: float = Field(10.0, ge=0, le=250, description="Lower end of the flat distribution of mu")
    max_pileup: float = Field(70.0, ge=0, le=250, description="Its upper end")
    min_pt_hat: float = Field(20.0, ge=10, description="Lowest pT of the hard process")
    max_pt_hat: float = Field(1000.0, le=2400, description="Highest pT of the hard process")
    min_pt: float = Field(20.0, ge=10, le=5000, description="Lowest pT of a stored candidate")
    max_tracks: int | None = Field(None, ge=0, description="Most core tracks of a stored candidate")
    pool: int = Field(3000, ge=10, le=100_000, description="Soft collisions to draw pile-up from")

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> Self:
        if self.min_pileup > self.max_pileup:
            raise ValueError("min_pileup is above max_pileup")
        if self.min_pt_hat >= self.max_pt_hat:
            raise ValueError("min_pt_hat is not below max_pt_hat")
        return self
