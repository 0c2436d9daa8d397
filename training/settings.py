"""What the loop and boosting are told, and what the loop reports. Nothing here imports torch or XGBoost."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from nn_core.settings import Strict


class TrainingSettings(Strict):
    """Settings of `training.loop.fit`, which runs AdamW with a short warm-up and a cosine decay."""

    epochs: int = Field(default=40, ge=1, description="the learning rate reaches zero after this many")
    batch_size: int = Field(default=256, ge=1, description="examples in a step, of all processes together")
    learning_rate: float = Field(default=3e-3, gt=0, description="at the peak of the schedule")
    weight_decay: float = Field(default=0.01, ge=0, description="decoupled; biases and gains are exempt")
    dropout: float = Field(default=0.0, ge=0, lt=1, description="after hidden activations and attention")
    input_dropout: float = Field(default=0.0, ge=0, lt=1, description="of the scaled inputs")
    patience: int = Field(default=10, ge=1, description="stop after this many epochs without a better one")
    averaging: bool = Field(default=True, description="validate and keep a moving average of the weights")
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="of the first weights, the order of examples and the dropout"
    )
    device: str = Field(
        default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$", description="`cpu`, `cuda` or `cuda:N`"
    )
    threads: int | None = Field(default=None, ge=1, description="CPU threads; by default up to 4")

    def or_else(self, **usual: float) -> Self:
        """With the `usual` values for those settings that were not given."""
        return self.model_validate(usual | self.model_dump(exclude_unset=True))


def relaxed(examples: int, small: int, **strengths: float) -> dict[str, float]:
    """Weight decay and dropout for so many examples. Beyond a `small` sample, less of them is needed."""
    return {name: full * min(1, (small / max(examples, 1)) ** 0.5) for name, full in strengths.items()}


class Boosting(Strict):
    """Settings of `training.boosting.boost`. Where there is a list, the validation sample chooses from it."""

    depths: tuple[Annotated[int, Field(ge=1, le=14)], ...] = Field(
        default=(6, 4, 8), min_length=1, description="of the trees; the validation loss chooses among them"
    )
    leaf_weights: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        default=(10, 2, 50), min_length=1, description="XGBoost's min_child_weight, for weights of mean 1"
    )
    learning_rate: float = Field(default=0.07, gt=0, le=1, description="XGBoost's eta")
    subsample: float = Field(default=0.7, gt=0, le=1, description="the fraction of rows that a tree sees")
    trees: int = Field(default=1000, ge=1, description="at most")
    patience: int = Field(default=20, ge=1, description="stop after this many trees without a better loss")
    tuning_rows: int = Field(default=300_000, ge=100, description="a larger sample is thinned for the search")


@dataclass(frozen=True)
class Epoch:
    """The weighted mean losses of one epoch."""

    train_loss: float
    validation_loss: float


@dataclass(frozen=True)
class Progress:
    """Where a training stands. It is sent a few times a second, and at the end of each epoch."""

    epoch: int
    """Counted from 1."""
    epochs: int
    fraction: float
    """Of this epoch; exactly 1 once it has been validated and checkpointed."""
    train_loss: float
    """The mean over this epoch so far."""
    validation_loss: float | None
    """Of the last finished epoch."""
