"""Small torch networks of each family that hltml imports, with sizes and spellings drawn from a seed.

network = FAMILIES["edge_convolution"](np.random.default_rng(0))
model = imported(network.exported())
model(network.feed(rng, objects=3, length=12))
"""

import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

FAMILIES = {}
LENGTH = 12  # Of the example that is traced, and so of a model whose length is fixed.


def normal(rng, shape):
    return rng.normal(size=shape).astype(np.float32)


def counts(rng, objects, length):
    return rng.integers(1, length + 1, objects)


def mask(rng, shape):
    """Ones for each object's first slots, along the last axis."""
    present = np.arange(shape[-1]) < counts(rng, shape[0], shape[-1])[:, None]
    return present.reshape(shape).astype(np.float32)


def four_vectors(rng, shape):
    momentum = normal(rng, (shape[0], 3, shape[2]))
    return np.concatenate([momentum, np.sqrt((momentum**2).sum(1, keepdims=True) + 0.5)], 1)


def integers(stop):
    return lambda rng, shape: rng.integers(0, stop, shape)


@dataclass(frozen=True)
class Argument:
    """An input. In its shape, "objects" and "length" stand for the axes that can be free."""

    shape: tuple
    draw: Callable = normal


class Wrapped(nn.Module):
    def __init__(self, function, layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs)


class Network:
    """A function of the arguments, which uses the layers. ``any_length``: it takes lengths but `LENGTH`."""

    def __init__(self, function, layers, any_length=True, **arguments):
        self.module, self.arguments, self.any_length = Wrapped(function, layers).eval(), arguments, any_length
        for layer in self.module.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.3)
                layer.running_var.uniform_(0.5, 2)
            if "Norm" in type(layer).__name__:
                for parameter in layer.parameters():
                    parameter.data += 0.2 * torch.randn_like(parameter)

    def feed(self, rng, objects=1, length=LENGTH):
        sizes = {"objects": objects, "length": length, "edges": 3 * length + 1}
        feed = {}
        for name, argument in self.arguments.items():
            shape = tuple(sizes.get(size, size) for size in argument.shape)
            draw = integers(length) if argument.draw == "places" else argument.draw
            feed[name] = counts(rng, objects, length) if draw == "counts" else draw(rng, shape)
        return feed

    def __call__(self, feed):
        with torch.no_grad():
            return {"y": self.module(*map(torch.from_numpy, feed.values())).numpy()}

    def exported(self, dynamo=False, free=("objects", "length"), path=None, **options):
        """The ONNX file. If the objects are not free there is one."""
        free = {*free, *["edges"] * ("length" in free)} - (set() if self.any_length else {"length"})
        feed = self.feed(np.random.default_rng(0), 3 if "objects" in free else 1)
        example = tuple(map(torch.from_numpy, feed.values()))
        axes = {
            name: {axis: size for axis, size in enumerate(argument.shape) if size in free}
            for name, argument in self.arguments.items()
        }
        options |= {"input_names": list(feed), "output_names": ["y"], "dynamo": dynamo}
        if dynamo:
            options |= {"dynamic_shapes": (tuple(axes.values()),), "verbose": False}
        else:
            options = {"dynamic_axes": axes, "opset_version": 17} | options
        file = path or (None if dynamo else io.BytesIO())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The exporters warn of their own workings.
            program = torch.onnx.export(self.module, example, file, **options)
        if path:
            return path.read_bytes()
        return program.model_proto.SerializeToString() if dynamo else file.getvalue()


def family(build):
    def seeded(rng):
        torch.manual_seed(int(rng.integers(2**31)))
        return build(rng)

    FAMILIES[build.__name__] = seeded
    return seeded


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


def nearest(points, k, spelling):
    """The places of each point's neighbours, from (objects, coordinates, points)."""
    if spelling == "differences":
        distances = (points.unsqueeze(3) - points.unsqueeze(2)).pow(2).sum(1)
        return distances.topk(k + 1, dim=-1, largest=False)[1][:, :, 1:]
    squares = (points**2).sum(1, keepdim=True)
    closeness = 2 * points.transpose(2, 1) @ points - squares - squares.transpose(2, 1)
    return closeness.topk(k + 1, dim=-1)[1][:, :, 1:]


