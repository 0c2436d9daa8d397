"""The loops that certification needs beside the core."""

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import inline, kernel

Floats = NDArray[np.float32]

INVALID = -1.0
"""The entry count of a histogram with a negative or non-finite bin."""


@inline
def _moments(projection: NDArray[np.float64], out: Floats) -> float:
    """Write mean, RMS and skew in units of bins; return the entries."""
    middle = 0.5 * (len(projection) - 1)
    total = first = second = third = 0.0
    for i in range(len(projection)):
        x = i - middle
        total += projection[i]
        first += projection[i] * x
        second += projection[i] * x * x
        third += projection[i] * x * x * x
    mean = first / total
    # Entries are spread evenly within their bin, so that one filled bin has a width too.
    variance = second / total - mean * mean + 1 / 12
    out[0] = mean + middle + 0.5
    out[1] = np.sqrt(variance)
    out[2] = (third / total - 3 * mean * second / total + 2 * mean**3) / (variance * np.sqrt(variance))
    return total


@kernel
def reduce_rows(
    counts: Floats, x_bins: int, entries: Floats, moments: Floats, digest: NDArray[np.uint32]
) -> None:
    """Each row's entries, its moments along x and y, shape (n, 6), and a checksum of its bins."""
    along_x, along_y = np.empty(x_bins), np.empty(counts.shape[1] // x_bins)
    for row in range(len(counts)):
        along_x[:] = 0.0
        checksum, lowest = np.uint64(0), np.float32(0.0)
        for y in range(len(along_y)):
            line, total = counts[row, y * x_bins : (y + 1) * x_bins], 0.0
            for x in range(x_bins):
                along_x[x] += line[x]
                total += line[x]
                lowest = min(lowest, line[x])
                bits = np.float32(line[x] + np.float32(0.0)).view(np.uint32)  # -0 and 0 are one count.
                checksum = (checksum + np.uint64(bits)) * np.uint64(0x9E3779B97F4A7C15)
            along_y[y] = total
        _moments(along_y, moments[row, 3:])
        total = _moments(along_x, moments[row, :3])
        entries[row] = total if lowest >= 0 and total < 1e38 else INVALID
        digest[row] = checksum >> np.uint64(32)


@inline
def _find_numbers(values: Floats, places: NDArray[np.int64]) -> int:
    """Write the places of the values that are not NaN; return how many there are."""
    count = 0
    for i in range(len(values)):
        places[count] = i
        count += not np.isnan(values[i])
    return count


@kernel
def running_median(series: Floats, reach: int) -> Floats:
    """Along each row, the median of a value and the `reach` nearest on either side. NaN is passed over."""
    out, present = np.full(series.shape, np.nan, np.float32), np.empty(series.shape[1], np.int64)
    window, spare = np.empty(2 * reach + 2, np.float32), np.empty(2 * reach + 2, np.float32)
    for row in range(len(series)):
        values, size = series[row], 0
        count = _find_numbers(values, present)
        for centre in range(-reach, count):
            if centre > reach:
                size = _remove(window, size, values[present[centre - reach - 1]], spare)
                window, spare = spare, window
            if centre + reach < count:
                size = _insert(window, size, values[present[centre + reach]], spare)
                window, spare = spare, window
            if centre >= 0:
                out[row, present[centre]] = 0.5 * (window[(size - 1) // 2] + window[size // 2])
    return out


@kernel
def troughs(levels: Floats, reach: int) -> Floats:
    """Along each row, the depth of a stretch that the level falls into and later rises out of.

    The fall and the rise must each take `reach` values or fewer. So a single step is no trough, and neither
    is a slow decay that ends in a step up. NaN is passed over.
    """
    depth, present = np.full(levels.shape, np.nan, np.float32), np.empty(levels.shape[1], np.int64)
    for row in range(len(levels)):
        values = levels[row]
        count = _find_numbers(values, present)
        for first, direction in ((0, 1), (count - 1, -1)):
            rim, fall = np.float32(-np.inf), np.float32(0.0)
            for step in range(count):
                here = present[first + direction * step]
                earlier = present[first + direction * max(step - reach, 0)]
                rim, fall = max(rim, values[here]), max(fall, values[earlier] - values[here])
                depth[row, here] = np.fmin(depth[row, here], min(rim - values[here], fall))
    return depth


# These two rewrite the whole sorted window without a branch, since the order of noise cannot be predicted.
@inline
def _remove(window: Floats, size: int, value: np.float32, out: Floats) -> int:
    for i in range(size - 1):
        here, above = window[i], window[i + 1]
        out[i] = here if here < value else above
    return size - 1


@inline
def _insert(window: Floats, size: int, value: np.float32, out: Floats) -> int:
    window[size] = np.inf
    out[0] = min(window[0], value)
    for i in range(size):
        below, here = window[i], window[i + 1]
        lower = here if here < value else value
        out[i + 1] = below if below > lower else lower
    return size + 1
