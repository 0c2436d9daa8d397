"""A model's inputs and outputs, as the headers name and declare them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nn_core.native.description import kind_of
from nn_core.native.spelling import Scope, identifier
from nn_core.ops.inputs import Input, TensorInput, TensorType
from nn_core.ops.sizes import Dim, Length, terms
from nn_core.runtime.graph import Graph, Output

# The names that the headers use where users' names are in scope, and the others of the namespace `hltml`.
_OWN = "Batch Inputs Model Outputs Result Span Tensor hltml_input missing variables"
_INTEGERS = "int64_t int32_t int8_t uint8_t size_t"
_COMMON = "Error Workspace common_1 detail row rows"
_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}


@dataclass(frozen=True)
class Column:
    text: str
    field: str
    unit: str


@dataclass(frozen=True)
class Port:
    """An input or an output.

    Attributes
    ----------
    text, field : its name as the user wrote it, and as an identifier
    row : the name of the struct of its columns, if they have names
    steps : for a sequence, the number of the input whose steps it has
    item, kind, shape : for a tensor, the C type of an item, its type, and C++ for each of one object's axes
    """

    text: str
    field: str
    width: int
    row: str = ""
    columns: tuple[Column, ...] = ()
    steps: int | None = None
    limit: int = 0
    sort_by: str | None = None
    item: str = "float"
    kind: TensorType | None = None
    shape: tuple[str, ...] = ()


class Interface:
    def __init__(self, model: Graph) -> None:
        self._model, self._nodes = model, list(model.inputs.values())
        types = Scope(f"{_OWN} {_INTEGERS}".split())
        rows = types(_row_name(name) for name in (*model.inputs, *model.outputs))
        self._taken = types.taken
        inputs = zip(self._nodes, self._fields(model.inputs), rows, strict=False)
        self.inputs = [self._input(*each) for each in inputs]
        self._lengths = {
            size.length: f"in.{port.field}.shape[{axis}]"
            for node, port in zip(model.tensors, self.inputs, strict=False)
            for axis, size in node.free_axes.items()
            if size.length
        }
        outputs = zip(
            model.outputs.items(), self._fields(model.outputs), rows[len(self.inputs) :], strict=True
        )
        self.outputs = [self._output(*named, field, row) for named, field, row in outputs]

    def _fields(self, texts: Iterable[str]) -> list[str]:
        return Scope(self._taken)(texts)

    def _columns(self, texts: Sequence[str], units: Sequence[str]) -> tuple[Column, ...]:
        return tuple(map(Column, texts, self._fields(texts), units))

    def _input(self, node: Input, field: str, row: str) -> Port:
        if isinstance(node, TensorInput):
            item = _TYPES.get(node.kind.dtype, f"{node.kind.dtype}_t")
            return Port(node.name, field, node.width, item=item, kind=node.kind)
        columns = self._columns(node.variables, [column.unit for column in node.columns])
        steps = self._nodes.index(node) if node.sequence else None
        return Port(node.name, field, node.width, row, columns, steps, node.limit, node.sort_by)

    def _output(self, name: str, output: Output, field: str, row: str) -> Port:
        node = output.node
        if not node.steps and (output.kind or node.axes):
            kind = kind_of(output)
            shape = tuple(_expression(dim, self._lengths) for dim in kind.shape)
            return Port(name, field, node.width, kind=kind, shape=shape)
        steps = list(self._model.inputs).index(node.steps.name) if node.steps else None
        labels = output.labels if node.width > 1 else ()
        return Port(
            name, field, node.width, row * bool(labels), self._columns(labels, [""] * len(labels)), steps
        )


def namespace_of(name: str) -> str:
    """Inside `hltml`."""
    return Scope(f"{_OWN} {_INTEGERS} {_COMMON}".split())([name])[0]


def _row_name(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in identifier(name).split("_")) + "Row"


def _expression(dim: Dim, given: Mapping[Length, str]) -> str:
    """`sizes.value_of`, in C++."""

    def of(length: Length) -> str:
        if length in given:
            return given[length]
        return f"detail::{length.rule}({', '.join(_expression(each, given) for each in length.operands)})"

    products = (
        [str(times)] * (times != 1 or not lengths) + [*map(of, lengths)] for times, lengths in terms(dim)
    )
    return " + ".join(" * ".join(factors) for factors in products)
