"""The shape of an lwtnn file.

An unknown key in a layer or a node is refused, since it may be an option that changes the result. Elsewhere
people keep notes of their own, which are passed over.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from nn_core.errors import LoadError
from nn_core.formats.source import MAX_LAYERS, MAX_WIDTH, parse_json

# Without fail_fast, a million wrong values would give a million messages.
Numbers = Annotated[list[float], Field(fail_fast=True, default_factory=list)]
Architecture = Literal["dense", "normalization", "maxout", "highway", "lstm", "gru", "simplernn"]
NodeType = Literal[
    "input", "input_sequence", "feed_forward", "time_distributed", "sequence", "concatenate", "add", "sum"
]


class _Open(BaseModel):
    # Counting a name's characters also refuses half of a surrogate pair, which no file can hold.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_max_length=10_000, defer_build=True)


class _Closed(_Open):
    model_config = ConfigDict(extra="forbid")


class Function(_Closed):
    function: str
    alpha: float


class Component(_Closed):
    architecture: Architecture = "dense"
    weights: Numbers
    U: Numbers
    bias: Numbers
    activation: str | Function | None = None


class Layer(Component):
    architecture: Architecture = Field()
    inner_activation: str | Function | None = None
    components: dict[str, Component] = {}
    sublayers: list[Component] = Field(default=[], fail_fast=True)


class Variable(_Open):
    name: str
    offset: float
    scale: float


class InputGroup(_Open):
    name: str
    variables: list[Variable] = Field(max_length=MAX_WIDTH, fail_fast=True)


class GraphNode(_Closed):
    type: NodeType
    sources: list[NonNegativeInt] = Field(min_length=1, max_length=MAX_LAYERS, fail_fast=True)
    size: int | None = None
    layer_index: NonNegativeInt | None = None


class GraphOutput(_Open):
    labels: list[str] = Field(fail_fast=True)
    node_index: NonNegativeInt


class Graph(_Open):
    layers: list[Layer] = Field(max_length=MAX_LAYERS, fail_fast=True)
    inputs: list[InputGroup] = Field(fail_fast=True)
    input_sequences: list[InputGroup] = Field(fail_fast=True)
    nodes: list[GraphNode] = Field(max_length=MAX_LAYERS, fail_fast=True)
    outputs: dict[str, GraphOutput] = Field(max_length=MAX_LAYERS)


class Sequential(_Open):
    layers: list[Layer] = Field(max_length=MAX_LAYERS, fail_fast=True)
    inputs: list[Variable] = Field(max_length=MAX_WIDTH, fail_fast=True)
    outputs: list[str] = Field(fail_fast=True)
    miscellaneous: dict[str, str | float] = {}


def parse(text: str) -> Graph | Sequential:
    document = parse_json(text, _without_repeats)
    if not isinstance(document, dict) or "layers" not in document:
        raise LoadError("it is JSON, but has no 'layers' as an lwtnn file does; run lwtnn's converter first")
    try:
        return (Graph if "nodes" in document else Sequential).model_validate(document)
    except ValidationError as error:
        raise LoadError(_first_fault(error)) from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key[:40]!r} appears twice in one object")
        found[key] = value
    return found


def _first_fault(error: ValidationError) -> str:
    fault = error.errors(include_url=False)[0]
    place = "/".join(str(part)[:40] for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        return f"{place}: this option is not supported"
    if fault["type"] == "literal_error":
        return f"{place}: {str(fault['input'])[:40]!r} is not supported; expected {fault['ctx']['expected']}"
    return f"{place}: {fault['msg'].lower()}"
