"""The settings of ``hltml tau train``. Nothing here imports torch or XGBoost."""

from pydantic import Field

from nn_core.settings import Strict
from nn_core.stats.reweighting import Direction
from samples.tau.labelled import Selection
from tauid.settings import Architecture, Variables, WorkingPoints
from training.settings import Boosting, TrainingSettings
from training.splits import Split


class TauSettings(Strict):
    """Everything that a trained identifier depends on, apart from the samples."""

    variables: Variables = Variables()
    network: Architecture = Architecture()
    training: TrainingSettings = TrainingSettings(
        epochs=20, batch_size=512, learning_rate=8e-3, weight_decay=0.1
    )
    bdt: Boosting = Boosting()
    working_points: WorkingPoints = WorkingPoints()
    selection: Selection = Selection()
    split: Split = Split()
    reweight: Direction = Field(default="background", description="the sample that takes the other's pT")
    weight_power: float = Field(
        default=1, ge=0, le=1, description="learn with event weights to this power, their signs kept"
    )
    least_for_network: int = Field(default=200, ge=1, description="training candidates, of either kind")
