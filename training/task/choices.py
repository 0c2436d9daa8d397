"""Which constituents a model uses, and in which order, if that takes more than a column to sort by.

Training learns from the chosen ones. The model takes all, and chooses with the same arithmetic.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nn_core import Model, Output, Ragged, ops
from nn_core.expressions.graph import Compiler
from nn_core.ops.rewrite import rewritten
from samples.objects.inputs import Inputs
from training.task.settings import Task


@dataclass(frozen=True)
class Choices:
    """By sequence, the node that chooses among the constituents of its input."""

    nodes: Mapping[str, "ops.Filtered"]

    @classmethod
    def of(cls, task: Task, inputs: Mapping[str, ops.Input]) -> "Choices":
        compiler, nodes = Compiler(inputs.values()), {}
        for name in filter(inputs.__contains__, task.choosing):
            own, x = task.sequences[name], inputs[name]
            passes, key = (compiler.columns([text], x) for text in (own.where or "1", own.sort_by or "0"))
            rule = own.where and f"where {own.where}", own.sort_by and f"by falling {own.sort_by}"
            nodes[name] = ops.Filtered(name, x, passes, key, own.limit or 0, ", ".join(filter(None, rule)))
        return cls(nodes)

    @classmethod
    def in_model(cls, model: Model) -> "Choices":
        return cls({node.name: node for node in model.selections if isinstance(node, ops.Filtered)})

    def applied(self, given: Inputs, along: Inputs | None = None) -> Inputs:
        """With the constituents that pass, in their order. `along` has the same ones, and is cut instead."""
        found = dict(along or given)
        for name, node in self.nodes.items():
            model, steps = Model({"passes": node.passes, "key": node.key}), found[name]
            passes, key = (x.values[:, 0] for x in model({n: given[n] for n in model.inputs}).values())
            assert isinstance(steps, Ragged)
            found[name] = steps.where(kept := np.abs(passes) > 0).by_falling(key[kept])
        return found


def with_choices(
    task: Task, outputs: Mapping[str, Output], inputs: Mapping[str, ops.Input]
) -> tuple[dict[str, Output], tuple[ops.Input, ...]]:
    """From a graph of the chosen constituents, the outputs and the inputs of one that takes all."""
    whole = {name: replace(x, limit=0) if name in task.choosing else x for name, x in inputs.items()}
    changes: dict[ops.Node, ops.Node] = {inputs[name]: x for name, x in Choices.of(task, whole).nodes.items()}
    new = rewritten([output.node for output in outputs.values()], changes)
    return {
        name: replace(out, node=ops.Unfiltered(new[out.node]) if out.node.steps in changes else new[out.node])
        for name, out in outputs.items()
    }, tuple(whole.values())
