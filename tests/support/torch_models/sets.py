"""Dense networks, deep sets and recurrent networks."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from support.torch_models.network import LENGTH, Argument, Network, family, mask
from support.torch_models.parts import one_of, perceptron, pointwise, size


@family
def dense(rng):
    features, width = size(rng), size(rng)
    first = perceptron(rng, features, 2 * width, (nn.BatchNorm1d, nn.LayerNorm))
    second = perceptron(rng, width + features, size(rng, 1, 5))
    last = one_of(rng, nn.Softmax(1), nn.LogSoftmax(1), nn.Sigmoid())

    def forward(x):
        return last(second(torch.cat([functional.glu(first(x.clamp(-2, 2))), x], 1)))

    return Network(forward, [first, second], x=Argument(("objects", features)))


@family
def deep_set(rng):
    """As DIPS, with padding that is known by its zeros or by a mask, and a sum or attention to pool."""
    features, width, pooling = size(rng, 2, 9), size(rng), one_of(rng, "sum", "mean", "max", "attention")
    each, gate, head = perceptron(rng, features, width), nn.Linear(width, 1), perceptron(rng, width + 2, 3)

    def forward(jet, tracks, present):
        tracks = tracks * present[..., None]
        real = (tracks != 0).any(-1, keepdim=True)
        x = each(tracks)
        if pooling == "max":
            pooled = x.masked_fill(~real, -math.inf).amax(1)
        elif pooling == "attention":
            pooled = (gate(x).masked_fill(~real, -math.inf).softmax(1) * x).sum(1)
        else:
            pooled = (x * real).sum(1) / (real.sum(1) if pooling == "mean" else 1)
        return head(torch.cat([pooled, jet], -1)).softmax(-1)

    return Network(
        forward,
        [each, gate, head],
        jet=Argument(("objects", 2)),
        tracks=Argument(("objects", "length", features)),
        present=Argument(("objects", "length"), mask),
    )


def recurrent_layer(rng, features):
    width, both = size(rng), one_of(rng, False, True)
    kind = one_of(rng, nn.LSTM, nn.LSTM, nn.GRU, nn.GRU, nn.RNN)
    return kind(features, width, size(rng, 1, 2), batch_first=True, bidirectional=both), width * (1 + both)


@family
def recurrent(rng):
    """As DeepJet: convolutions of width 1, and then a recurrent layer that may start from the end."""
    features, channels, backwards = size(rng, 2, 9), size(rng, 2, 9), one_of(rng, False, True)
    front, (layer, width) = pointwise(1, features, size(rng), channels), recurrent_layer(rng, channels)
    head, last = perceptron(rng, width, 4), one_of(rng, lambda x: x[:, -1], lambda x: x.mean(1))

    def forward(x):
        x = front(x.transpose(1, 2)).transpose(1, 2)
        return head(last(layer(x.flip(1) if backwards else x)[0])).softmax(1)

    return Network(forward, [front, layer, head], x=Argument(("objects", "length", features)))


@family
def packed_recurrent(rng):
    features = size(rng, 2, 9)
    layer, width = recurrent_layer(rng, features)
    head = nn.Linear(width, 2)

    def forward(x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=True)
        steps, state = layer(packed)
        state = state[0] if isinstance(state, tuple) else state
        last = torch.cat([state[-2], state[-1]], 1) if layer.bidirectional else state[-1]
        return head(last + nn.utils.rnn.pad_packed_sequence(steps, batch_first=True)[0].sum(1))

    class Sorted(Network):
        def feed(self, rng, objects=1, length=LENGTH):
            feed = super().feed(rng, objects, length)
            return feed | {"lengths": np.sort(feed["lengths"])[::-1].copy()}

    arguments = {"x": Argument(("objects", "length", features)), "lengths": Argument(("objects",), "counts")}
    return Sorted(forward, [layer, head], **arguments)
