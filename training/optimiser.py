"""AdamW on one flat buffer, with gradient clipping and a moving average of the weights.

``torch.optim`` would do, but it imports the compiler stack, which takes longer than a small training does.
"""

import math

import torch
from torch import Tensor

from training.network import Network
from training.settings import TrainingSettings
from training.team import ALONE, Team

BETAS = 0.9, 0.99
EPSILON = 1e-8
# A rare huge gradient, from a heavy event weight or a ReLU cell that runs away, would stall Adam for long.
MAX_GRADIENT_NORM = 2.0
WARM_UP = 0.04
# The average looks back over about this share of the steps taken so far.
AVERAGING_WINDOW = 0.05


def schedule(done: float) -> float:
    """The share of the peak learning rate, when this share of the training is done."""
    return min(done / WARM_UP, 1.0) * (1 + math.cos(math.pi * done)) / 2


class Optimiser:
    """Owns a network's parameters, which become views of ``weights``."""

    def __init__(self, network: Network, settings: TrainingSettings, team: Team = ALONE) -> None:
        self._team = team
        self._settings, self._parameters = settings, (network.matrices, network.vectors)
        start = torch.cat(self._parameters).detach()
        self.state = torch.stack([start, start, torch.zeros_like(start), torch.zeros_like(start)])
        self.weights, self._average, self._mean, self._square = self.state.unbind()
        self.steps = 0
        self._decayed = self.weights[: len(network.matrices)]
        self.use(self.weights)

    @property
    def result(self) -> Tensor:
        """The weights to validate and to keep."""
        return self._average if self._settings.averaging else self.weights

    def use(self, weights: Tensor) -> None:
        """Make the network compute with these weights."""
        pieces = weights.split_with_sizes([len(parameter) for parameter in self._parameters])
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.data = piece

    def step(self, loss: Tensor, done: float) -> None:
        gradient = torch.cat(torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        self._team.summed(gradient)
        gradient *= (MAX_GRADIENT_NORM / torch.linalg.vector_norm(gradient)).clamp_(max=1)
        gradient += 1e-15  # Or a dead neuron's moments decay into denormal numbers, which are slow.
        self.steps += 1
        rate = self._settings.learning_rate * schedule(done)
        mean_share, square_share = (1 - beta**self.steps for beta in BETAS)
        self._mean.lerp_(gradient, 1 - BETAS[0])
        self._square.lerp_(gradient.square_(), 1 - BETAS[1])
        spread = torch.sqrt(self._square, out=gradient).add_(EPSILON * square_share**0.5)
        self._decayed *= 1 - rate * self._settings.weight_decay
        self.weights.addcdiv_(self._mean, spread, value=-rate * square_share**0.5 / mean_share)
        self._average.lerp_(self.weights, 1 / (1 + AVERAGING_WINDOW * self.steps))
