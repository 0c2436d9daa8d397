"""How far apart the results of two engines are."""

from collections.abc import Mapping

import numpy as np

from nn_core.errors import Error
from nn_core.ops.node import Array
from nn_core.ragged import Ragged


def rows_of(result: Array | Ragged) -> Array:
    """An output's rows, whether they are objects or the steps of a sequence."""
    return result.values if isinstance(result, Ragged) else result


def worst_difference(found: Array | Ragged, expected: Array | Ragged) -> float:
    """Absolute for expected values up to 1, and relative above. NaN on one side alone counts as infinite."""
    ours, theirs = rows_of(found), rows_of(expected)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(invalid="ignore"):
        gap = np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1)
    return float(np.where(np.isnan(gap), np.inf, gap)[~same].max(initial=0))


def require_agreement(
    found: Mapping[str, Array | Ragged], expected: Mapping[str, Array | Ragged], tolerance: float, of: str
) -> float:
    """The worst difference over all outputs. Raises above the tolerance; `of` names the two sides."""
    worst = max(worst_difference(found[name], values) for name, values in expected.items())
    if worst > tolerance:
        raise Error(f"{of} differ by {worst:.1e}. This is a bug in hltml; please report it.")
    return worst
