"""A model from its ONNX file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from google.protobuf.message import DecodeError

from nn_core.errors import LoadError
from nn_core.onnx.seal import ATTRIBUTES, DIGEST, FORMAT_VERSION, GRAPH, VERSION, digest, properties
from nn_core.ops.messages import schema
from nn_core.ops.node import Array
from nn_core.runtime.description import assemble
from nn_core.runtime.model import Model

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

_PRECISIONS = {1: "<f4", 11: "<f8"}  # By ONNX's number for the type.


def from_onnx(data: bytes, path: Path | None = None, outputs: Sequence[str] | None = None) -> Model:
    """``path`` is where the file lies, for the files beside it."""
    try:
        proto = schema.ModelProto.FromString(data)
    except DecodeError:
        raise LoadError("it is not a whole ONNX file") from None
    found = properties(proto)
    if VERSION not in found:
        from nn_core.onnx.foreign import imported

        return imported(data, path, outputs)
    if found[VERSION] != str(FORMAT_VERSION):
        raise LoadError(
            f"its format {found[VERSION]!r} is too new: this hltml reads {FORMAT_VERSION}. Upgrade hltml"
        )
    try:
        if found[DIGEST] != digest(proto):
            raise LoadError("it was changed or damaged after hltml wrote it. Use the original file")
        return assemble(Model, found[GRAPH], _arrays(proto.graph, json.loads(found[ATTRIBUTES])))
    except LoadError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise LoadError(f"its metadata are damaged ({error!r})") from None


def _nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        if node.op_type == "If":
            for attribute in node.attribute:
                yield from _nodes(attribute.g)


def _arrays(graph: GraphProto, attributes: dict[str, list[str]]) -> dict[str, Array]:
    arrays: dict[str, Array] = {
        tensor.name: np.frombuffer(tensor.raw_data, _PRECISIONS[tensor.data_type]).reshape(tensor.dims)
        for tensor in graph.initializer
        if tensor.name.startswith("hltml.")
    }
    nodes = {node.output[0]: node for node in _nodes(graph)} if attributes else {}
    for name, (output, wanted) in attributes.items():
        (found,) = (attribute for attribute in nodes[output].attribute if attribute.name == wanted)
        arrays[name] = np.array(found.floats, np.float32) if found.floats else np.array(found.ints, np.int64)
    return arrays
