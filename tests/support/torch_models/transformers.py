"""Transformers with masks, pair biases and class tokens."""

import math

import torch
from torch import nn
from torch.nn import functional

from support.torch_models.network import Argument, Network, family, four_vectors, integers, mask
from support.torch_models.parts import one_of, perceptron, pointwise, size


@family
def transformer_encoder(rng):
    """torch's own layers, on features and an embedded category, with a class token or a mean."""
    features, heads, token = size(rng, 2, 9), size(rng, 1, 4), one_of(rng, False, True)
    width, function, norm_first = (
        heads * size(rng, 3, 9),
        one_of(rng, "relu", "gelu"),
        one_of(rng, False, True),
    )
    layer = nn.TransformerEncoderLayer(width, heads, size(rng), 0.1, function, 1e-5, True, norm_first)
    encoder = nn.TransformerEncoder(layer, size(rng, 1, 2), enable_nested_tensor=False)
    front, kinds, head = nn.Linear(features, width), nn.Embedding(5, width), nn.Linear(width, 3)
    first = nn.Embedding(1, width)

    def forward(x, kind, present):
        x, padded = front(x) + kinds(kind), present == 0
        if token:
            x = torch.cat([first.weight[None].expand(x.size(0), -1, -1), x], 1)
            padded = torch.cat([torch.zeros_like(padded[:, :1]), padded], 1)
        x = encoder(x, src_key_padding_mask=padded)
        return head(x[:, 0] if token else (x * present[..., None]).sum(1) / present.sum(1, keepdim=True))

    return Network(
        forward,
        [front, kinds, first, encoder, head],
        any_length=False,  # The older exporter writes the example's length into these layers.
        x=Argument(("objects", "length", features)),
        kind=Argument(("objects", "length"), integers(5)),
        present=Argument(("objects", "length"), mask),
    )


class Block(nn.Module):
    """Attention, by torch's function or spelled out, and a gated perceptron."""

    def __init__(self, rng, width, heads):
        super().__init__()
        self.heads, self.spelled_out, hidden = heads, one_of(rng, False, True), size(rng)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.projections, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * hidden), nn.Linear(hidden, width)

    def forward(self, x, bias):
        parts = self.projections(self.norms[0](x)).chunk(3, -1)
        q, k, v = (part.view(x.size(0), x.size(1), self.heads, -1).transpose(1, 2) for part in parts)
        if self.spelled_out:
            logits = q @ k.transpose(2, 3) / math.sqrt(self.out.in_features / self.heads)
            logits = logits.masked_fill(~bias, -1e9) if bias.dtype == torch.bool else logits + bias
            mixed = logits.softmax(-1) @ v
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, bias)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * value)


@family
def transformer(rng):
    """As GN2: the jet's features join each track's, and attention pools the tracks."""
    features, heads = size(rng, 2, 9), size(rng, 1, 4)
    width = heads * size(rng, 3, 16)
    blocks = [Block(rng, width, heads) for _ in range(size(rng, 1, 3))]
    front, gate, head = perceptron(rng, features + 2, width), nn.Linear(width, 1), perceptron(rng, width, 3)

    def forward(jet, tracks, present):
        x = front(torch.cat([tracks, jet[:, None].expand(-1, tracks.size(1), -1)], -1))
        for block in blocks:
            x = block(x, present[:, None, None] > 0)
        weights = gate(x).masked_fill(present[..., None] == 0, -math.inf).softmax(1)
        return head((weights * x).sum(1)).softmax(-1)

    return Network(
        forward,
        [front, *blocks, gate, head],
        jet=Argument(("objects", 2)),
        tracks=Argument(("objects", "length", features)),
        present=Argument(("objects", "length"), mask),
    )


def pair_features(a, b):
    """Logarithms of the angle, the transverse momentum and the mass of pairs of four-vectors."""
    (pt_a, y_a, phi_a), (pt_b, y_b, phi_b) = (
        (
            (p[:, 0] ** 2 + p[:, 1] ** 2).sqrt(),
            0.5 * torch.log((p[:, 3] + p[:, 2]) / (p[:, 3] - p[:, 2]).clamp(min=1e-20)),
            torch.atan2(p[:, 1], p[:, 0]),
        )
        for p in (a, b)
    )
    turn = (phi_a - phi_b + math.pi) % (2 * math.pi) - math.pi
    angle, total = ((y_a - y_b) ** 2 + turn**2).sqrt(), a + b
    mass = total[:, 3] ** 2 - total[:, :3].square().sum(1)
    return torch.stack([angle, torch.minimum(pt_a, pt_b) * angle, mass], 1).clamp(min=1e-2).log()


@family
def particle_transformer(rng):
    """A bias from each pair's kinematics, and a class token that attends to the particles."""
    features, heads = size(rng, 2, 9), size(rng, 1, 4)
    width = heads * size(rng, 3, 16)
    blocks = [Block(rng, width, heads) for _ in range(size(rng, 1, 2))]
    norm, front = nn.BatchNorm1d(features), perceptron(rng, features, width)
    pairs = nn.Sequential(nn.BatchNorm1d(3), pointwise(1, 3, size(rng), heads, function=nn.GELU))
    token, last, head = nn.Embedding(1, width), nn.MultiheadAttention(width, heads), nn.Linear(width, 3)

    def forward(x, vectors, present):
        objects, length, padded = x.size(0), x.size(2), present[:, 0] == 0
        bias = pairs(pair_features(vectors[..., None], vectors[:, :, None]).flatten(2))
        bias = bias.view(objects, heads, length, length).masked_fill(padded[:, None, None], -math.inf)
        x = front(norm(x).transpose(1, 2))
        for block in blocks:
            x = block(x, bias)
        query, x = token.weight[None].expand(1, objects, -1), x.transpose(0, 1)
        return head(last(query, x, x, key_padding_mask=padded)[0][0]).softmax(1)

    return Network(
        forward,
        [norm, front, pairs, *blocks, token, last, head],
        any_length=False,
        x=Argument(("objects", features, "length")),
        vectors=Argument(("objects", 4, "length"), four_vectors),
        present=Argument(("objects", 1, "length"), mask),
    )
