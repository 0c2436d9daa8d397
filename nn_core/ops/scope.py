"""What operations write their ONNX form with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from nn_core.ops.node import Array, Node, Source, array_name, ordered


@dataclass
class Tensors:
    """What all the scopes of one file share."""

    places: dict[Node, int]
    initializers: dict[str, TensorProto] = field(default_factory=dict)
    constants: dict[tuple[object, ...], str] = field(default_factory=dict)
    # For a parameter that lives in a node's attribute: the node's output and the attribute's name.
    attributes: dict[str, tuple[str, str]] = field(default_factory=dict)
    numbers: count[int] = field(default_factory=count)

    def name(self) -> str:
        return f"/{next(self.numbers)}"


@dataclass
class Scope:
    """The nodes of one graph or subgraph. They serve the ``rows`` of the parent's objects, or all."""

    tensors: Tensors
    anchor: Source  # Any input: it tells the number of objects.
    parent: Scope | None = None
    rows: str | None = None
    nodes: list[NodeProto] = field(default_factory=list)
    known: dict[object, str] = field(default_factory=dict)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, outputs: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.tensors.name() for _ in range(outputs)]
        plain = {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in attributes.items()}
        self.nodes.append(helper.make_node(kind, inputs, names, **plain))
        return names

    def constant(self, values: Array) -> str:
        key = values.dtype, values.shape, values.tobytes()
        if key not in self.tensors.constants:
            name = self.tensors.constants[key] = self.tensors.name()
            self.tensors.initializers[name] = numpy_helper.from_array(values, name)
        return self.tensors.constants[key]

    def floats(self, values: ArrayLike) -> str:
        with np.errstate(over="ignore"):
            return self.constant(np.asarray(values, np.float32))

    def ints(self, values: ArrayLike) -> str:
        return self.constant(np.asarray(values, np.int64))

    def as_float(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def as_int32(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.INT32)

    def as_int64(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.INT64)

    def parameter(self, node: Node, field: str) -> str:
        """A node's array, as float32. One that float32 cannot hold exactly is stored as float64."""
        name, values = array_name(self.tensors.places[node], field), getattr(node, field)
        single = values.astype(np.float32)
        exact = np.array_equal(single, values, equal_nan=True)
        self.tensors.initializers[name] = numpy_helper.from_array(
            single if exact else values.astype(float), name
        )
        return name if exact else self.as_float(name)

    def kept_in_attributes(self, node: Node, output: str, attributes: dict[str, str]) -> None:
        """Note which attributes of the ONNX node with this output hold a node's arrays."""
        for name, attribute in attributes.items():
            self.tensors.attributes[array_name(self.tensors.places[node], name)] = output, attribute

    def keep_nan(self, result: str, source: str, axis: int, keepdims: int = 1) -> str:
        """``result``, with NaN where ``source`` has one along the axis."""
        found = self.op("ReduceMax", self.as_float(self.op("IsNaN", source)), axes=[axis], keepdims=keepdims)
        return self.op("Where", self.op("Greater", found, self.floats(0.0)), self.floats(np.nan), result)

    def _once(self, key: object, make: Callable[[], str]) -> str:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]

    def _given(self, name: str) -> str:
        if self.parent is None:
            return name
        whole, rows = self.parent._given(name), self.rows
        return whole if rows is None else self._once(name, lambda: self.op("Gather", whole, rows))

    def fed(self, node: Source) -> str:
        """An input as the caller gave it, for this scope's objects."""
        return self._given(node.name)

    def given_lengths(self, node: Source) -> str:
        return self._given(node.lengths_name)

    def lengths(self, node: Node) -> str:
        """How many steps of each object are used; shape (n,)."""
        source = node.sequence_input
        given = self.given_lengths(source)
        return self._once(("used", source), lambda: self.op("Min", given, self.ints(source.most_steps)))

    def padded_length(self, node: Node) -> str:
        """The longest of `lengths`, and at least 1; shape (1,)."""
        return self._once(
            ("longest", node.steps),
            lambda: self.op("Max", self.op("ReduceMax", self.lengths(node)), self.ints([1])),
        )

    def first_steps(self, lengths: str, size: str) -> str:
        """Whether a step is one of an object's first ``lengths``; shape (n, size, 1)."""
        steps = self.op("Range", self.ints(0), self.op("Squeeze", size), self.ints(1))
        column = self.op("Unsqueeze", lengths, self.ints([1]))
        return self.op("Unsqueeze", self.op("Less", steps, column), self.ints([2]))

    def mask(self, node: Node) -> str:
        """Which steps of a sequence node are real."""
        return self._once(
            ("mask", node.steps), lambda: self.first_steps(self.lengths(node), self.padded_length(node))
        )

    def _objects(self) -> str:
        return self._once(("objects",), lambda: self.op("Shape", self.rows or self.fed(self.anchor), end=1))

    def shape_of_rows(self, width: int) -> str:
        return self.op("Concat", self._objects(), self.ints([width]), axis=0)

    def value(self, node: Node) -> str:
        for needed in ordered([node], lambda n: () if n in self.known else n.operands):
            if needed not in self.known:
                self.known[needed] = needed.onnx(self, [self.known[n] for n in needed.operands])
        return self.known[node]

    def subset(self, rows: str) -> Scope:
        """A scope for some of this one's objects."""
        return Scope(self.tensors, self.anchor, self, rows, self.nodes)

    def unless_empty(self, nodes: Sequence[Node]) -> list[str]:
        """The values of some nodes, computed only if there is an object.

        onnxruntime aborts the process when a recurrent layer gets none.
        """
        full, empty = Scope(self.tensors, self.anchor, self), Scope(self.tensors, self.anchor, self)
        shapes = [(0, 0, node.width) if node.steps else (0, node.width) for node in nodes]
        branches = {
            "then_branch": full._graph([full.value(node) for node in nodes]),
            "else_branch": empty._graph([empty.floats(np.zeros(shape)) for shape in shapes]),
        }
        return self.several(len(nodes), "If", self.op("Greater", self._objects(), self.ints(0)), **branches)

    def _graph(self, values: list[str]) -> Any:
        names = [self.op("Identity", value) for value in values]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        return helper.make_graph(self.nodes, self.tensors.name(), [], outputs)
