"""The arrays that a model returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nn_core.encoding import MAX_INTEGER, Status
from nn_core.errors import InputError
from nn_core.ops.node import Array
from nn_core.ops.sizes import value_of
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.graph import Graph, Output, Results


def shape_of(output: Output, free: Mapping[Any, int]) -> tuple[int, ...]:
    """Of one object's value, given the lengths of the free axes."""
    dims = output.kind.shape if output.kind else (*output.node.axes, output.node.width)
    return tuple(max(value_of(dim, free), 0) for dim in dims)


def blank(graph: Graph, objects: int, sequences: Mapping[Any, Ragged], dtype: type = np.float32) -> Results:
    """Room for the outputs of a model whose inputs are rows and these sequences."""
    results: Results = {}
    for name, output in graph.outputs.items():
        node = output.node
        if node.steps:
            offsets = offsets_of(node.steps.kept(sequences[node.steps].counts))
            results[name] = Ragged(np.empty((offsets[-1], node.width), dtype), offsets)
        else:
            shape = shape_of(output, {}) if output.kind or node.axes else (node.width,)
            results[name] = np.empty((objects, *shape), dtype)
    return results


def typed(values: Array, dtype: str) -> Array:
    """Values in the type of a foreign model's output."""
    if dtype == "float32":
        return values
    # For the label of a single object, NumPy's search would take longer than a small forest.
    largest = abs(values.item()) if values.size == 1 else np.abs(values).max(initial=0)
    if not largest < MAX_INTEGER and not dtype.startswith("float"):
        raise InputError(Status.BIG_INTEGER.message)
    return values.astype(dtype)


def finished(graph: Graph, results: Results) -> Results:
    for name, output in graph.outputs.items():
        if output.kind and not output.node.steps:
            results[name] = typed(results[name], output.kind.dtype)
    return results
