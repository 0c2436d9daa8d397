"""Convolutions and pooling, along one axis and two."""

import torch
from torch import nn

from support.torch_models.network import LENGTH, Argument, Network, family
from support.torch_models.parts import activation, one_of, perceptron, size


def convolutions(rng, dimensions, channels):
    convolution, transposed, norm, largest, mean = (
        getattr(nn, f"{name}{dimensions}d")
        for name in ("Conv", "ConvTranspose", "BatchNorm", "MaxPool", "AvgPool")
    )
    groups = one_of(rng, 1, 1, 2, 3)
    first, second = (groups * size(rng, 2, 6) for _ in range(2))
    padding = one_of(rng, "zeros", "zeros", "replicate", "reflect", "circular")
    ceil = one_of(rng, False, True)
    layers = [
        convolution(channels, first, size(rng, 1, 3), padding=1, padding_mode=padding),
        one_of(rng, norm, lambda n: nn.GroupNorm(groups, n))(first),
        activation(rng),
        one_of(rng, largest(2, ceil_mode=ceil), mean(3, 2, 1, count_include_pad=ceil), largest(3, 1, 1)),
        convolution(first, second, 3, size(rng, 1, 2), 2, size(rng, 1, 2), groups),
        activation(rng),
        one_of(
            rng,
            transposed(second, second, 3, 2, 1, size(rng, 0, 1), groups),
            nn.Upsample(scale_factor=2),
            convolution(second, second, 4, padding="same", groups=second),
        ),
    ]
    return nn.Sequential(*layers), second


@family
def convolution_1d(rng):
    features = size(rng, 1, 6)
    layers, channels = convolutions(rng, 1, features)
    head, pool = nn.Linear(channels, 3), one_of(rng, nn.AdaptiveAvgPool1d(1), lambda x: x.max(2)[0], None)

    def forward(x):
        return head(pool(layers(x)).flatten(1)) if pool else layers(x)

    return Network(forward, [layers, head], x=Argument(("objects", features, "length")))


@family
def convolution_2d(rng):
    """With the channels first or, as Keras has them, last."""
    features, high, last = size(rng, 1, 4), size(rng, 5, 9), one_of(rng, False, True)
    layers = convolutions(rng, 2, features)[0].eval()
    head = perceptron(rng, layers(torch.zeros(1, features, high, LENGTH)).numel(), 3)

    def forward(x):
        x = layers(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1) if last else layers(x)
        return head(x.reshape(x.size(0), -1))

    shape = (high, "length", features) if last else (features, high, "length")
    return Network(forward, [layers, head], any_length=False, x=Argument(("objects", *shape)))
