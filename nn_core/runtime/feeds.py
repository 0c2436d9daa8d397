"""The tensors that callers give to a foreign model, and the shapes in which they get its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nn_core.errors import InputError
from nn_core.ops.inputs import TensorInput
from nn_core.ops.node import Array
from nn_core.ops.sizes import Length, value_of
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.results import shape_of, typed


@dataclass(frozen=True)
class Call:
    """Objects of one shape. Each array has the objects as its first axis, whether the file's does or not."""

    arrays: list[Array]
    free: dict[Length, int]

    def __len__(self) -> int:
        return len(self.arrays[0])


class Feed:
    """What a caller gave, checked and cut into calls.

    An input that has no axis for the objects takes many with one more axis in front, or as a `Ragged`.
    """

    def __init__(self, graph: Graph, data: Data) -> None:
        self._graph, nodes = graph, graph.tensors
        if not isinstance(data, Mapping):
            if len(nodes) > 1:
                raise InputError(f"the model has several inputs: pass a mapping with {list(graph.inputs)}")
            data = {nodes[0].name: data}
        if missing := [node.name for node in nodes if node.name not in data]:
            raise InputError(f"the model needs the inputs {missing}; found {list(data)[:12]}")
        given = [_converted(node, data[node.name]) for node in nodes]
        single = [
            not (node.kind.batched or isinstance(x, Ragged) or x.ndim > len(node.kind.shape))
            for node, x in zip(nodes, given, strict=True)
        ]
        arrays = [
            np.expand_dims(x, 0) if one and not isinstance(x, Ragged) else x
            for x, one in zip(given, single, strict=True)
        ]
        if len({len(x) for x in arrays}) > 1:
            sizes = {node.name: len(x) for node, x in zip(nodes, arrays, strict=True)}
            raise InputError(f"the inputs differ in their number of objects: {sizes}")
        self._ragged, self._objects = any(isinstance(x, Ragged) for x in arrays), len(arrays[0])
        self._as_in_file = any(single) or (self._objects == 1 and all(node.kind.batched for node in nodes))
        parts = [slice(i, i + 1) for i in range(self._objects)] if self._ragged else [slice(None)]
        self.calls = [
            _call(nodes, [_part(n, x, part) for n, x in zip(nodes, arrays, strict=True)]) for part in parts
        ]

    def blank(self, call: Call, dtype: type = np.float32) -> list[Array]:
        return [
            np.empty((len(call), *shape_of(out, call.free)), dtype) for out in self._graph.outputs.values()
        ]

    def results(self, computed: Sequence[Sequence[Array]]) -> Results:
        """From each call's outputs. Objects of different lengths give a `Ragged` where an axis is free."""
        results: Results = {}
        for number, (name, output) in enumerate(self._graph.outputs.items()):
            assert output.kind is not None
            parts = [typed(values[number], output.kind.dtype) for values in computed]
            if not self._ragged:
                results[name] = parts[0][0, ...] if self._as_in_file and not output.kind.batched else parts[0]
            elif all(isinstance(size, int) for size in output.kind.shape):
                results[name] = np.concatenate(
                    [np.empty((0, *shape_of(output, {})), output.kind.dtype), *parts]
                )
            else:
                rows = [part.reshape(-1, output.node.width) for part in parts]
                nothing = np.empty((0, output.node.width), output.kind.dtype)
                results[name] = Ragged(np.concatenate([nothing, *rows]), offsets_of([len(r) for r in rows]))
        return results


def free_lengths(nodes: Sequence[TensorInput], shapes: Sequence[Sequence[int]]) -> dict[Length, int]:
    """From shapes as the file has them."""
    pairs = zip(nodes, shapes, strict=True)
    return {
        size.length: shape[axis] for n, shape in pairs for axis, size in n.free_axes.items() if size.length
    }


def _converted(node: TensorInput, data: Data) -> Array | Ragged:
    if isinstance(data, Ragged):
        return data
    try:
        given = np.asarray(data)
        with np.errstate(all="ignore"):
            array = np.require(given, node.kind.dtype, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise InputError(f"input {node.name!r} is not a regular array of numbers: {error}") from None
    if array.dtype.kind != "f" and not np.array_equal(array, given):
        raise InputError(f"input {node.name!r} holds values that are no {node.kind.dtype}")
    if array.ndim - len(node.kind.shape) not in (1, node.kind.batched):
        raise InputError(f"input {node.name!r} has shape {array.shape}; expected {node.kind}")
    return array


def _part(node: TensorInput, data: Array | Ragged, objects: slice) -> Array:
    if not isinstance(data, Ragged):
        return data[objects]
    if len(node.kind.shape) != 2:
        raise InputError(f"input {node.name!r} is {node.kind}, so it takes no Ragged")
    return np.asarray(_converted(node, data[objects].values[None]))


def _call(nodes: Sequence[TensorInput], arrays: list[Array]) -> Call:
    shapes = [x.shape[not node.kind.batched :] for node, x in zip(nodes, arrays, strict=True)]
    free = free_lengths(nodes, shapes)
    for node, x, shape in zip(nodes, arrays, shapes, strict=True):
        if x.shape[1:] != tuple(value_of(size, free) for size in node.kind.shape):
            where = ", ".join(f"{length.name} = {value}" for length, value in free.items())
            raise InputError(
                f"input {node.name!r} has shape {shape}; expected {node.kind}"
                + f", with {where}" * bool(node.free_axes)
            )
    return Call(arrays, free)
