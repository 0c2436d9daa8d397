"""The settings of ``hltml tau train``. Nothing here imports torch or XGBoost."""

from pydantic import Field, ValidationInfo, field_validator

from nn_core.settings import Strict
from nn_core.stats.reweighting import Direction
from samples.tau.labelled import Selection
from tauid.layout import CLASSES
from tauid.settings import Architecture, Variables, WorkingPoints
from training.settings import Boosting, TrainingSettings, relaxed
from training.splits import Split

_SMALL_SAMPLE = 30_000
_ALSO_POOLED = ("innerTrkAvgDist", "absipSigLeadTrk")


class TauSettings(Strict):
    """Everything that a trained identifier depends on, apart from the samples."""

    network: Architecture = Architecture()
    variables: Variables = Field(default=Variables(), validate_default=True)
    training: TrainingSettings = Field(
        default=TrainingSettings(),
        description="the defaults depend on `network.kind` and on the size of the sample",
    )
    bdt: Boosting = Boosting()
    working_points: WorkingPoints = WorkingPoints()
    selection: Selection = Selection()
    split: Split = Split()
    reweight: Direction = Field(default="background", description="the sample that takes the other's pT")
    weight_power: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="learn with event weights to this power, signs kept; by default 0 for `pooled`, else 1",
    )
    least_for_network: int = Field(
        default=200,
        ge=1,
        description="training candidates that a class needs, of signal and of background each",
    )

    @field_validator("variables")
    @classmethod
    def _pooled_reads_more(cls, given: Variables, info: ValidationInfo) -> Variables:
        """Two variables that ATLAS's networks do without, if the BDT needs them anyway."""
        if "network" not in info.data or info.data["network"].kind != "pooled":
            return given
        more = [name for name in _ALSO_POOLED if name in (*given.of_forest("1p"), *given.of_forest("mp"))]
        lists = {prongs: tuple(dict.fromkeys((*given.of_network(prongs), *more))) for prongs in CLASSES[1:]}
        return given.model_copy(update={"scalars": lists | given.scalars})

    def powers(self) -> tuple[float, float]:
        """Those of the weights for the BDT and for the network. A few heavy jets make a network overfit."""
        if self.weight_power is not None:
            return self.weight_power, self.weight_power
        return 1, 0 if self.network.kind == "pooled" else 1

    def completed(self, candidates: int) -> "TauSettings":
        """With this kind of network's own defaults for `training`."""
        usual = {"epochs": 20, "batch_size": 512, "learning_rate": 8e-3, "weight_decay": 0.1}
        if self.network.kind == "pooled":
            usual |= {"epochs": 30, "batch_size": 256}
            usual |= relaxed(candidates, _SMALL_SAMPLE, weight_decay=0.3, dropout=0.25)
        return self.model_copy(update={"training": self.training.or_else(**usual)})
