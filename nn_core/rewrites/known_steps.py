"""Precomputes the states of recurrent layers that padding alone determines.

A reversed layer meets the padding first, so its first states are the same for every object. They are found
by running the model's own kernels on an object of zeros, and skipping those steps changes no bit.
"""

from collections.abc import Sequence

import numpy as np

from nn_core import ops
from nn_core.errors import InputError
from nn_core.ops import Node
from nn_core.ops.rewrite import rewritten
from nn_core.ops.sizes import sizes_among
from nn_core.ragged import Ragged
from nn_core.rewrites.cost import typical
from nn_core.rewrites.simplify import row_of
from nn_core.runtime.graph import Output
from nn_core.runtime.model import Model


def _nothing(node: ops.Input) -> object:
    if isinstance(node, ops.TensorInput):
        return np.zeros([1, *map(typical, node.kind.shape)], node.kind.dtype)
    return Ragged(np.zeros((0, node.width)), [0, 0]) if node.sequence else np.zeros((1, node.width))


def with_known_steps(roots: Sequence[Node], inputs: tuple[ops.Input, ...]) -> list[Node]:
    layers = [
        node
        for node in ops.ordered(roots)
        if isinstance(node, ops.RecurrentAlong)
        and not sizes_among(node.axes)
        and all(row_of(source) is not None for source in (node.initial, node.lengths))
    ]
    if not layers:
        return list(roots)
    both = [ops.Concat((layer.x, layer)) for layer in layers]
    outputs = {
        str(i): Output(node, kind=ops.TensorType((*node.axes, node.width))) for i, node in enumerate(both)
    }
    try:
        found = Model(outputs, inputs=inputs)({node.name: _nothing(node) for node in inputs})
    except InputError:  # The model takes no such object.
        return list(roots)
    known = (rows.reshape(-1, *rows.shape[-2:])[0] for rows in found.values())
    new = rewritten(roots, {layer: {"known": rows} for layer, rows in zip(layers, known, strict=True)})
    return [new[root] for root in roots]
