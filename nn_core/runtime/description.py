"""A model as plain data: a JSON text and named arrays. Model files and pickles both carry this form."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.ops.node import Array, Node
from nn_core.runtime.model import Model, Output

_TYPES = {
    name: kind for name in ops.__all__ if isinstance(kind := getattr(ops, name), type) and is_dataclass(kind)
} | {"Output": Output}


def array_name(index: int, field: str) -> str:
    """The name of a parameter of the node at this place in ``model.nodes``."""
    return f"hltml.{index}.{field}"


def describe(model: Model) -> tuple[str, dict[str, Array]]:
    places = {node: index for index, node in enumerate(model.nodes)}
    arrays: dict[str, Array] = {}

    def record(item: Any, index: int) -> dict[str, Any]:
        described = {"type": type(item).__name__}
        for field in fields(item):
            value = getattr(item, field.name)
            if field.init and (field.default is MISSING or value != field.default):
                described[field.name] = encode(value, index, field.name)
        return described

    def encode(value: Any, index: int, field: str) -> Any:
        if isinstance(value, Node):
            return {"node": places[value]}
        if isinstance(value, np.ndarray):
            arrays[array_name(index, field)] = value
            return {"array": array_name(index, field)}
        if isinstance(value, tuple):
            return [encode(item, index, field) for item in value]
        if is_dataclass(value):
            return record(value, index)
        return value.item() if isinstance(value, np.generic) else value

    description = {
        "nodes": [record(node, index) for node, index in places.items()],
        "inputs": [places[node] for node in model.inputs.values()],
        "outputs": {name: record(output, -1) for name, output in model.outputs.items()},
        "metadata": dict(model.metadata),
    }
    return json.dumps(description, separators=(",", ":")), arrays


def assemble(text: str, arrays: Mapping[str, Array]) -> Model:
    """The model that `describe` described. Every node checks itself anew."""
    nodes: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "type" in value:
            return _TYPES[value["type"]](
                **{key: decode(item) for key, item in value.items() if key != "type"}
            )
        return nodes[value["node"]] if "node" in value else arrays[value["array"]]

    try:
        description = json.loads(text)
        for node in description["nodes"]:
            nodes.append(decode(node))
        outputs = {name: decode(output) for name, output in description["outputs"].items()}
        return Model(outputs, description["metadata"], tuple(nodes[i] for i in description["inputs"]))
    except LoadError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LoadError(f"the description of the graph is damaged ({error!r})") from None
