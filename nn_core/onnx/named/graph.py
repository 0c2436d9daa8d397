"""A foreign model's graph, behind the `Front` that makes its tensors.

The rest of the graph stays as it was rewritten, so both ways of calling the model give the same bits.
"""

from collections.abc import Sequence
from dataclasses import replace

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.named.front import Front
from nn_core.ops import Node
from nn_core.ops.rewrite import rewritten
from nn_core.ops.sizes import Dim, Length, Size, product, sizes_among
from nn_core.runtime.graph import Graph, Output
from nn_core.runtime.model import Model


def named_model(graph: Graph, front: Front, output_names: Sequence[str]) -> Model:
    """An output with a value for each particle becomes a sequence. One for each pair is left out."""
    changes: dict[Node, Node | dict[str, object]] = {
        node: {
            name: front.resized(value)
            for name, value in node.arguments().items()
            if sizes_among([value]) or isinstance(value, Length)
        }
        for node in graph.nodes
    }
    new = rewritten((output.node for output in graph.outputs.values()), changes | front.tensors)
    found = {name: _output(output, new[output.node], front) for name, output in graph.outputs.items()}
    outputs = {name: output for name, output in found.items() if output}
    if not outputs:
        raise LoadError("none of its outputs has a value for each object, or for each step of a sequence")
    return Model(_labelled(outputs, output_names), graph.metadata, front.inputs)


def _output(output: Output, node: Node, front: Front) -> Output | None:
    assert output.kind is not None
    shape = output.kind.shape
    free = [axis for axis, size in enumerate(shape) if isinstance(size, Size)]
    sizes = tuple(map(front.size, shape))
    if len(free) == 1 and shape[free[0]] in front.steps:
        others = (axis for axis in range(len(shape)) if axis not in free)
        steps = ops.Rearrange(_spelt_out(node, sizes), (), (*free, *others), 1)
        return Output(ops.Unpadded(steps, front.steps[shape[free[0]]]))
    if sizes_among(sizes):
        return None
    if output.kind.dtype == "float32" and sizes == (product(sizes),) and not node.axes:
        return Output(node)
    return Output(node, kind=replace(output.kind, shape=sizes, batched=True))


def _spelt_out(node: Node, shape: tuple[Dim, ...]) -> Node:
    """With one column, and these axes."""
    rank = len(node.axes) + 1
    return ops.Reshape(ops.Rearrange(node, (node.width,), tuple(range(rank)), rank), shape)


def _labelled(outputs: dict[str, Output], names: Sequence[str]) -> dict[str, Output]:
    """The names are those of the first output's columns, or of those of the first few in turn."""
    labelled, rest = {}, tuple(names)
    for name, output in outputs.items():
        if output.node.axes or output.node.width > len(rest):
            break
        labelled[name], rest = replace(output, labels=rest[: output.node.width]), rest[output.node.width :]
    return outputs if rest else outputs | labelled
