"""onnxruntime on a foreign file, for all that a `ForeignModel` takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.errors import InputError
from nn_core.onnx.foreign import ForeignModel, with_columns
from nn_core.ops.node import Array
from nn_core.ops.sizes import Size
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.feeds import Call, Feed
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.results import blank, finished

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Tensors = dict[str, Array]


def single_feeds(model: ForeignModel, data: Data) -> Iterator[Tensors]:
    """For each object, the tensors as the file has them."""
    if model.is_named(data):
        yield from model.front(model.masks_in(data)).feeds(data)
    else:
        for call in Feed(model, data).calls:
            yield from _singles(model, call)


def _singles(model: Graph, call: Call) -> Iterator[Tensors]:
    for index in range(len(call)):
        yield {
            node.name: x[index : index + 1] if node.kind.batched else x[index, ...]
            for node, x in zip(model.tensors, call.arrays, strict=True)
        }


@dataclass(frozen=True)
class ForeignSession:
    """A file whose batch is fixed, or that has none, is run once for each object."""

    model: ForeignModel
    session: "InferenceSession"

    @property
    def takes_batches(self) -> bool:
        batched = all(node.kind.batched for node in self.model.tensors)
        return batched and not any(isinstance(info.shape[0], int) for info in self.session.get_inputs())

    def __call__(self, data: Data) -> Results:
        if self.model.is_named(data):
            return self._named(data)
        feed, whole, computed = Feed(self.model, data), self.takes_batches, []
        for call in feed.calls:
            if whole and len(call):
                returned = [self._run(dict(zip(self.model.inputs, call.arrays, strict=True)))]
            else:
                returned = [self._run(one) for one in _singles(self.model, call)]
            computed.append(
                [
                    np.reshape([results[name] for results in returned], room.shape).astype(np.float32)
                    for name, room in zip(self.model.outputs, feed.blank(call), strict=True)
                ]
            )
        return feed.results(computed)

    def _run(self, tensors: Tensors) -> Results:
        names = list(self.model.outputs)
        try:
            return dict(zip(names, self.session.run(names, tensors), strict=True))
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            if not type(error).__module__.startswith("onnxruntime"):
                raise
            raise InputError(f"onnxruntime refuses these inputs: {error}") from None

    def _named(self, data: Data) -> Results:
        named = self.model.named(self.model.masks_in(data))
        nodes = list(named.inputs.values())
        given = dict(zip(nodes, gather(nodes, data, np.float32), strict=True))
        returned = [self._run(one) for one in single_feeds(self.model, data)]
        results = blank(named, len(returned), {n: x for n, x in given.items() if isinstance(x, Ragged)})
        for name, room in results.items():
            parts, kind = [one[name] for one in returned], self.model.outputs[name].kind
            if not isinstance(room, Ragged):
                room[...] = np.reshape(parts, room.shape)
                continue
            assert kind is not None
            axis = kind.batched + [isinstance(size, Size) for size in kind.shape].index(True)
            for part, first, count in zip(parts, room.offsets, room.counts, strict=False):
                rows = room.values[first : first + count]
                rows[...] = np.moveaxis(part, axis, 0)[:count].reshape(rows.shape)
        return with_columns(named, finished(named, results))
