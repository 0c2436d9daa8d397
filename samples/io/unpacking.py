"""Kernels that take the entries of a basket apart into values and offsets.

`bounds` says where each entry starts in `data`, and where the last ends. It comes from the file, so these
kernels, unlike others, check it: each returns whether the basket was sound. `offsets` has one element more
than there are entries, and is continued from its first.
"""

import numpy as np
from numpy.typing import NDArray

from nn_core.freestanding import freestanding_kernel, inline
from nn_core.jit import kernel

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]


@inline
def _copy(target: Bytes, to: int, source: Bytes, start: int, length: int) -> None:
    # Unsigned indices need no test for counting from the end, so the loop is vectorised.
    for byte in range(length):
        target[np.uint64(to + byte)] = source[np.uint64(start + byte)]


@inline
def _length_at(data: Bytes, at: int) -> int:
    length = 0
    for byte in range(4):
        length = (length << 8) | int(data[at + byte])
    return length


def unpack_lists(
    data: Bytes, bounds: Positions, header: int, size: int, offsets: Positions
) -> tuple[Bytes, bool]:
    """Entries that are `header` bytes and then items of `size` bytes: counted arrays and ``std::vector``."""
    packed = np.empty(min(max(bounds[-1] - bounds[0], 0), len(data)) if header else 0, np.uint8)
    sound = _unpack_lists(data, bounds, header, size, offsets, packed)
    return packed[: (offsets[-1] - offsets[0]) * size] if header else data[bounds[0] : bounds[-1]], sound


@freestanding_kernel
def _unpack_lists(
    data: Bytes, bounds: Positions, header: int, size: int, offsets: Positions, packed: Bytes
) -> bool:
    """Most jobs need no other kernel that could allocate, so they do without the start of Numba's runtime."""
    entries = len(bounds) - 1
    sound = bounds[0] >= 0 and bounds[entries] <= len(data)
    inverse, total = 1.0 / size, offsets[0]
    for entry in range(entries):
        length = bounds[entry + 1] - bounds[entry] - header
        count = int(length * inverse + 0.5)  # an integer division would be most of this loop
        sound &= (length >= 0) & (count * size == length)
        total += count
        offsets[entry + 1] = total
    for entry in range(entries if header and sound else 0):
        start = bounds[entry] + header
        _copy(packed, (offsets[entry] - offsets[0]) * size, data, start, bounds[entry + 1] - start)
    return bool(sound)


@kernel
def unpack_nested(
    data: Bytes, bounds: Positions, header: int, size: int, offsets: Positions
) -> tuple[Bytes, Positions, bool]:
    """Entries that are a ``std::vector`` of ``std::vector``. Also returns each inner one's length."""
    packed, counts = np.empty(len(data), np.uint8), np.empty(len(data) // 4, np.int64)
    filled = lists = 0
    for entry in range(len(bounds) - 1):
        at, end = bounds[entry] + header + 4, bounds[entry + 1]
        if bounds[entry] < 0 or at > end or end > len(data):
            return packed, counts, False
        for _ in range(_length_at(data, at - 4)):
            if at + 4 > end or at + 4 + _length_at(data, at) * size > end:
                return packed, counts, False
            counts[lists] = _length_at(data, at)
            length = counts[lists] * size
            _copy(packed, filled, data, at + 4, length)
            at, filled, lists = at + 4 + length, filled + length, lists + 1
        if at != end:
            return packed, counts, False
        offsets[entry + 1] = offsets[0] + lists
    return packed[:filled], counts[:lists], True
