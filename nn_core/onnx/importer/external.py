"""Weights that lie in files beside a model."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx import ModelProto, NodeProto, TensorProto, checker, external_data_helper, helper

from nn_core.errors import LoadError, within
from nn_core.onnx.importer.limits import MAX_EXTERNAL
from nn_core.onnx.importer.operators import all_nodes, subgraphs


def _tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in all_nodes(nodes):
        yield from (attribute.t for attribute in node.attribute)
        yield from (tensor for graph in subgraphs(node) for tensor in graph.initializer)


def _with_length(tensor: TensorProto) -> int:
    """Its bytes. No more are read than its shape needs, however long its file is."""
    size = math.prod(map(abs, tensor.dims)) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    entries = {entry.key: entry.value for entry in tensor.external_data} | {"length": str(size)}
    del tensor.external_data[:]
    for key in {"location", "offset", "length"} & set(entries):
        tensor.external_data.add(key=key, value=entries[key])
    return size


def read_external_weights(proto: ModelProto, folder: Path) -> None:
    """Put them inside the model. The `onnx` package refuses a file outside the folder."""
    nodes = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    tensors = [*proto.graph.initializer, *_tensors(nodes)]
    external = [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]
    try:
        sizes = [_with_length(tensor) for tensor in external]
        within(sum(sizes), MAX_EXTERNAL, "bytes of them")
        for tensor, size in zip(external, sizes, strict=True):
            if size:
                external_data_helper.load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = TensorProto.DEFAULT
            del tensor.external_data[:]
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, checker.ValidationError) as error:
        raise LoadError(f"its external weights cannot be read: {error}") from None
