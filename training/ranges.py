"""The range of values that training saw in each input variable."""

from dataclasses import replace

import numpy as np

from nn_core import Ragged, ops
from nn_core.agreement import rows_of
from nn_core.ops.node import Array


def extremes(column: Array | Ragged) -> Array:
    """The lowest and the highest finite value of each variable, shape (2, F)."""
    values = rows_of(column)
    finite = np.isfinite(values)
    return np.array(
        [values.min(0, where=finite, initial=np.inf), values.max(0, where=finite, initial=-np.inf)]
    )


def with_ranges(node: ops.Input, column: Array | Ragged) -> ops.Input:
    """The input, recording the range of these values."""
    ranges = zip(node.columns, *extremes(column).tolist(), strict=True)
    return replace(node, columns=tuple(replace(c, low=a, high=b) if a <= b else c for c, a, b in ranges))
