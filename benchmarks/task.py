"""A task's transformer: an epoch against padded torch, and scoring against uproot with onnxruntime."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import numpy as np
import torch
import uproot
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import hltml
import nn_core
from benchmarks.harness import Row, agree, race
from nn_core import Ragged, ops
from nn_core.ragged import offsets_of
from samples.bundled import bundled
from training.examples import Examples
from training.initial import initialised
from training.loop import fit
from training.network import predict
from training.settings import TrainingSettings
from training.task.networks import trunk
from training.task.settings import Architecture

JETS, BATCH, OWN, EACH = 4096, 256, 4, 12
SIZES = Architecture(kind="transformer")
EXAMPLE = Path(__file__).parent.parent / "examples" / "jet_flavour.yaml"


class Padded(nn.Module):
    """The same network from torch's own layers."""

    def __init__(self) -> None:
        super().__init__()
        width, (first, second) = SIZES.width, SIZES.head
        block = nn.TransformerEncoderLayer(
            width, SIZES.heads, 2 * width, 0.0, batch_first=True, norm_first=True
        )
        self.embed = nn.Sequential(nn.Linear(EACH + OWN, width), nn.ReLU(), nn.Linear(width, width))
        self.encoder = nn.TransformerEncoder(
            block, SIZES.depth, nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.gate = nn.Linear(width, 1)
        self.head = nn.Sequential(
            nn.Linear(OWN + width + 1, first),
            nn.ReLU(),
            nn.Linear(first, second),
            nn.ReLU(),
            nn.Linear(second, 3),
        )

    def forward(self, jet: Tensor, tracks: Tensor, present: Tensor) -> Tensor:
        x = self.embed(torch.cat([tracks, jet[:, None].expand(-1, tracks.shape[1], -1)], 2))
        x = self.encoder(x, src_key_padding_mask=~present)
        odds = (3 * self.gate(x).tanh()).exp() * present[..., None]
        count = 2 * ((1 + present.sum(1, keepdim=True)).log10() - 0.7)
        return self.head(torch.cat([jet, (x * odds).sum(1) / (odds.sum(1) + 1), count], 1))

    def copy(self, graph: ops.Node) -> None:
        """Take the graph's weights, whose layers come in the order in which they act."""
        layers: list[object] = [self.embed[0], self.embed[2]]
        for block in self.encoder.layers:
            layers += [
                block.norm1,
                block.self_attn,
                block.self_attn.out_proj,
                block.norm2,
                block.linear1,
                block.linear2,
            ]
        layers += [self.encoder.norm, self.gate, *self.head[::2]]
        for layer, node in zip(layers, (n for n in ops.ordered([graph]) if n.trainable), strict=True):
            for parameter, name in zip(layer.parameters(), node.trainable, strict=False):
                parameter.data = torch.tensor(getattr(node, name).T.copy())


def plain_epoch(network: Padded, tensors: list[Tensor]) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for *inputs, labels in DataLoader(TensorDataset(*tensors), BATCH, shuffle=True):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(*inputs), labels).backward()
        optimiser.step()


