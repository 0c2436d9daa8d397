"""The same model, taking its inputs in other units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nn_core import ops
from nn_core.ops.rewrite import rewritten
from nn_core.runtime.model import Model
from nn_core.units import expressed, factor


def in_units(model: Model, units: Sequence[str]) -> Model:
    """The model with each energy and length of its inputs in `units`, such as ``["GeV", "cm"]``.

    One multiplication at the start of the graph converts them. Going back to the first units removes it.
    """
    changes: dict[ops.Node, ops.Node] = {}
    inputs = []
    for node in model.inputs.values():
        ratios = [factor(expressed(c.unit, units), c.unit) or 1.0 for c in node.columns]
        if all(ratio == 1 for ratio in ratios):
            inputs.append(node)
            continue
        columns = (
            ops.Variable(c.name, expressed(c.unit, units), c.low and c.low / ratio, c.high and c.high / ratio)
            for c, ratio in zip(node.columns, ratios, strict=True)
        )
        inputs.append(new := replace(node, columns=tuple(columns)))
        replaced: ops.Node = node
        match [other for other in model.nodes if node in other.sources]:
            case [ops.Transform() as only] if only.columns == _scaling([c.factor for c in only.columns]):
                if only.width == node.width:
                    replaced, ratios = only, [c.factor * r for c, r in zip(only.columns, ratios, strict=True)]
        changes[replaced] = new if np.allclose(ratios, 1) else ops.Transform(new, _scaling(ratios))
    if not changes:
        return model
    nodes = rewritten([output.node for output in model.outputs.values()], changes)
    outputs = {name: replace(output, node=nodes[output.node]) for name, output in model.outputs.items()}
    return Model(outputs, model.metadata, tuple(inputs))


def _scaling(factors: Sequence[float]) -> tuple[ops.Column, ...]:
    return tuple(ops.Column(index, factor=each) for index, each in enumerate(factors))
