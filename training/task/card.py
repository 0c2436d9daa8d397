"""What a model of ``hltml train`` says about itself in its metadata."""

from pydantic import Field

from nn_core import Model, ops
from nn_core.metadata import Metadata
from nn_core.settings import Strict
from samples.objects.inputs import Sources
from training.seen import Seen

PROBABILITIES, TARGETS, PASS = "probabilities", "targets", "pass"
"""The outputs. Each sequence that has classes adds ``NAME_probabilities``."""


class Feature(Strict):
    """An expression, and the centre and the width of its values in training. A width of 0 switches it off."""

    text: str
    centre: float
    width: float


class Training(Strict):
    """The objects that one training used, and how to read a file so as to recognise them."""

    seen: Seen
    sources: Sources
    variables: dict[str, tuple[str, ...]]
    event: str | None

    @property
    def inputs(self) -> list[ops.Input]:
        return [
            ops.Input(name, tuple(map(ops.Variable, own)), name in self.sources.sequences)
            for name, own in self.variables.items()
        ]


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
    earlier : the trainings of the models that this one started from, the latest first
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
    earlier: tuple[Training, ...] = ()
    losses: tuple[tuple[tuple[float, float], ...], ...]


def trainings_of(model: Model) -> tuple[Training, ...]:
    """All that have shaped a model's weights, its own first."""
    card = TaskCard.of(model)
    variables = {name: tuple(node.variables) for name, node in model.inputs.items()}
    own = Training(seen=Seen.by(model), sources=card.sources, variables=variables, event=card.event)
    return (own, *card.earlier)
