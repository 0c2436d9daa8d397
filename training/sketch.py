"""A small sample of the hashes of training's objects, by which any copy of them is recognised."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nn_core import Ragged
from nn_core.agreement import rows_of
from nn_core.ops.node import Array
from training.splits import scramble

Keys = NDArray[np.uint64]
"""Of each object: 48 bits from its values, and then 16 from its event number."""

SIZE = 4096
_EVENT_BITS = np.uint64(16)
# Of a float32's 23, so that a copy which was converted to other units and back keeps nearly all its keys.
_IGNORED_BITS = 11


def object_keys(inputs: Iterable[Array | Ragged], event: NDArray[np.int64]) -> Keys:
    """Hash rows of shape (n, F) and sequences, whose order does not matter, with `event`, shape (n,)."""
    content = np.zeros(len(event), np.uint64)
    for column in inputs:
        values = rows_of(column).astype(np.float32)
        # Rounded rather than cut: whole numbers would otherwise sit on the edge between two keys.
        bits = (values.view(np.uint32).astype(np.uint64) + (1 << _IGNORED_BITS - 1)) >> _IGNORED_BITS
        hashes = np.zeros(len(values), np.uint64)
        for variable in np.where(np.isnan(values), 0, bits).T:
            hashes = scramble(hashes ^ variable)
        if isinstance(column, Ragged):
            hashes = np.diff(np.cumsum(np.insert(hashes, 0, 0))[column.offsets])
        content = scramble(content ^ hashes)
    number = scramble(event.astype(np.int64).view(np.uint64))
    return content << _EVENT_BITS | number >> (np.uint64(64) - _EVENT_BITS)


def lowest(keys: Keys) -> Keys:
    """All that a sketch can take of these keys."""
    return np.unique(keys)[:SIZE].copy()


@dataclass(frozen=True, eq=False)
class Sketch:
    """The `SIZE` lowest keys. Any object whose key lies in their range can be looked up exactly.

    After them comes the lowest key of each chunk, so that no whole file is missed, however small its share.
    """

    keys: Keys

    @classmethod
    def of(cls, chunks: Iterable[Keys]) -> "Sketch":
        """The `lowest` keys of each chunk are enough."""
        parts = [np.empty(0, np.uint64), *map(lowest, chunks)]
        return cls(np.union1d(lowest(np.concatenate(parts)), np.concatenate([part[:1] for part in parts])))

    @classmethod
    def decode(cls, text: str) -> "Sketch":
        return cls(np.frombuffer(base64.b64decode(text, validate=True), "<u8"))

    def encode(self) -> str:
        return base64.b64encode(self.keys.astype("<u8").tobytes()).decode()

    def look_up(self, keys: Keys) -> NDArray[np.int64]:
        """Count those that can be looked up, those found, and those found under another event number."""
        content, ours = keys >> _EVENT_BITS, self.keys >> _EVENT_BITS
        same, alike = np.isin(keys, self.keys), np.isin(content, ours)
        in_range = np.count_nonzero(content <= ours[SIZE - 1]) if len(ours) >= SIZE else len(keys)
        return np.array([in_range, same.sum(), (alike & ~same).sum()])

    def by_chance(self, looked_up: int) -> float:
        """The most of so many independent objects that may equal one of ours, as coarse values do."""
        _, counts = np.unique(self.keys >> _EVENT_BITS, return_counts=True)
        twins = int(counts[counts > 1].sum())
        mean = looked_up * (twins + 1) / (len(self.keys) + 1)
        return float(mean + 5 * np.sqrt(mean) + 2 * (twins > 0))
