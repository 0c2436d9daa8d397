"""Model files."""

import os
from pathlib import Path

from nn_core.atomic import whole
from nn_core.errors import LoadError
from nn_core.model import Model


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file."""
    from nn_core.onnx.read import from_onnx

    try:
        return from_onnx(Path(path).read_bytes())
    except (OSError, LoadError) as error:
        raise LoadError(f"{path}: {error}") from None


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model as one ONNX file."""
    from nn_core.onnx.write import to_onnx

    with whole(path) as temporary:
        temporary.write_bytes(to_onnx(model).SerializeToString())
