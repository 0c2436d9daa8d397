"""Layers of random sizes and kinds."""

from itertools import pairwise

from torch import nn


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def size(rng, low=3, high=40):
    return int(rng.integers(low, high + 1))


def activation(rng):
    kinds = nn.ReLU, nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.ELU, nn.SELU, nn.LeakyReLU, nn.PReLU, nn.Mish
    return one_of(rng, *kinds, nn.Softplus, nn.Hardswish, lambda: nn.GELU("tanh"))()


def perceptron(rng, inputs, outputs, norms=(nn.LayerNorm, nn.Identity)):
    layers = []
    for width in [size(rng) for _ in range(size(rng, 1, 2))]:
        layers += [nn.Linear(inputs, width), one_of(rng, *norms)(width), activation(rng), nn.Dropout(0.1)]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def pointwise(dimensions, *widths, function=nn.ReLU):
    """Layers on channels that come first, each with a batch normalisation."""
    convolution, norm = (nn.Conv1d, nn.BatchNorm1d) if dimensions == 1 else (nn.Conv2d, nn.BatchNorm2d)
    layers = [(convolution(a, b, 1), norm(b), function()) for a, b in pairwise(widths)]
    return nn.Sequential(*(layer for group in layers for layer in group))