def neighbours(x, places, spelling):
    """From (objects, channels, points) to (objects, channels, points, k)."""
    (objects, channels, points), k = x.shape, places.size(2)
    if spelling == "gather":
        return x.gather(2, places.reshape(objects, 1, -1).expand(-1, channels, -1)).view(
            -1, channels, points, k
        )
    if spelling == "pairs":
        return x.transpose(1, 2)[torch.arange(objects).view(-1, 1, 1), places].permute(0, 3, 1, 2)
    flat = (places + torch.arange(objects).view(-1, 1, 1) * points).view(-1)
    if spelling == "rows":
        found = x.transpose(2, 1).reshape(-1, channels)[flat, :]
        return found.view(objects, points, k, channels).permute(0, 3, 1, 2)
    return x.transpose(0, 1).reshape(channels, -1)[:, flat].view(channels, objects, points, k).transpose(1, 0)


@family
def edge_convolution(rng):
    """As ParticleNet. Padded slots are moved far away, so that they are no one's first neighbours."""
    features, k, largest = size(rng, 3, 9), size(rng, 2, 5), one_of(rng, False, False, True)
    search, fetch = one_of(rng, "products", "differences"), one_of(rng, "rows", "columns", "gather", "pairs")
    widths = [features, *(size(rng, 8) for _ in range(size(rng, 1, 3)))]
    steps = list(pairwise(widths))
    edges = [pointwise(2, 2 * a, *[b] * size(rng, 1, 3)) for a, b in steps]
    shortcuts = [pointwise(1, a, b, function=nn.Identity) for a, b in steps]
    norm, fusion, head = nn.BatchNorm1d(features), pointwise(1, sum(widths[1:]), 24), perceptron(rng, 24, 4)

    def forward(points, x, present):
        points, x, shift, found = points * present, norm(x * present) * present, (present == 0) * 1e9, []
        for edge, shortcut in zip(edges, shortcuts, strict=True):
            others = neighbours(x, nearest(points + shift, k, search), fetch)
            own = x.unsqueeze(3).repeat(1, 1, 1, k)
            messages = edge(torch.cat([own, others - own], 1))
            points = x = (shortcut(x) + (messages.amax(3) if largest else messages.mean(3))).relu() * present
            found.append(x)
        x = fusion(torch.cat(found, 1)) * present
        return head(x.sum(2) / present.sum(2).clamp(min=1)).softmax(1)

    return Network(
        forward,
        [*edges, *shortcuts, norm, fusion, head],
        points=Argument(("objects", 2, "length")),
        x=Argument(("objects", features, "length")),
        present=Argument(("objects", 1, "length"), mask),
    )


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


@family
def graph_network(rng):
    """Messages along the edges of one graph, and a score for each edge."""
    features, width = size(rng, 2, 9), size(rng)
    spelling = one_of(rng, "scatter_add", "index_add", "amax", "mean")
    front, message = perceptron(rng, features, width), perceptron(rng, 2 * width, width)
    update, head, rounds = perceptron(rng, 2 * width, width), nn.Linear(2 * width, 1), size(rng, 1, 3)

    def collected(x, to, messages):
        zeros, places = torch.zeros_like(x), to[:, None].expand(-1, width)
        if spelling == "index_add":
            return zeros.index_add(0, to, messages)
        if spelling == "amax":
            return zeros.scatter_reduce(0, places, messages, "amax")
        sums = zeros.scatter_add(0, places, messages)
        number = torch.zeros_like(x[:, 0]).scatter_add(0, to, torch.ones_like(messages[:, 0]))
        return sums / number.clamp(min=1)[:, None] if spelling == "mean" else sums

    def forward(nodes, edges):
        x, (start, end) = front(nodes), edges
        for _ in range(rounds):
            messages = message(torch.cat([x[start], x.index_select(0, end)], 1))
            x = x + update(torch.cat([x, collected(x, end, messages)], 1))
        return head(torch.cat([x[start], x[end]], 1)).squeeze(-1).sigmoid()

    arguments = {"nodes": Argument(("length", features)), "edges": Argument((2, "edges"), "places")}
    return Network(forward, [front, message, update, head], **arguments)
