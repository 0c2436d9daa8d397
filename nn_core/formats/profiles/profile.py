"""How a file of some profile is fed, and how its results are read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from nn_core.ops.node import Array
from nn_core.ops.scope import Scope
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.graph import Results
from nn_core.runtime.model import Model

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Feeds = dict[str, Array]
Inputs = dict[str, Array | Ragged]
#: Goes before the names of the wrapped graph's inputs and outputs, which the profile may need for its own.
INNER = "/inner/"


@dataclass(frozen=True)
class Profile(ABC):
    model: Model

    @abstractmethod
    def calls(self, inputs: Inputs) -> list[Feeds]:
        """The tensors of each call that it takes to score a batch."""

    @abstractmethod
    def unpack(self, returned: list[list[Array]]) -> list[Array]:
        """From what those calls return, the rows of each of the model's outputs."""

    def quantities(self) -> Iterator[tuple[str, int, str]]:
        """Each output column, as its output, its place there and a name of its own."""
        for name, output in self.model.outputs.items():
            for column, label in enumerate(output.labels or map(str, range(output.node.width))):
                if len(self.model.outputs) == 1 and output.labels:
                    yield name, column, label
                else:
                    yield name, column, name if output.node.width == 1 else f"{name}_{label}"


def float_tensor(name: str, shape: Sequence[str | int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def call_it(scope: Scope, value: str, name: str) -> None:
    scope.nodes.append(helper.make_node("Identity", [value], [name]))


@dataclass(frozen=True)
class Deployed:
    """A session of onnxruntime that takes and returns what a `Model` does."""

    profile: Profile
    session: "InferenceSession"
    ranks: dict[str, int]
    """Of the file's inputs. Older CMSSW files have no last axis of 1."""

    def calls(self, inputs: Data) -> list[Feeds]:
        calls = self.profile.calls(self._gathered(inputs))
        return [
            {name: x.reshape(x.shape[: self.ranks[name]]) for name, x in feeds.items()} for feeds in calls
        ]

    def __call__(self, inputs: Data) -> Results:
        given = self._gathered(inputs)
        found = self.profile.unpack([self.session.run(None, feeds) for feeds in self.calls(given)])
        results: Results = {}
        for (name, output), rows in zip(self.profile.model.outputs.items(), found, strict=True):
            steps = given[output.node.steps.name] if output.node.steps else None
            if isinstance(steps, Ragged):
                results[name] = Ragged(rows, offsets_of(output.node.sequence_input.kept(steps.counts)))
            else:
                results[name] = rows
        return results

    def _gathered(self, inputs: Data) -> Inputs:
        nodes = self.profile.model.inputs
        return dict(zip(nodes, gather(list(nodes.values()), inputs, np.float32), strict=True))
