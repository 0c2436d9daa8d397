"""Split a sample by event, so that no event has objects on both sides of a boundary."""

from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from nn_core.settings import Strict


class Part(IntEnum):
    """The use that an event is put to."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


class Split(Strict):
    """The fractions of events kept out of training.

    An event's part depends only on its number and on `seed`. It is therefore the same whatever the order
    of the files and however they are cut into chunks, and it can be worked out again after training.
    """

    validation: float = Field(default=0.2, gt=0, lt=1, description="for stopping, tuning and cuts")
    test: float = Field(default=0.15, ge=0, lt=1, description="never looked at in training")
    seed: int = Field(default=0, ge=0, lt=2**63, description="of the hash that assigns each event its part")

    @model_validator(mode="after")
    def _leaves_events_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the validation and test fractions must add up to less than 1")
        return self

    def parts(self, event: ArrayLike) -> NDArray[np.int8]:
        """Return the `Part` of each object.

        Parameters
        ----------
        event : integer array, shape (n,)
            The number of the event (or run, or any other group) that each object belongs to.
        """
        salt = scramble(np.array([self.seed], np.uint64))
        bits = scramble(np.asarray(event).astype(np.int64).view(np.uint64) ^ salt)
        uniform = (bits >> np.uint64(11)) * 2.0**-53
        edges = [1 - self.validation - self.test, 1 - self.test]
        return np.searchsorted(edges, uniform, side="right").astype(np.int8)


def scramble(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Event numbers are often all even or in steps of 1000, so a plain modulus will not do."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
