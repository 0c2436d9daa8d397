"""Python's data as the arguments of ``N_run``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nn_core.ops.node import Array
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.feeds import Feed
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.results import blank, finished


@dataclass(frozen=True)
class Arguments:
    """Of one call: the values, offsets and shape of each input, and room for each output."""

    objects: int
    inputs: Sequence[tuple[Array, Array | None, Array | None]]
    outputs: Sequence[Array]

    @cached_property
    def _table(self) -> Array:
        arrays = [*(array for parts in self.inputs for array in parts), *self.outputs]
        return np.array([0 if array is None else array.ctypes.data for array in arrays], np.uintp)

    @property
    def addresses(self) -> tuple[int, int]:
        """Of the C arrays ``inputs`` and ``outputs``, which last as long as this object."""
        return self._table.ctypes.data, self._table[-len(self.outputs) :].ctypes.data


def arguments_for(model: Graph, data: Data) -> tuple[list[Arguments], Callable[[], Results]]:
    """The calls that score ``data``, and a function that gives the results once they have been made."""
    if model.tensors:
        feed, calls = Feed(model, data), []
        for call in feed.calls:
            pairs = zip(model.tensors, call.arrays, strict=True)
            tensors = [(x, None, np.array(x.shape[not node.kind.batched :], np.int64)) for node, x in pairs]
            calls.append(Arguments(len(call), tensors, feed.blank(call)))
        return calls, lambda: feed.results([call.outputs for call in calls])
    nodes = list(model.inputs.values())
    arrays = gather(nodes, data, np.float32)
    sequences = {node: x for node, x in zip(nodes, arrays, strict=True) if isinstance(x, Ragged)}
    results = blank(model, len(arrays[0]), sequences)
    rows = [(x.values, x.offsets, None) if isinstance(x, Ragged) else (x, None, None) for x in arrays]
    room = [x.values if isinstance(x, Ragged) else x for x in results.values()]
    return [Arguments(len(arrays[0]), rows, room)], lambda: finished(model, results)
