"""The demo's check that the file which would be deployed gives the scores that the core gave."""

from pathlib import Path

import nn_core
from nn_core.agreement import require_agreement
from nn_core.runtime.arrays import Data

TOLERANCE = 1e-5


def runtime_difference(model: Path, inputs: Data, tolerance: float = TOLERANCE) -> float:
    """The largest difference between the core and onnxruntime, relative for outputs above one.

    Raises `nn_core.Error` if it is above the tolerance, or if only one of them gives NaN.
    """
    runtime = nn_core.OnnxRuntime(model)
    sides = f"{model.name}: the core and onnxruntime"
    return require_agreement(runtime.model(inputs), runtime(inputs), tolerance, sides)
