"""The demo's check that the file which would be deployed gives the scores that the core gave."""

from pathlib import Path

import numpy as np

import nn_core
from nn_core.runtime.arrays import Data

TOLERANCE = 1e-5


def runtime_difference(model: Path, inputs: Data) -> float:
    """The largest difference between the core and onnxruntime, relative for outputs above one.

    Raises `nn_core.Error` if it is above the tolerance, or if only one of them gives NaN.
    """
    runtime = nn_core.OnnxRuntime(model)
    ours, theirs = runtime.model(inputs), runtime(inputs)
    worst = 0.0
    for name in ours:
        a, b = (np.asarray(getattr(results[name], "values", results[name])) for results in (ours, theirs))
        unequal = (a != b) & ~(np.isnan(a) & np.isnan(b))
        relative = np.abs(a[unequal] - b[unequal]) / np.maximum(np.abs(b[unequal]), 1)
        worst = float(np.max(relative, initial=worst))
    if not worst <= TOLERANCE:
        raise nn_core.Error(
            f"{model.name}: the core and onnxruntime differ by {worst:.1e}. Please report this."
        )
    return worst