def epoch() -> Row:
    rng = np.random.default_rng(0)
    with uproot.open(f"{bundled('jets_marlin.root')}:events") as tree:
        jet = tree["Track_jet"].array()
    lengths = rng.choice(np.concatenate([ak.sum(jet == k, axis=1).to_numpy() for k in (0, 1)]).clip(1), JETS)
    tracks = Ragged(rng.normal(size=(lengths.sum(), EACH)).astype(np.float32), offsets_of(lengths))
    inputs, labels = (
        {"jet": rng.normal(size=(JETS, OWN)).astype(np.float32), "tracks": tracks},
        rng.integers(3, size=JETS),
    )
    nodes = {
        name: ops.Input(name, tuple(ops.Variable(f"x{k}") for k in range(width)), name == "tracks")
        for name, width in (("jet", OWN), ("tracks", EACH))
    }
    graph, peer = initialised(ops.Dense.blank(trunk("transformer", nodes, SIZES)[0], 3), 0), Padded()
    present = np.arange(lengths.max()) < lengths[:, None]
    tensors = [torch.from_numpy(array) for array in (inputs["jet"], tracks.padded(), present, labels)]
    peer.copy(graph)
    agree(predict(graph, inputs), peer(*tensors[:-1]).detach(), 1e-4)

    samples = Examples(inputs, labels), Examples(inputs, labels, rows=np.arange(BATCH))
    ours = partial(
        fit, graph, *samples, "multiclass", TrainingSettings(epochs=1, batch_size=BATCH, threads=1)
    )
    torch.set_num_threads(1)
    theirs, seconds = race(partial(plain_epoch, peer, tensors), ours)
    return Row(
        "an epoch of a task's transformer, per jet", seconds / JETS * 1e6,
        peer="padded nn.TransformerEncoder, DataLoader, fused AdamW", theirs=theirs / JETS * 1e6, target=2,
        note=f"{lengths.mean():.1f} tracks on average, padded to {lengths.max()}; ours includes setting up",
    )  # fmt: skip


def plain_scoring(runtime: nn_core.OnnxRuntime, file: Path, output: Path) -> np.ndarray:
    """Read with uproot, group the tracks with NumPy, run onnxruntime in batches, and write with uproot."""
    own, each = (runtime.model.inputs[name].variables for name in ("Jet", "tracks"))
    with uproot.open(f"{file}:events") as tree:
        events = tree.arrays([*own, *each, "Track_jet"])
    jets = np.column_stack([ak.flatten(events[name]).to_numpy() for name in own])
    owner = ak.flatten(events.Track_jet + offsets_of(ak.num(events[own[0]]))[:-1]).to_numpy()
    order = np.flatnonzero(ak.flatten(events.Track_jet >= 0))
    order = order[np.argsort(owner[order], kind="stable")]
    values = np.column_stack([ak.flatten(events[name]).to_numpy() for name in each]).astype(np.float32)
    tracks = Ragged(values[order], offsets_of(np.bincount(owner[order], minlength=len(jets))))
    batches = (slice(start, start + 64) for start in range(0, len(jets), 64))
    scores = np.concatenate(
        [runtime({"Jet": jets[rows], "tracks": tracks[rows]})["probabilities"] for rows in batches]
    )
    with uproot.recreate(output, compression=uproot.ZSTD(1)) as out:
        out["scores"] = {"p": scores}
    return scores


def scoring(folder: Path) -> Row:
    model, file, output = folder / "model.onnx", folder / "jets.root", folder / "scores.root"
    hltml.train(EXAMPLE, model, overrides=["training.epochs=1"])
    with uproot.open(f"{bundled('jets_sgv.root')}:events") as tree, uproot.recreate(file) as out:
        columns = tree.arrays(filter_name=["Jet_*", "Track_*"], how=dict)
        out.mktree("events", {name: column.type.content for name, column in columns.items()})
        out["events"].extend({name: ak.concatenate([column] * 20) for name, column in columns.items()})
    peer = partial(plain_scoring, nn_core.OnnxRuntime(model), file, folder / "plain.root")
    count = hltml.score(file, model, output).objects
    with uproot.open(f"{output}:scores") as tree:
        agree(tree["p_b"].array(library="np"), peer()[:, 0])
    theirs, ours = race(peer, partial(hltml.score, file, model, output))
    return Row(
        "`hltml score` of examples/jet_flavour.yaml, file to file, per jet", ours / count * 1e6,
        peer="uproot, NumPy and onnxruntime on our file", theirs=theirs / count * 1e6, target=2,
        note=f"{count:,} jets",
    )  # fmt: skip


def rows() -> Iterator[Row]:
    yield epoch()
    with TemporaryDirectory() as folder:
        yield scoring(Path(folder))
