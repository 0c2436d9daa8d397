"""The settings of ``hltml cert run`` and ``hltml cert evaluate``."""

from typing import Literal

from pydantic import Field

from nn_core.settings import Strict
from samples.dqm.settings import InputSettings
from training.cert.settings import CertSettings


class ReportSettings(Strict):
    """How much the report draws, worst first. The tables always hold everything."""

    runs: int = Field(default=24, ge=0, description="runs whose score is drawn against the lumisection")
    maps: int = Field(default=3, ge=0, description="runs with a map of histogram against lumisection")
    histograms: int = Field(default=9, ge=0, description="flagged ranges whose histogram is drawn")


class RunSettings(Strict):
    """Thresholds are frozen in the model, and are not among these."""

    step2: Literal["all", "grey"] = Field(default="all", description="the runs that go on to step 2")
    input: InputSettings = InputSettings()
    report: ReportSettings = ReportSettings()

    @property
    def selection(self) -> dict[str, object]:
        """What chooses the histograms, and the runs that go on to step 2."""
        return {"step2": self.step2, **self.input.model_dump(exclude_unset=True)}


class EvaluateSettings(CertSettings, RunSettings):
    """Those of training matter only to cross-validation."""

    blocks: int | None = Field(
        default=None, ge=2, description="hold out blocks of consecutive runs, not single runs"
    )
