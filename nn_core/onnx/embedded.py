"""A foreign network as one operation of a model of ours, between its features and its decisions."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from nn_core import ops
from nn_core.ops.composite import Composite
from nn_core.ops.node import Node, Shape
from nn_core.ops.rewrite import rewritten
from nn_core.ops.sizes import Dim

if TYPE_CHECKING:
    from onnx import ModelProto

    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Embedded(Composite):
    """The first output of an ONNX file of opset 17, which is ``encoded`` in base 64.

    ``tensors`` are its inputs, by their ``names``. Only the number of objects may be free.
    """

    encoded: str
    names: tuple[str, ...]
    tensors: tuple[Node, ...]

    @classmethod
    def of(cls, file: bytes, tensors: dict[str, Node]) -> Embedded:
        """Any of the tensors that the file does not take are left out."""
        from onnx import ModelProto

        names = tuple(info.name for info in ModelProto.FromString(file).graph.input)
        return cls(base64.b64encode(file).decode(), names, tuple(tensors[name] for name in names))

    @property
    def _proto(self) -> ModelProto:
        from onnx import load_model_from_string

        return load_model_from_string(base64.b64decode(self.encoded))

    def check(self) -> Shape:
        return self.expansion.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return ()

    @cached_property
    def expansion(self) -> Node:
        # Importing these takes half a second, which other models should not cost.
        from nn_core.onnx.importer.model import graph_of
        from nn_core.rewrites.optimise import optimised

        graph, given = optimised(graph_of(self._proto)), dict(zip(self.names, self.tensors, strict=True))
        apart = all(tensor.kind.batched for tensor in graph.tensors) and not graph.has_free_axes
        self.require(apart, "an object's result must not depend on the others, nor a size on the values")
        result = next(iter(graph.outputs.values())).node
        changes = {tensor: _with_rank(given[tensor.name], len(tensor.axes)) for tensor in graph.tensors}
        return _with_rank(rewritten([result], dict(changes.items()))[result], 0)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        from onnx import compose, helper, numpy_helper

        prefix = scope.tensors.name() + "/"
        graph = compose.add_prefix_graph(self._proto.graph, prefix)
        given = {prefix + name: x for name, x in zip(self.names, operands, strict=True)}
        given |= {each.name: scope.constant(numpy_helper.to_array(each)) for each in graph.initializer}
        scope.nodes += [helper.make_node("Identity", [x], [name]) for name, x in given.items()]
        scope.nodes += graph.node
        return str(graph.output[0].name)


def _with_rank(x: Node, rank: int) -> Node:
    """The same values in the same order, with so many axes before the columns."""
    return x if len(x.axes) == rank else ops.Rearrange(x, (x.width,), tuple(range(len(x.axes) + 1)), rank)
