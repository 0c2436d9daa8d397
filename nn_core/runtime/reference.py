"""The float64 reference: runs each operation's plain NumPy definition."""

from typing import Any

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.feeds import Feed
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.results import blank, finished


def reference(model: Graph, inputs: Data) -> Results:
    """What ``model(inputs)`` computes, in float64 and with none of the kernels' code."""
    if model.tensors:
        feed, computed = Feed(model, inputs), []
        for call in feed.calls:
            computed.append(feed.blank(call, np.float64))
            given: dict[Any, Any] = {
                node: x.astype(np.float64) for node, x in zip(model.tensors, call.arrays, strict=True)
            }
            _fill(model, Evaluation(given, free=call.free), computed[-1])
        return feed.results(computed)
    nodes = list(model.inputs.values())
    data: dict[Any, Any] = dict(zip(nodes, gather(nodes, inputs, np.float64), strict=True))
    results = blank(model, len(data[nodes[0]]), data, np.float64)
    _fill(
        model, Evaluation(data), [out.values if isinstance(out, Ragged) else out for out in results.values()]
    )
    return finished(model, results)


def _fill(model: Graph, batch: Evaluation, outputs: list[Array]) -> None:
    alone = model.has_free_axes
    parts = (batch.subset(np.array([index])) for index in range(len(batch))) if alone else [batch]
    written = [0] * len(outputs)
    with np.errstate(all="ignore"):
        for part in parts:
            for node in model.counters:
                part.value(node)
            for number, output in enumerate(model.outputs.values()):
                values = part.value(output.node).ravel()
                outputs[number].reshape(-1)[written[number] : written[number] + len(values)] = values
                written[number] += len(values)
