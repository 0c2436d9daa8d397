"""The weights that training starts from."""

from collections import defaultdict

import numpy as np

from nn_core.ops import Activate, Arithmetic, Dense, LayerNorm, Node, Recurrent, ordered
from nn_core.ops.node import Array
from nn_core.ops.rewrite import rewritten

_RECTIFIERS = ("relu", "leaky_relu", "elu", "swish")


def parameters(node: Node) -> dict[str, Array]:
    """The arguments of a node that training adjusts."""
    return {name: getattr(node, name) for name in node.trainable}


def initialised(graph: Node, seed: int) -> Node:
    """The same graph with fresh float32 weights, scaled so that values keep their size through the layers."""
    rng = np.random.default_rng(seed)
    nodes = ordered([graph])
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for source in node.sources:
            readers[source].append(node)

    fresh: dict[Node, dict[str, Array]] = {}
    for node in nodes:
        if isinstance(node, Dense):
            weights = _uniform(rng, node.weights.shape, _gain(node, readers[node]))
            fresh[node] = {"weights": weights, "bias": np.zeros(node.width, np.float32)}
        elif isinstance(node, Recurrent):
            fresh[node] = _recurrent(rng, node)
        elif isinstance(node, LayerNorm):
            fresh[node] = {"gain": np.ones(node.width, np.float32), "bias": np.zeros(node.width, np.float32)}
    return rewritten([graph], fresh)[graph]


def _gain(node: Dense, readers: list[Node]) -> float:
    activations = [
        node.activation,
        *(reader.activation for reader in readers if isinstance(reader, Activate)),
    ]
    if any(activation.function in _RECTIFIERS for activation in activations):
        return 2**0.5
    # A quiet residual branch lets a deep stack start close to the identity.
    residual = any(isinstance(reader, Arithmetic) and reader.operator == "add" for reader in readers)
    return 0.5 if residual else 1.0


def _uniform(rng: np.random.Generator, shape: tuple[int, ...], gain: float) -> Array:
    limit = gain * np.sqrt(3 / shape[0])
    return rng.uniform(-limit, limit, shape).astype(np.float32)


def _recurrent(rng: np.random.Generator, node: Recurrent) -> dict[str, Array]:
    size = node.width
    rotation, _ = np.linalg.qr(rng.normal(size=(len(node.bias), size)))
    bias = np.zeros(len(node.bias), np.float32)
    if node.cell == "lstm":
        # An open forget gate lets the first steps, the hardest objects, reach the last state.
        bias[size : 2 * size] = 1
    weights = _uniform(rng, node.weights.shape, 0.7)
    return {"weights": weights, "recurrent": rotation.T.astype(np.float32, order="C"), "bias": bias}
