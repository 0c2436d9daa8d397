"""Named outputs, and the nodes and inputs that they need."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from nn_core.errors import LoadError
from nn_core.ops.inputs import Input, TensorInput, TensorType
from nn_core.ops.node import Node, Source, ordered
from nn_core.ops.registry import registered
from nn_core.ops.sizes import Length, lengths_in, sizes_among

# By output name, an array of shape (n, k); for an output that has steps, a `Ragged`.
Results = dict[str, Any]


@registered
@dataclass(frozen=True)
class Output:
    """A node whose value the model returns, and optionally a name for each of its columns.

    An output of a foreign model has a ``kind``: the shape and the type in which it is returned.
    """

    node: Node
    labels: tuple[str, ...] = ()
    kind: TensorType | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))
        if self.labels and len(self.labels) != self.node.width:
            raise LoadError(f"an output has {self.node.width} columns but {len(self.labels)} labels")


class Graph:
    """What a `Model` computes, without the means to run it."""

    def __init__(
        self,
        outputs: Mapping[str, Output | Node],
        metadata: Mapping[str, Any] | None = None,
        inputs: tuple[Input, ...] = (),
    ) -> None:
        named = {name: out if isinstance(out, Output) else Output(out) for name, out in outputs.items()}
        self.outputs: Mapping[str, Output] = MappingProxyType(named)
        self.nodes = tuple(ordered([*inputs, *(output.node for output in named.values())]))
        found = [node for node in self.nodes if isinstance(node, Input)]
        self.inputs: Mapping[str, Input] = MappingProxyType({node.name: node for node in found})
        self.metadata: Mapping[str, Any] = MappingProxyType(json.loads(json.dumps(dict(metadata or {}))))
        if not found or not named:
            raise LoadError("a model needs at least one input and one output")
        if len(self.inputs) < len(found):
            raise LoadError(f"two inputs share a name: {[node.name for node in found]}")

        self.selections = [n for n in self.nodes if isinstance(n, Source) and not isinstance(n, Input)]
        if filtered := [name for name, output in named.items() if output.node.steps in self.selections]:
            raise LoadError(f"the output {filtered[0]!r} follows filtered steps; pass it through Unfiltered")

        self.tensors = [node for node in found if isinstance(node, TensorInput)]
        if self.tensors and (len(self.tensors) < len(found) or not all(out.kind for out in named.values())):
            raise LoadError("a model that takes tensors takes nothing else, and each output has a kind")
        # Their lengths are needed before any node that has them among its sizes.
        self.counters = sorted(
            (node for node in self.nodes if node.counted), key=lambda node: str(node.counted)
        )
        self.has_free_axes = bool(free_lengths(self.nodes))
        if self.has_free_axes and (unknown := unknown_lengths(self.nodes)):
            raise LoadError(f"no input or operation gives the length {min(unknown).name!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(inputs={list(self.inputs)}, outputs={list(self.outputs)})"


def free_lengths(nodes: Sequence[Node]) -> set[Length]:
    return lengths_in(size for node in nodes for size in sizes_among([node.axes, *node.arguments().values()]))


def unknown_lengths(nodes: Sequence[Node]) -> set[Length]:
    """Those that some nodes use, and that none of them gives or counts."""
    given = {size.length for node in nodes if isinstance(node, Input) for size in sizes_among(node.axes)}
    return free_lengths(nodes) - given - {node.counted for node in nodes}
