"""Edge convolutions over nearest neighbours, and messages along given edges."""

from itertools import pairwise

import torch
from torch import nn

from support.torch_models.network import Argument, Network, family, mask
from support.torch_models.parts import one_of, perceptron, pointwise, size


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
def graph_network(rng):
    """Messages along the edges of one graph, and a score for each edge."""
    features, width = size(rng, 2, 9), size(rng)
    spelling = one_of(rng, "scatter_add", "amax", "mean")
    front, message = perceptron(rng, features, width), perceptron(rng, 2 * width, width)
    update, head, rounds = perceptron(rng, 2 * width, width), nn.Linear(2 * width, 1), size(rng, 1, 3)

    def collected(x, to, messages):
        zeros, places = torch.zeros_like(x), to[:, None].expand(-1, width)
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
