"""A model as plain data: a JSON text and named arrays. Model files and pickles both carry this form."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from nn_core.errors import LoadError
from nn_core.ops.node import Array, Node, array_name
from nn_core.ops.registry import named
from nn_core.runtime.graph import Graph

G = TypeVar("G", bound=Graph)


def describe(model: Graph) -> tuple[str, dict[str, Array]]:
    places = {node: index for index, node in enumerate(model.nodes)}
    arrays: dict[str, Array] = {}

    def record(item: Any, index: int) -> dict[str, Any]:
        described = {"type": type(item).__name__}
        for field in fields(item):
            value = getattr(item, field.name)
            if field.init and (
                isinstance(value, np.ndarray) or field.default is MISSING or value != field.default
            ):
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


def assemble(kind: type[G], text: str, arrays: Mapping[str, Array]) -> G:
    """The graph that `describe` described. Every node checks itself anew."""
    nodes: list[Any] = []

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "type" in value:
            if not (made := named(value["type"])):
                raise LoadError(
                    f"it uses the operation {value['type']!r}, which this hltml lacks. If it is your own, "
                    "import the module that defines it first; otherwise upgrade hltml"
                )
            return made(**{key: decode(item) for key, item in value.items() if key != "type"})
        return nodes[value["node"]] if "node" in value else arrays[value["array"]]

    try:
        description = json.loads(text)
        for node in description["nodes"]:
            nodes.append(decode(node))
        outputs = {name: decode(output) for name, output in description["outputs"].items()}
        return kind(outputs, description["metadata"], tuple(nodes[i] for i in description["inputs"]))
    except LoadError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LoadError(f"the description of the graph is damaged ({error!r})") from None
