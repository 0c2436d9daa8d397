"""Recurrent layers over packed sequences."""

from collections.abc import Mapping

import torch
from torch import Tensor

from nn_core.ops import Recurrent
from training.activations import activate
from training.packing import Packing


def recur(node: Recurrent, x: Tensor, own: Mapping[str, Tensor], packing: Packing) -> Tensor:
    """The state after each packed row of ``x``."""
    projected = torch.addmm(own["bias"], x, own["weights"])
    if not len(x):
        return projected[:, : node.width]
    return stepwise(node, projected, own["recurrent"], packing)


def stepwise(node: Recurrent, projected: Tensor, recurrent: Tensor, packing: Packing) -> Tensor:
    """Any cell on any device, with the gradient left to autograd."""
    size = node.width
    h = c = projected.new_zeros(packing.sizes[0], size)
    states = []
    for x in torch.split(projected, packing.sizes):
        h, c = h[: len(x)], c[: len(x)]
        if node.cell == "lstm":
            i, f, g, o = torch.addmm(x, h, recurrent).chunk(4, 1)
            c = activate(node.gate, f) * c + activate(node.gate, i) * activate(node.activation, g)
            h = activate(node.gate, o) * activate(node.activation, c)
        elif node.cell == "gru":
            z, r = activate(node.gate, torch.addmm(x[:, :-size], h, recurrent[:, :-size])).chunk(2, 1)
            candidate = activate(node.activation, torch.addmm(x[:, -size:], r * h, recurrent[:, -size:]))
            h = torch.lerp(candidate, h, z)
        else:
            h = activate(node.activation, torch.addmm(x, h, recurrent))
        states.append(h)
    return torch.cat(states)
