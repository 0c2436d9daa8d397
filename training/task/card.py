"""What a model of ``hltml train`` says about itself in its metadata."""

from pydantic import Field

from nn_core.metadata import Metadata
from nn_core.settings import Strict
from samples.objects.inputs import Sources

PROBABILITIES, TARGETS, PASS = "probabilities", "targets", "pass"
"""The outputs. Each sequence that has classes adds ``NAME_probabilities``."""


class Feature(Strict):
    """An expression, and the centre and the width of its values in training. A width of 0 switches it off."""

    text: str
    centre: float
    width: float


class TaskCard(Metadata):
    """The facts that the graph alone does not give away.

    Attributes
    ----------
    features : by input
    pairs : by sequence, the features of its pairs
    continuous : the variables that hardly ever repeated a value, so that a constant one must be unfilled
    sizes : for each variable with many values, the range beyond which their median size means another unit
    thresholds : on the probability of `signal`, by working point
    event : the event number's expression, if the task gave one
    losses : for each fold, or the one network, the training and the validation loss of each epoch
    """

    KEY, KIND, MADE_BY = "task", "a model of a task file", "hltml train"

    network: str
    sources: Sources
    features: dict[str, tuple[Feature, ...]]
    pairs: dict[str, tuple[Feature, ...]] = Field(default={})
    continuous: tuple[str, ...]
    sizes: dict[str, tuple[float, float]] = Field(default_factory=dict)
    signal: str | None
    thresholds: dict[str, float]
    event: str | None
    folds: int
    losses: tuple[tuple[tuple[float, float], ...], ...]
