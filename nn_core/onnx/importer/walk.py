"""Converts the nodes of an ONNX graph in order, as far as some outputs need them."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from nn_core.errors import Error, LoadError, within
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.call import CONVERTERS, Call, FloatSizes, size_array, within_limit
from nn_core.onnx.importer.limits import MAX_DEPTH
from nn_core.onnx.importer.operators import Functions, function_key, needed
from nn_core.onnx.importer.signals import MustEqual, Refused, Undecided
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim

# What NumPy and Python raise when a node's inputs or attributes make no sense.
_NONSENSE = ValueError, LookupError, TypeError, ArithmeticError, AttributeError, StopIteration, RuntimeError
# The type of their results does not follow that of their inputs.
_RETYPING = "Cast", "CastLike", "Shape", "Size", "If", "Loop", "Scan"


@contextmanager
def refusing_nonsense() -> Iterator[None]:
    """Converters do not check each input and attribute: what makes no sense fails on its way."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Error:
        raise
    except MemoryError:
        raise LoadError("there is not enough memory to import it") from None
    except _NONSENSE as error:
        raise LoadError(f"it is malformed ({repr(error)[:200]})") from None


def opset_of(imports: Iterable[Any], default: int) -> int:
    return max((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), default=default)


def array_of(tensor: TensorProto) -> Array:
    if tensor.data_location == TensorProto.EXTERNAL:
        raise LoadError(f"the weights {tensor.name!r} lie in another file, which was not read")
    if tensor.data_type == TensorProto.STRING:
        raise LoadError("tensors of strings are not supported")
    within_limit(list(tensor.dims))
    return numpy_helper.to_array(tensor)


def _initializers(graph: GraphProto) -> dict[str, Array]:
    """A classifier's names for its classes go by their number in the list."""
    computed_with = {name for n in graph.node if n.op_type != "ArrayFeatureExtractor" for name in n.input}
    found = {}
    for tensor in graph.initializer:
        is_text = tensor.data_type == TensorProto.STRING and len(tensor.dims) == 1
        is_labels = is_text and tensor.name not in computed_with
        found[tensor.name] = np.arange(len(tensor.string_data)) if is_labels else array_of(tensor)
        current().budget.spend(values=found[tensor.name].size + 1)
    return found


@dataclass(frozen=True)
class Walk:
    """One graph, subgraph or call of a local function.

    Parameters
    ----------
    features : as in `Call`
    values : by name, its own and those of the graphs around it
    arguments : the attributes that a function was called with
    """

    opset: int
    features: frozenset[Dim]
    functions: Functions
    values: ChainMap[str, Any] = field(default_factory=ChainMap)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    depth: int = 0
    serials: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        within(self.depth, MAX_DEPTH, "subgraphs or functions inside each other")

    def graph(self, graph: GraphProto, inputs: Mapping[str, Any], outputs: Sequence[str]) -> list[Any]:
        self.values.update(_initializers(graph) | dict(inputs))
        return self._nodes(graph.node, outputs)

    def _nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Any]:
        current().budget.spend(steps=1 + len(nodes))
        for node in needed(nodes, outputs):
            try:
                with refusing_nonsense():
                    results = self._node(node)
            except MustEqual as signal:
                signal.add_note(_name(node))
                raise
            except Error as error:
                refusal = (Undecided if isinstance(error, Undecided) else Refused)(f"{_name(node)}: {error}")
                refusal.gives = tuple(node.output)
                raise refusal from None
            self.values.update(zip(node.output, results, strict=False))
            for name in node.output[len(results) :]:
                self.values[name] = LoadError(f"the output {name!r} of {_name(node)} is not supported")
        return [self._value(name) for name in outputs]

    def _value(self, name: str) -> Any:
        if name not in self.values:
            raise LoadError(f"nothing gives {name[:80]!r} before it is used")
        if isinstance(value := self.values[name], LoadError):
            raise value
        return value

    def _node(self, node: NodeProto) -> list[Any]:
        current().budget.spend(steps=(len(node.input) + len(node.output)) // 8, values=node.ByteSize() // 4)
        inputs = [self._value(name) if name else None for name in node.input]
        attributes = self._attributes(node.attribute)
        if function := self.functions.get(function_key(node)):
            return self._called(function, inputs, attributes)
        serial = next(self.serials)
        call = Call(node.op_type, inputs, attributes, self.opset, len(node.output), serial, self.features)
        results = CONVERTERS[node.op_type](call)
        floats = node.op_type not in _RETYPING and any(isinstance(x, FloatSizes) for x in inputs)
        return [_settled(result, floats) for result in (results if isinstance(results, list) else [results])]

    def _attributes(self, attributes: Iterable[AttributeProto]) -> dict[str, Any]:
        found = {
            each.name: self.arguments.get(each.ref_attr_name) if each.ref_attr_name else self._attribute(each)
            for each in attributes
        }
        return {name: value for name, value in found.items() if value is not None}

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        match attribute.type:
            case AttributeProto.STRING:
                return value.decode()
            case AttributeProto.STRINGS:
                return [text.decode() for text in value]
            case AttributeProto.TENSOR:
                return array_of(value)
            case AttributeProto.GRAPH:
                return partial(self._subgraph, value)
        return value

    def _subgraph(self, graph: GraphProto, *inputs: Any) -> list[Any]:
        inner = replace(self, values=self.values.new_child(), depth=self.depth + 1)
        named = {info.name: value for info, value in zip(graph.input, inputs, strict=True)}
        return inner.graph(graph, named, [info.name for info in graph.output])

    def _called(self, function: FunctionProto, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        inner = replace(
            self,
            opset=opset_of(function.opset_import, self.opset),
            values=ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))),
            arguments=self._attributes(function.attribute_proto) | attributes,
            depth=self.depth + 1,
        )
        return inner._nodes(function.node, function.output)


def _settled(value: Any, floats: bool) -> Any:
    """Sizes that have all become numbers are an ordinary array again."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    current().budget.spend(values=value.size if all(value.strides) else 0)
    if value.dtype != object:
        return np.asarray(value)
    current().budget.spend(steps=value.size // 8)
    sizes = size_array(np.asarray(value))
    if floats or isinstance(value, FloatSizes):
        return sizes.view(FloatSizes) if sizes.dtype == object else sizes.astype(np.float32)
    return sizes


def _name(node: NodeProto) -> str:
    return f"{node.op_type[:80]} {(node.name or ''.join(node.output[:1]))[:80]!r}"
