"""The core's activations in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from nn_core.ops import Activation


def activate(activation: Activation, x: Tensor) -> Tensor:
    match activation.function:
        case "linear":
            return x
        case "hard_sigmoid":  # Not torch's own, whose slope is 1/6.
            return functional.hardtanh(0.2 * x + 0.5, 0.0, 1.0)
        case "elu":
            return functional.elu(x, activation.alpha)
        case "leaky_relu":
            return functional.leaky_relu(x, activation.alpha)
        case "swish":
            return functional.silu(x) if activation.alpha == 1 else x * torch.sigmoid(activation.alpha * x)
    result: Tensor = getattr(torch, activation.function)(x)
    return result
