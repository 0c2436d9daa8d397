"""Notice values that are plainly in other units than a model expects."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE = 1024


def unusual_median(values: NDArray[Any], typical: tuple[float, float], unit: str) -> float | None:
    """The median size of the non-zero values if it is outside `typical` beyond reasonable doubt."""
    sample = values[:: max(1, values.size // _SAMPLE)].astype(np.float64)
    # Each value counts once, so that padding such as -999 cannot outvote the data.
    sizes = np.unique(np.abs(sample[np.isfinite(sample) & (sample != 0)]))
    low, high = typical
    outside = max(np.count_nonzero(sizes < low), np.count_nonzero(sizes > high))
    if 2 * outside <= len(sizes):
        return None
    median = float(np.median(sizes))
    # A handful of objects may be unusual by chance, so a few are refused only if they are all far out.
    significant = 2 * outside - len(sizes) > 3.5 * math.sqrt(len(sizes))
    margin = 2 if len(sizes) >= 3 or unit.endswith("eV") else 10
    far_out = outside == len(sizes) and not low / margin <= median <= high * margin
    return median if significant or far_out else None
