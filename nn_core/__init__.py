"""The graph, its Numba kernels, the float64 reference and the model file formats."""

from nn_core.errors import Error, InputError, LoadError
from nn_core.formats import load, save
from nn_core.onnx import embedded as embedded  # an operation that model files name
from nn_core.onnx.runtime import OnnxRuntime
from nn_core.ragged import Ragged
from nn_core.runtime.graph import Output
from nn_core.runtime.model import Model
from nn_core.runtime.reference import reference

__all__ = [
    "Error", "InputError", "LoadError", "Model", "OnnxRuntime", "Output", "Ragged",
    "load", "reference", "save",
]  # fmt: skip
