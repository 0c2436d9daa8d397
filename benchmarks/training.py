"""An epoch of the tau network, against the loop that most people would write."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.harness import Row, agree, race
from nn_core import Ragged, ops
from nn_core.ragged import offsets_of
from tauid.networks import bare_network
from tauid.settings import Architecture
from training.examples import Examples
from training.initial import initialised
from training.loop import fit
from training.network import predict
from training.settings import TrainingSettings

CANDIDATES = 20_480
BATCH = 256
LIMITS = {"tracks": 10, "clusters": 6}


class Padded(nn.Module):
    """The same network, with the same weights, from torch's own layers."""

    def __init__(self, graph: ops.Node) -> None:
        super().__init__()
        self.head, merged = chain(graph.sources[0])
        self.tracks, self.clusters, self.scalar = (chain(part)[0] for part in merged.sources)

    def forward(self, scalar: Tensor, *sequences: Tensor) -> Tensor:
        parts = []
        for branch, x, lengths in zip(
            (self.tracks, self.clusters), sequences[:2], sequences[2:], strict=True
        ):
            for layer in branch:
                x = layer(x)[0] if isinstance(layer, nn.LSTM) else layer(x)
            parts.append(x[torch.arange(len(x)), lengths - 1])
        return self.head(torch.cat([*parts, self.scalar(scalar)], 1))[:, 0]


def chain(node: ops.Node) -> tuple[nn.Sequential, ops.Node]:
    """The unbranched run of layers that ends in a node, and the node that it starts from."""
    layers: list[nn.Module] = []
    while len(node.sources) == 1:
        if isinstance(node, ops.Dense):
            layers[:0] = [
                linear := nn.Linear(*node.weights.shape),
                *[nn.ReLU()] * (node.activation == ops.RELU),
            ]
            linear.load_state_dict({"weight": torch.tensor(node.weights.T), "bias": torch.tensor(node.bias)})
        elif isinstance(node, ops.Recurrent):
            layers.insert(0, lstm := nn.LSTM(node.x.width, node.width, batch_first=True))
            arrays = node.weights.T, node.recurrent.T, node.bias, 0 * node.bias
            lstm.load_state_dict(dict(zip(lstm.state_dict(), map(torch.tensor, arrays), strict=True)))
        (node,) = node.sources
    return nn.Sequential(*layers), node


def plain_epoch(network: Padded, tensors: list[Tensor]) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for *inputs, labels in DataLoader(TensorDataset(*tensors), BATCH, shuffle=True):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(*inputs), labels).backward()
        optimiser.step()


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    inputs = {"scalar": rng.normal(size=(CANDIDATES, 9)).astype(np.float32)}
    for (name, limit), mean, width in zip(LIMITS.items(), (5, 4.3), (9, 7), strict=True):
        offsets = offsets_of(rng.poisson(mean, CANDIDATES).clip(1, limit))
        inputs[name] = Ragged(rng.normal(size=(offsets[-1], width)).astype(np.float32), offsets)
    labels = (inputs["scalar"][:, 0] > rng.normal(size=CANDIDATES)).astype(np.float32)
    padded, lengths = [inputs[name].padded() for name in LIMITS], [inputs[name].counts for name in LIMITS]
    tensors = [torch.from_numpy(array) for array in (inputs["scalar"], *padded, *lengths, labels)]

    graphs = {cell: bare_network(Architecture(kind="rnn", cell=cell)) for cell in ("tanh", "atlas")}
    start = initialised(graphs["tanh"], 0)
    peer = Padded(start)
    with torch.no_grad():
        agree(predict(start, inputs), peer(*tensors[:-1]).sigmoid())

    samples = Examples(inputs, labels), Examples(inputs, labels, rows=np.arange(BATCH))
    settings = TrainingSettings(epochs=1, batch_size=BATCH, threads=1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    ours = [partial(fit, graph, *samples, "binary", settings) for graph in graphs.values()]
    theirs, *times = race(partial(plain_epoch, peer, tensors), *ours)
    torch.set_num_threads(threads)
    for cell, seconds in zip(graphs, times, strict=True):
        yield Row(
            f"an epoch of tau training, {cell} cell, per candidate", seconds / CANDIDATES * 1e6,
            peer="padded nn.LSTM (tanh), DataLoader, fused AdamW", theirs=theirs / CANDIDATES * 1e6, target=2,
            note="5 tracks and 4 clusters on average; ours includes setting up",
        )  # fmt: skip
