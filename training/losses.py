"""What training minimises."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor
from torch.nn import functional

from nn_core import Error
from nn_core.ops import LINEAR, SIGMOID, Activate, Dense, Node, Softmax
from nn_core.ops.rewrite import rewritten

# From a batch's outputs, shape (n, k), and its float32 targets to the loss of each example, shape (n,).
LossFunction = Callable[[Tensor, Tensor], Tensor]
Loss = Literal["binary", "multiclass", "squared_error"] | LossFunction


def binary(logits: Tensor, targets: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, targets.view_as(logits), reduction="none")
    return losses.mean(1)


def shifted_binary(logits: Tensor, targets: Tensor) -> Tensor:
    """The targets' second column is a known part of the logit, which the network then does not learn.

    That does what reweighting does, and lets every example count in full.
    """
    return binary(logits + targets[:, 1:], targets[:, 0])


def multiclass(logits: Tensor, targets: Tensor) -> Tensor:
    """Targets are class numbers, shape (n,), or probabilities, shape (n, k)."""
    return functional.cross_entropy(
        logits, targets.long() if targets.ndim == 1 else targets, reduction="none"
    )


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets.view_as(outputs)).square().mean(1)


def loss_function(loss: Loss) -> LossFunction:
    if callable(loss):
        return loss
    return {"binary": binary, "multiclass": multiclass, "squared_error": squared_error}[loss]


def split_head(graph: Node, loss: Loss) -> tuple[Node, Callable[[Node], Node]]:
    """The node that the loss reads, and a function that turns that node, once trained, into the whole graph.

    The cross-entropies work on logits, where they neither overflow nor lose their gradient.
    """
    sigmoid = loss == "binary" and isinstance(graph, Dense | Activate) and graph.activation == SIGMOID
    if sigmoid and isinstance(graph, Dense):
        return _with_activation(graph, LINEAR), lambda trained: _with_activation(trained, SIGMOID)
    if sigmoid or (loss == "multiclass" and isinstance(graph, Softmax)):
        (logits,) = graph.sources
        return logits, lambda trained: rewritten([graph], {logits: trained})[graph]
    squashed = isinstance(graph, Dense | Activate) and graph.activation != LINEAR
    if loss in ("binary", "multiclass") and (squashed or isinstance(graph, Softmax)):
        ending = "a sigmoid" if loss == "binary" else "a softmax"
        raise Error(f"for the {loss} loss, the graph must end in {ending} or in bare logits")
    return graph, lambda trained: trained


def _with_activation(node: Node, activation: object) -> Node:
    return rewritten([node], {node: {"activation": activation}})[node]
