"""What a caller tells the training loop, and what the loop tells the caller. Nothing here imports torch."""

from dataclasses import dataclass

from pydantic import Field

from nn_core.settings import Strict


class TrainingSettings(Strict):
    """Settings of `training.loop.fit`, which runs AdamW with a short warm-up and a cosine decay."""

    epochs: int = Field(default=40, ge=1, description="the learning rate reaches zero after this many")
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=3e-3, gt=0, description="at the peak of the schedule")
    weight_decay: float = Field(default=0.01, ge=0, description="decoupled; biases and gains are exempt")
    dropout: float = Field(default=0.0, ge=0, lt=1, description="after hidden activations and attention")
    patience: int = Field(default=10, ge=1, description="stop after this many epochs without a better one")
    averaging: bool = Field(default=True, description="validate and keep a moving average of the weights")
    seed: int = Field(default=0, ge=0, lt=2**63)
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    threads: int | None = Field(default=None, ge=1, description="CPU threads; by default up to 4")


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
