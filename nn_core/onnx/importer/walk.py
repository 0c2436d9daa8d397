"""Converts the nodes of an ONNX graph in order, as far as some outputs need them."""

import importlib
import pkgutil
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from nn_core.errors import Error, LoadError
from nn_core.onnx.importer.call import CONVERTERS, MAX_CONSTANT, Call, FloatSizes, size_array, within_limit
from nn_core.onnx.importer.signals import MixesObjects, MustEqual
from nn_core.onnx.importer.tensor import Tensor
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim

_STANDARD = "", "ai.onnx", "ai.onnx.ml"
_MAX_COMPUTED = 8 * MAX_CONSTANT  # Values, in all the constants that a graph computes.
# What NumPy and Python raise when a node's inputs or attributes make no sense.
_NONSENSE = ValueError, LookupError, TypeError, ArithmeticError, AttributeError, StopIteration


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in _subgraphs(node):
            yield from all_nodes(graph.node)


def needed(graph: GraphProto, outputs: Iterable[str]) -> list[NodeProto]:
    wanted, found = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            found.append(node)
            for inner in all_nodes([node]):
                wanted.update(
                    filter(None, inner.input), (out.name for g in _subgraphs(inner) for out in g.output)
                )
    return found[::-1]


def unsupported(nodes: Iterable[NodeProto]) -> list[str]:
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    names = {n.op_type if n.domain in _STANDARD else f"{n.domain}.{n.op_type}" for n in all_nodes(nodes)}
    return sorted(names - {*CONVERTERS, "If"})


def array_of(tensor: TensorProto) -> Array:
    within_limit(list(tensor.dims))
    if tensor.data_location == TensorProto.EXTERNAL:
        raise LoadError(f"the weights {tensor.name!r} lie in another file, which was not read")
    if tensor.data_type == TensorProto.STRING:
        raise LoadError("tensors of strings are not supported")
    return numpy_helper.to_array(tensor)


def _initial(tensor: TensorProto, graph: GraphProto) -> Array:
    """A classifier's names for its classes go by their number in the list."""
    if tensor.data_type == TensorProto.STRING and len(tensor.dims) == 1:
        users = {node.op_type for node in graph.node if tensor.name in node.input}
        if users <= {"ArrayFeatureExtractor"}:
            return np.arange(len(tensor.string_data))
    return array_of(tensor)


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return (
        array_of(value)
        if isinstance(value, TensorProto)
        else value.decode()
        if isinstance(value, bytes)
        else value
    )


@dataclass
class Walk:
    opset: int
    features: frozenset[Dim]
    serials: Iterator[int] = field(default_factory=count)
    computed: int = 0

    def graph(self, graph: GraphProto, outputs: list[str], values: MutableMapping[str, Any]) -> list[Any]:
        values.update({tensor.name: _initial(tensor, graph) for tensor in graph.initializer})
        for node in needed(graph, outputs):
            try:
                with np.errstate(all="ignore"):
                    results = self._node(node, values)
            except MustEqual as error:
                error.add_note(_name(node))
                raise
            except Error as error:
                raise LoadError(f"{_name(node)}: {error}") from None
            except _NONSENSE as error:
                raise LoadError(f"{_name(node)}: its inputs or attributes do not fit ({error!r})") from None
            values.update(zip(node.output, results, strict=False))
        return [_known(values, name) for name in outputs]

    def _node(self, node: NodeProto, values: MutableMapping[str, Any]) -> list[Any]:
        inputs = [_known(values, name) if name else None for name in node.input]
        attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        call = Call(
            node.op_type, inputs, attributes, self.opset, len(node.output), next(self.serials), self.features
        )
        if node.op_type == "If":
            if isinstance(call[0], Tensor) and not call[0].is_constant:
                raise Undecided
            branch = attributes["then_branch" if call.array(0).item() else "else_branch"]
            return self.graph(branch, [output.name for output in branch.output], ChainMap({}, values))
        results = CONVERTERS[node.op_type](call)
        floats = node.op_type not in ("Cast", "CastLike", "Shape") and isinstance(call[0], FloatSizes)
        return [
            self._settled(result, floats) for result in (results if isinstance(results, list) else [results])
        ]

    def _settled(self, value: Any, floats: bool) -> Any:
        """Sizes that have all become numbers are an ordinary array again."""
        if not isinstance(value, np.ndarray):
            return value
        self.computed += value.size * (value.base is None)
        if self.computed > _MAX_COMPUTED:
            raise LoadError(f"its constants have more than {_MAX_COMPUTED:,} values, which is the limit")
        if value.dtype != object:
            return np.asarray(value)
        floats, sizes = floats or isinstance(value, FloatSizes), size_array(value)
        return (
            sizes
            if not floats
            else sizes.view(FloatSizes)
            if sizes.dtype == object
            else sizes.astype(np.float32)
        )


class Undecided(MixesObjects):
    """An `If` whose branch cannot be told at load."""


def _known(values: MutableMapping[str, Any], name: str) -> Any:
    if name not in values:
        raise LoadError(f"nothing that is supported gives {name!r} before it is used")
    return values[name]


def _name(node: NodeProto) -> str:
    return f"{node.op_type} {(node.name or ''.join(node.output[:1]))[:80]!r}"
