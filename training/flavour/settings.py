"""The settings of ``hltml flav train``. Nothing here imports torch."""

from pydantic import Field

from flavtag.network import Architecture
from flavtag.settings import ChainSettings
from nn_core.settings import Strict
from samples.jets.settings import InputSettings
from training.settings import TrainingSettings
from training.splits import Split


class FlavourSettings(Strict):
    """What both taggers share. Unless given, ``chain.resolution`` and ``chain.neutrals`` follow the data."""

    input: InputSettings = InputSettings()
    chain: ChainSettings = ChainSettings()
    split: Split = Split(validation=0.05, test=0.05)
    max_cos_theta: float = Field(default=1.0, gt=0, le=1, description="only more central jets are trained on")
    training: TrainingSettings = TrainingSettings()


class TrackSettings(FlavourSettings):
    """For ``--tagger tracks``."""

    network: Architecture = Architecture()
    training: TrainingSettings = TrainingSettings(epochs=30, weight_decay=0.15, dropout=0.1, patience=30)


class NetSettings(FlavourSettings):
    """For ``--tagger lcfi``."""

    hidden: int = Field(default=14, ge=1, le=1024, description="neurons in each net's hidden layer")
    max_cos_theta: float = Field(default=0.866, gt=0, le=1)
    training: TrainingSettings = TrainingSettings(
        epochs=60, learning_rate=0.03, weight_decay=0.0, patience=60
    )
