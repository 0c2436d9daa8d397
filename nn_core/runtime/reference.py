"""The float64 reference: runs each operation's plain NumPy definition."""

from __future__ import annotations

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.graph import Graph, Results


def reference(model: Graph, inputs: Data) -> Results:
    """What ``model(inputs)`` computes, in float64 and with none of the kernels' code."""
    nodes = list(model.inputs.values())
    batch = Evaluation(dict(zip(nodes, gather(nodes, inputs, np.float64), strict=True)))
    results: Results = {}
    with np.errstate(all="ignore"):
        for name, output in model.outputs.items():
            value = np.array(batch.value(output.node))
            results[name] = (
                Ragged(value, offsets_of(batch.lengths(output.node))) if output.node.steps else value
            )
    return results
