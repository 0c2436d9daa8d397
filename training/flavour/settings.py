"""The settings of ``hltml flav train``. Nothing here imports torch."""

from typing import Literal, Self

from pydantic import Field

from flavtag.settings import ChainSettings
from nn_core.settings import Strict
from samples.jets.settings import InputSettings
from samples.objects.layout import Label
from training.settings import TrainingSettings, relaxed
from training.splits import Split
from training.task.settings import Architecture, Layers, WorkingPoint

_MOST_COPIES, _ENOUGH_JETS = 6, 700_000


class TagPoint(WorkingPoint):
    """A cut that the model stores, set on the validation jets."""

    tag: str = Field(default="btag", description="btag, ctag, bctag, or p_ and a class")


class TrackNetwork(Layers):
    """The network over a jet's tracks, in the terms of a task file."""

    kind: Literal["deepset", "rnn", "transformer"] = Field(default="deepset", description="over the tracks")
    rounds: int = Field(default=1, ge=0, le=32, description="times that a deep set feeds its summary back")
    pooling: Literal["mean", "sum"] = Field(default="sum", description="of a deep set, beside the maximum")
    members: int = Field(default=2, ge=1, le=32, description="networks that train in turn, and are averaged")
    max_tracks: int = Field(
        default=32, ge=1, le=500, description="the most displaced tracks of a jet are used"
    )

    @property
    def of_tracks(self) -> Architecture:
        """Up to the pooling."""
        return Architecture(**self.model_dump(exclude={"head", "max_tracks", "members"}), head=())


class FlavourSettings(Strict):
    """What both taggers share. Unless given, the chain's resolution, hadrons and neutrals follow the data."""

    input: InputSettings = InputSettings()
    chain: ChainSettings = ChainSettings()
    split: Split = Split(validation=0.05, test=0.05)
    max_cos_theta: float = Field(default=1.0, gt=0, le=1, description="only more central jets are trained on")
    working_points: dict[Label, TagPoint] | None = Field(
        default=None, max_length=31, description="by default b70, b80, c50, and 80% for each further class"
    )
    training: TrainingSettings = TrainingSettings()

    @property
    def loop(self) -> TrainingSettings:
        return self.training


class TrackSettings(FlavourSettings):
    """For ``--tagger tracks``."""

    network: TrackNetwork = TrackNetwork()
    copies: int | None = Field(
        default=None,
        ge=0,
        le=100,
        description="varied copies of each training event; by default up to 6, and 700,000 jets in all",
    )
    training: TrainingSettings = Field(
        default=TrainingSettings(epochs=42, learning_rate=4e-3, patience=42),
        description="`weight_decay` is 0.18 and `input_dropout` 0.12, and both are less beyond 100,000 jets."
        " Each copy counts as jets, and takes an epoch",
    )

    def completed(self, jets: int) -> Self:
        """With the defaults that depend on the number of jets."""
        copies = self.copies
        if copies is None:
            copies = max(min(_MOST_COPIES + 1, _ENOUGH_JETS // max(jets, 1), self.training.epochs) - 1, 0)
        usual = relaxed(jets * (1 + copies), 100_000, weight_decay=0.18, input_dropout=0.12)
        return self.model_copy(update={"copies": copies, "training": self.training.or_else(**usual)})

    @property
    def loop(self) -> TrainingSettings:
        """For the loop, whose epoch is a pass over the jets and all their copies."""
        counts = {name: getattr(self.training, name) for name in ("epochs", "patience")}
        passes = {name: -(-count // (1 + (self.copies or 0))) for name, count in counts.items()}
        return self.training.model_copy(update=passes)


class NetSettings(FlavourSettings):
    """For ``--tagger lcfi``."""

    hidden: int = Field(default=14, ge=1, le=1024, description="neurons in each net's hidden layer")
    max_cos_theta: float = Field(
        default=0.866, gt=0, le=1, description="only more central jets are trained on"
    )
    training: TrainingSettings = TrainingSettings(
        epochs=60, learning_rate=0.03, weight_decay=0.0, patience=60
    )
