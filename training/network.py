"""Any graph of the core as a torch module, so that an architecture is written only once."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from nn_core import Error, Ragged
from nn_core.agreement import require_agreement
from nn_core.ops import LINEAR, Activate, Attention, Concat, Dense, Node, ordered
from nn_core.ops.node import Array
from nn_core.ops.rewrite import rewritten
from training.batches import Batch, Feed
from training.examples import Examples
from training.initial import parameters
from training.layers import apply, dropped

# Weights, then biases and gains: the dimensions of the two groups of parameters.
_RANKS = (2, 1)


class Network(torch.nn.Module):
    """The part of a graph that depends on weights.

    Attributes
    ----------
    front : the parameter-free nodes that this part reads. The core computes them, in a `Feed`.
    matrices, vectors : all weights, and all biases and gains, each in one flat tensor. An optimiser step is
        then a few calls however many layers there are.
    """

    def __init__(self, graph: Node, dropout: float = 0.0, input_dropout: float = 0.0) -> None:
        super().__init__()
        self._graph = graph
        self._body: dict[Node, tuple[Node, ...]] = {}
        for node in ordered([graph]):
            # Pairs and padding are made for each batch: a whole sample of them would fill the memory.
            if parameters(node) or node.axes or any(source in self._body for source in node.sources):
                self._body[node] = node.sources
        if not self._body or graph.steps:
            raise Error("a graph to train needs weights, and must give one row for each object")
        read = (source for sources in self._body.values() for source in sources)
        self.front = tuple(dict.fromkeys(source for source in read if source not in self._body))
        self._dropout = {node: dropout for node in self._body if dropout and self._is_hidden(node)}
        self._dropout |= {node: input_dropout for node in self.front if input_dropout and self._is_read(node)}

        found = [(node, name, array) for node in self._body for name, array in parameters(node).items()]
        self._groups = [[entry for entry in found if entry[2].ndim == rank] for rank in _RANKS]
        flat = [np.concatenate([[], *(array.ravel() for _, _, array in group)]) for group in self._groups]
        self.matrices, self.vectors = (torch.nn.Parameter(torch.from_numpy(f).float()) for f in flat)

    def forward(self, batch: Batch) -> Tensor:
        own = self._parameters_by_node()
        values = {node: self._dropped(node, x) for node, x in zip(self.front, batch.values, strict=True)}
        for node, sources in self._body.items():
            value = apply(node, [values[source] for source in sources], own[node], batch.packings)
            values[node] = self._dropped(node, value)
        return values[self._graph]

    def trained(self) -> dict[Node, dict[str, Array]]:
        """The present parameters of each node, as `rewritten` takes them."""
        return {
            node: {name: tensor.numpy(force=True) for name, tensor in own.items()}
            for node, own in self._parameters_by_node().items()
        }

    def graph(self) -> Node:
        """The graph with the present parameters."""
        return rewritten([self._graph], self.trained())[self._graph]

    def _parameters_by_node(self) -> dict[Node, dict[str, Tensor]]:
        own: dict[Node, dict[str, Tensor]] = defaultdict(dict)
        for flat, group in zip((self.matrices, self.vectors), self._groups, strict=True):
            pieces = flat.split_with_sizes([array.size for _, _, array in group])
            for (node, name, array), piece in zip(group, pieces, strict=True):
                own[node][name] = piece.view(array.shape) if array.ndim > 1 else piece
        return own

    def _dropped(self, node: Node, x: Tensor) -> Tensor:
        return dropped(x, self._dropout[node]) if self.training and node in self._dropout else x

    def _is_read(self, node: Node) -> bool:
        """Whether it goes into a layer, unlike a mask or a constant."""
        readers = (other for other, sources in self._body.items() if node in sources)
        return any(parameters(other) or isinstance(other, Concat) for other in readers)

    def _is_hidden(self, node: Node) -> bool:
        active = isinstance(node, Dense | Activate) and node.activation != LINEAR
        weighted = (other for other, sources in self._body.items() if node in sources and parameters(other))
        return (active or isinstance(node, Attention)) and any(weighted)


def predict(graph: Node, inputs: Mapping[str, Array | Ragged]) -> Array:
    """What torch makes of the graph, shape (n, k). An object with NaN or infinity in its inputs gives NaN."""
    network, count = Network(graph).eval(), len(next(iter(inputs.values())))
    results = np.full((count, graph.width), np.nan, np.float32)
    feed = Feed(network.front, Examples(inputs, np.zeros(count)), torch.device("cpu"))
    with torch.no_grad():
        for batch in feed.batches(1024):
            results[batch.rows] = network(batch).numpy()
    return results


def check_against_torch(
    saved: Array, graph: Node, inputs: Mapping[str, Array | Ragged], tolerance: float = 1e-4
) -> float:
    """Return the worst difference between a saved model's scores and torch's; raise if it is too large.

    Objects that torch cannot score are left out, since the saved model may have a fallback for them.

    Parameters
    ----------
    saved : shape (n,) or (n, k); what the file that was written gives on ``inputs``
    graph : the trained graph that went into that file
    """
    expected = predict(graph, inputs)
    scored = ~np.isnan(expected).any(axis=1)
    found, wanted = ({"score": np.reshape(side, expected.shape)[scored]} for side in (saved, expected))
    return require_agreement(found, wanted, tolerance, "the saved model and the trained network")
