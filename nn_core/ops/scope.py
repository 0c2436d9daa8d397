"""What operations write their ONNX form with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nn_core.ops import messages
from nn_core.ops.messages import schema
from nn_core.ops.node import Array, Node, Source, array_name, ordered


@dataclass
class Tensors:
    """What all the scopes of one file share."""

    places: dict[Node, int]
    parameters: dict[str, schema.TensorProto] = field(default_factory=dict)
    # For a parameter that lives in a node's attribute: the node's output and the attribute's name.
    attributes: dict[str, tuple[str, str]] = field(default_factory=dict)
    numbers: count[int] = field(default_factory=count)

    def name(self) -> str:
        return f"/{next(self.numbers)}"


@dataclass
class Scope:
    """The nodes of one graph or subgraph. They serve the ``rows`` of the parent's objects, or all.

    A subgraph has its own constants, since onnxruntime hands it each tensor from outside anew on every call.
    Nodes that read only constants and parameters cost nothing: a runtime works them out as it loads the file.
    """

    tensors: Tensors
    anchor: Source  # Any input: it tells the number of objects.
    parent: Scope | None = None
    rows: str | None = None
    nodes: list[schema.NodeProto] = field(default_factory=list)
    constants: dict[object, schema.TensorProto] = field(default_factory=dict)
    known: dict[object, str] = field(default_factory=dict)
    nested: bool = True
    pads: ClassVar[bool] = True

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, outputs: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.tensors.name() for _ in range(outputs)]
        # onnxruntime 1.20 names a fusion of these after one of them, and then refuses two of one name.
        name = names[0] if kind in ("Gather", "Slice") else None
        self.nodes.append(messages.node(kind, inputs, names, name, **attributes))
        return names

    def constant(self, values: Array) -> str:
        key = values.dtype, values.shape, values.tobytes()
        if key not in self.constants:
            self.constants[key] = messages.tensor(values, self.tensors.name())
        return self.constants[key].name

    def floats(self, values: ArrayLike) -> str:
        with np.errstate(over="ignore"):
            return self.constant(np.asarray(values, np.float32))

    def ints(self, values: ArrayLike) -> str:
        return self.constant(np.asarray(values, np.int64))

    def as_float(self, x: str) -> str:
        return self.op("Cast", x, to=schema.TensorProto.FLOAT)

    def as_int32(self, x: str) -> str:
        return self.op("Cast", x, to=schema.TensorProto.INT32)

    def as_int64(self, x: str) -> str:
        return self.op("Cast", x, to=schema.TensorProto.INT64)

    def stored(self, node: Node, field: str) -> str:
        """A node's array, as float32. One that float32 cannot hold exactly is stored as float64."""
        name, values = array_name(self.tensors.places[node], field), getattr(node, field)
        single = values.astype(np.float32)
        exact = np.array_equal(single, values, equal_nan=True)
        self.tensors.parameters[name] = messages.tensor(single if exact else values.astype(float), name)
        return name if exact else self.as_float(name)

    def parameter(self, node: Node, field: str) -> str:
        """The same, to be used as it is. The sum of one term makes it a constant of this subgraph."""
        name = self.stored(node, field)
        return self.op("Sum", name) if self.nested and name in self.tensors.parameters else name

    def last_axis(self, node: Node) -> int:
        """That of a node's columns. onnxruntime reduces an empty tensor wrongly along -1."""
        return 2 if node.steps or node.axes else 1

    def clip(self, x: str, low: float, high: float) -> str:
        return self.op("Clip", x, self.floats(low), self.floats(high))

    def nan_or_zero(self, x: str, axes: Sequence[int], keepdims: int = 1) -> str:
        """NaN where ``x`` has one along the axes, and otherwise 0."""
        return self.op("ReduceSum", self.clip(x, 0, 0), self.ints(axes), keepdims=keepdims)

    def kept_in_attributes(self, node: Node, output: str, attributes: dict[str, str]) -> None:
        """Note which attributes of the ONNX node with this output hold a node's arrays."""
        for name, attribute in attributes.items():
            self.tensors.attributes[array_name(self.tensors.places[node], name)] = output, attribute

    def keep_nan(self, result: str, source: str, axis: int, keepdims: int = 1) -> str:
        """``result``, with NaN where ``source`` has one along the axis."""
        return self.op("Add", result, self.nan_or_zero(source, [axis], keepdims))

    def _once(self, key: object, make: Callable[[], str]) -> str:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]

    def inherited(self, key: object, make: Callable[[Scope], str]) -> str:
        """A tensor with a row for each object, which is made for the whole batch and then only gathered."""
        if self.parent is None:
            return self._once(key, lambda: make(self))
        whole, rows = self.parent.inherited(key, make), self.rows
        return whole if rows is None else self._once(key, lambda: self.op("GatherND", whole, rows))

    def lengths(self, node: Node) -> str:
        """How many steps of each object are used; shape (n,)."""
        source = node.sequence_input
        limit = self.ints(source.most_steps)
        return self.inherited(("used", source), lambda root: root.op("Min", source.onnx_given(root), limit))

    def padded_length(self, node: Node) -> str:
        """The longest of the batch's `lengths`, and at least 1; shape (1,)."""
        if self.parent is not None:
            return self.parent.padded_length(node)
        return self._once(
            ("longest", node.steps),
            lambda: self.op("Max", self.op("ReduceMax", self.lengths(node)), self.ints([1])),
        )

    def first_steps(self, lengths: str, size: str) -> str:
        """Whether a step is one of an object's first ``lengths``; shape (n, size, 1)."""
        steps = self.op("Range", self.ints(0), self.op("Squeeze", size), self.ints(1))
        return self.op(
            "Less",
            self.op("Unsqueeze", steps, self.ints([1])),
            self.op("Unsqueeze", lengths, self.ints([1, 2])),
        )

    def mask(self, node: Node) -> str:
        """Which steps of a sequence node are real; shape (n, steps, 1)."""
        return self.inherited(
            ("mask", node.steps), lambda root: root.first_steps(root.lengths(node), root.padded_length(node))
        )

    def masked(self, node: Node, x: str, padding: float) -> str:
        """``x``, which follows the steps of a node, with this in the place of the padding."""
        return self.op("Where", self.mask(node), x, self.floats(padding)) if self.pads else x

    def _objects(self) -> str:
        if self.rows is None and self.parent is not None:
            return self.parent._objects()
        return self._once(("objects",), lambda: self.op("Shape", self.rows or self.anchor.name, end=1))

    def shape_of_rows(self, width: int) -> str:
        return self._once(
            ("shape", width), lambda: self.op("Concat", self._objects(), self.ints([width]), axis=0)
        )

    def value(self, node: Node) -> str:
        for needed in ordered([node], lambda n: () if n in self.known else n.operands):
            if needed not in self.known:
                self.known[needed] = self.write(needed, [self.known[n] for n in needed.operands])
        return self.known[node]

    def write(self, node: Node, operands: list[str]) -> str:
        return node.onnx(self, operands)

    def subset(self, rows: str) -> Scope:
        """A scope for some of this one's objects; ``rows`` has shape (m, 1)."""
        return Scope(self.tensors, self.anchor, self, rows, self.nodes, self.constants)

    def unless_empty(self, nodes: Sequence[Node]) -> list[str]:
        """The values of some nodes, computed only if there is an object.

        onnxruntime aborts the process when a recurrent layer gets none.
        """
        full, empty = (Scope(self.tensors, self.anchor, self if self.rows else None) for _ in range(2))
        shapes = [(0, 0, node.width) if node.steps else (0, node.width) for node in nodes]
        return self.either(
            self.op("Cast", self._objects(), to=schema.TensorProto.BOOL),
            full.graph([full.value(node) for node in nodes]),
            empty.graph([empty.floats(np.zeros(shape)) for shape in shapes]),
        )

    def either(self, condition: str, then: schema.GraphProto, otherwise: schema.GraphProto) -> list[str]:
        return self.several(len(then.output), "If", condition, then_branch=then, else_branch=otherwise)

    def graph(self, values: list[str]) -> schema.GraphProto:
        """This scope as a branch of an ``If``, with these results."""
        own, names = {name for node in self.nodes for name in node.output}, []
        for value in values:
            names.append(value if value in own and value not in names else self.op("Identity", value))
        outputs = [messages.value_info(name, schema.TensorProto.FLOAT) for name in names]
        return self.finished(self.tensors.name(), [], outputs)

    def finished(
        self, name: str, inputs: Sequence[schema.ValueInfoProto], outputs: Sequence[schema.ValueInfoProto]
    ) -> schema.GraphProto:
        """The graph of the nodes that the outputs depend on, and of those that hold parameters."""
        wanted = {*(output.name for output in outputs), *(out for out, _ in self.tensors.attributes.values())}
        kept = []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                wanted.update(_read_by([node]))
                kept.append(node)
        constants = [tensor for tensor in self.constants.values() if tensor.name in wanted]
        parameters = [] if self.nested else self.tensors.parameters.values()
        return schema.GraphProto(
            node=kept[::-1], name=name, input=inputs, output=outputs, initializer=[*parameters, *constants]
        )


def _read_by(nodes: Iterable[schema.NodeProto]) -> Iterator[str]:
    """The tensors that nodes read, their subgraphs included."""
    for node in nodes:
        yield from node.input
        for attribute in node.attribute if node.op_type == "If" else ():
            yield from _read_by(attribute.g.node)
