"""The ``gnn_config`` that salt writes into a file for Athena."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from nn_core.errors import LoadError
from nn_core.onnx.named.preprocessing import Preprocessing, is_row, steps_axes, unscaled
from nn_core.ops.inputs import TensorInput


class Variable(BaseModel):
    """It has lwtnn's offset and scale too, but Athena applies neither: the graph does its own scaling."""

    name: str


class Node(BaseModel):
    name: str = Field(min_length=1)
    variables: list[Variable] = Field(min_length=1)


class Config(BaseModel):
    inputs: list[Node] = []
    input_sequences: list[Node] = []


def from_gnn_config(text: str, tensors: Sequence[TensorInput], origin: str) -> Preprocessing:
    """The nodes are called ``jet_var`` and ``tracks_r22default_sd0sort``, and the tensors otherwise."""
    config, waiting, groups = Config.model_validate_json(text), list(tensors), {}
    for sequence, nodes in ((False, config.inputs), (True, config.input_sequences)):
        for node in nodes:
            names = [variable.name for variable in node.variables]
            fitting = [t for t in waiting if (steps_axes if sequence else is_row)(t, len(names))]
            if not fitting:
                raise LoadError(f"the {len(names)} variables of {node.name!r} fit none of the model's inputs")
            tensor = min(
                fitting,
                key=lambda t: (is_row(t, len(names)), not node.name.startswith(t.name.partition("_")[0])),
            )
            waiting.remove(tensor)
            groups[tensor] = unscaled(node.name, tensor, names)
    if waiting:
        raise LoadError(f"it names no variables for the input {waiting[0].name!r}")
    return Preprocessing(origin, tuple(groups[tensor] for tensor in tensors))
