"""What a library says about itself: the JSON text of ``N_description``."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from nn_core.errors import LoadError
from nn_core.ops.inputs import Input, TensorInput, TensorType
from nn_core.ops.sizes import Dim
from nn_core.runtime.description import describe
from nn_core.runtime.graph import Graph, Output

KEY, VERSION = "hltml_library", 1


def digest(model: Graph) -> str:
    """Of the operations, weights and metadata, whichever file they were read from."""
    text, arrays = describe(model)
    found = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        found.update(f"{name}{array.dtype.str}{array.shape}".encode() + np.ascontiguousarray(array).tobytes())
    return found.hexdigest()


def description(model: Graph, facts: Mapping[str, Any]) -> bytes:
    """``facts`` are those of the library, as opposed to the model. The text ends with a null."""
    inputs = [_input(node) for node in model.inputs.values()]
    outputs = [_output(name, output) for name, output in model.outputs.items()]
    whole = {KEY: VERSION, **facts, "digest": digest(model), "inputs": inputs, "outputs": outputs}
    return json.dumps(whole).encode() + b"\0"


def description_in(library: bytes) -> dict[str, Any]:
    """Read it from the file's bytes, which works for any target and runs none of the file's code."""
    start = library.find(f'{{"{KEY}": '.encode())
    try:
        found: dict[str, Any] = json.loads(library[start : library.index(b"\0", start)])
        version = found[KEY]
    except (ValueError, LookupError):
        raise LoadError("it is not a library that `hltml model compile` made") from None
    if version != VERSION:
        raise LoadError(f"it is a library of format version {version!r}; this hltml reads {VERSION}")
    return found


def _input(node: Input) -> dict[str, Any]:
    if isinstance(node, TensorInput):
        return {"name": node.name, "kind": "tensor", "dtype": node.kind.dtype, "shape": _shape(node.kind)}
    columns = {"variables": node.variables, "units": [column.unit for column in node.columns]}
    if node.sequence:
        return {
            "name": node.name,
            "kind": "sequence",
            **columns,
            "limit": node.limit,
            "sort_by": node.sort_by,
        }
    return {"name": node.name, "kind": "row", **columns}


def _output(name: str, output: Output) -> dict[str, Any]:
    node, labels = output.node, {"labels": output.labels}
    if node.steps:
        return {"name": name, "kind": "sequence", "width": node.width, **labels, "steps_of": node.steps.name}
    if output.kind or node.axes:
        return {"name": name, "kind": "tensor", "shape": _shape(kind_of(output)), **labels}
    return {"name": name, "kind": "row", "width": node.width, **labels}


def kind_of(output: Output) -> TensorType:
    return output.kind or TensorType((*output.node.axes, output.node.width))


def _shape(kind: TensorType) -> list[int | str]:
    dims: list[Dim | str] = [*["objects"] * kind.batched, *kind.shape]
    return [dim if isinstance(dim, int) else str(dim) for dim in dims]
