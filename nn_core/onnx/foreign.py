"""A model from an ONNX file that another program wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnx import ModelProto, checker, external_data_helper

from nn_core.errors import LoadError
from nn_core.onnx.importer.model import graph_of
from nn_core.rewrites.optimise import optimised
from nn_core.runtime.model import Model


class ForeignModel(Model):
    """Takes the mapping that onnxruntime takes, and returns the file's outputs by name, in the file's shapes.

    Attributes
    ----------
    original : the ONNX file, with any external weights inside it. It is what `nn_core.save` writes.
    """

    original: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"original": self.original}


def imported(data: bytes, path: Path | None = None, outputs: Sequence[str] | None = None) -> ForeignModel:
    proto = ModelProto.FromString(data)
    if path is not None:
        try:
            external_data_helper.load_external_data_for_model(proto, str(path.parent))
        except (OSError, ValueError, checker.ValidationError) as error:
            raise LoadError(f"its external weights cannot be read: {error}") from None
    graph = optimised(graph_of(proto, outputs))
    model = ForeignModel(graph.outputs, graph.metadata, tuple(graph.inputs.values()))
    model.original = proto.SerializeToString()
    return model
