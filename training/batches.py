"""From examples to ragged torch batches. The core itself computes the network's inputs."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nn_core import Model, Ragged
from nn_core.ops import Concat, Finite, Node
from nn_core.ops.node import Array
from training.examples import RUN, Examples
from training.packing import Packing
from training.team import ALONE, Team

# A sample larger than this is transformed anew in each epoch, one shard of this size at a time.
SHARD_BYTES = 1 << 27


@dataclass(frozen=True)
class Batch:
    """The values of the front nodes, with sequences in the order of their `Packing`."""

    values: list[Tensor]
    packings: dict[Node, Packing]
    targets: Tensor
    weights: Tensor
    rows: Array
    """Which of the examples these are."""
    size: int
    """Of the whole batch, of which this may be one process's share."""


@dataclass(frozen=True)
class Shard:
    """Transformed examples in memory."""

    values: list[Array | Ragged]
    targets: Array
    weights: Array
    rows: Array
    usable: Array
    """The indices of the examples without NaN or infinity."""


class Feed:
    """Batches of the values that the parameter-free ``front`` of a graph takes on some examples."""

    def __init__(self, front: Sequence[Node], examples: Examples, device: torch.device) -> None:
        self._front, self._examples, self._device = front, examples, device
        outputs = {str(place): node for place, node in enumerate(front)}
        self._model = Model(outputs | {"finite": Concat(tuple(map(Finite, front)))})
        self._shard_size = max(int(SHARD_BYTES / self._bytes_per_example()), RUN)
        self._kept = self._shard(examples.chosen) if len(examples) <= self._shard_size else None

        self.count, self.total_weight = 0, 0.0
        digest = hashlib.sha256()
        for shard in self._shards():
            self.count += len(shard.usable)
            self.total_weight += float(shard.weights[shard.usable].sum())
            for values in (*shard.values, shard.targets, shard.weights):
                for array in (values.values, values.offsets) if isinstance(values, Ragged) else (values,):
                    digest.update(np.ascontiguousarray(array).data)
        self.fingerprint = digest.hexdigest()

    def batches(
        self, size: int, rng: np.random.Generator | None = None, team: Team = ALONE
    ) -> Iterator[Batch]:
        """All usable examples, in order or shuffled, with weights that average 1."""
        for shard in self._shards(rng):
            if len(order := rng.permutation(shard.usable) if rng else shard.usable):
                # Even batches: a short last one would take a full step on a noisy gradient.
                for rows in np.array_split(order, -(-len(order) // size)):
                    yield self._batch(shard, rows, team)

    def _bytes_per_example(self) -> float:
        size = 4.0 * np.prod(self._examples.targets.shape[1:])
        for node in (*self._model.inputs.values(), *self._front):
            given = self._examples.inputs.get(node.steps.name) if node.steps else None
            size += (
                4 * node.width * (len(given.values) / max(len(given), 1) if isinstance(given, Ragged) else 1)
            )
        return float(size)

    def _shards(self, rng: np.random.Generator | None = None) -> Iterator[Shard]:
        if self._kept:
            return iter([self._kept])
        return map(self._shard, self._examples.shards(self._shard_size, rng))

    def _shard(self, rows: Array) -> Shard:
        given = self._examples
        results = self._model({name: data[rows] for name, data in given.inputs.items()})
        targets = np.asarray(given.targets[rows], np.float32)
        weights = np.ones(len(rows)) if given.weights is None else np.asarray(given.weights[rows], np.float64)
        finite = results.pop("finite").all(axis=1) & np.isfinite(weights)
        finite &= np.isfinite(targets).all(axis=tuple(range(1, targets.ndim)))
        values = [results[str(place)] for place in range(len(self._front))]
        return Shard(values, targets, weights, rows, np.flatnonzero(finite))

    def _batch(self, shard: Shard, whole: Array, team: Team) -> Batch:
        # A process that is left without a share takes one example, at no weight.
        idle = team.rank >= len(whole)
        rows = whole[:1] if idle else whole[team.rank :: team.size]
        packings: dict[Node, Packing] = {}
        tensors = []
        for node, values in zip(self._front, shard.values, strict=True):
            if isinstance(values, Ragged):
                starts = values.offsets[rows]
                if node.steps not in packings:
                    packings[node.sequence_input] = Packing(values.offsets[rows + 1] - starts, self._device)
                packing = packings[node.sequence_input]
                tensors.append(self._tensor(values.values.take(starts[packing.owner] + packing.step, axis=0)))
            else:
                tensors.append(self._tensor(values.take(rows, axis=0)))
        weights = (shard.weights[rows] * (0 if idle else self.count / self.total_weight)).astype(np.float32)
        targets = self._tensor(shard.targets[rows])
        return Batch(tensors, packings, targets, self._tensor(weights), shard.rows[rows], len(whole))

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)
