"""Universal Binary JSON, as XGBoost writes it. The libraries for it come only as source, to be compiled."""

from typing import Any

import numpy as np

from nn_core.errors import LoadError, within
from nn_core.formats.source import MAX_ELEMENTS

_NUMBERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse(data: bytes) -> Any:
    """The document. An array of one type of number becomes a NumPy array."""
    reader = _Reader(data)
    try:
        return reader.value(reader.take(1))
    except (KeyError, ValueError, RecursionError) as error:
        if isinstance(error, LoadError):
            raise
        raise LoadError(f"the UBJSON is damaged at byte {reader.at:,}") from None


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.at, self._values = data, 0, 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.at:
            raise LoadError(f"the UBJSON is damaged or cut short at byte {self.at:,}")
        self.at += size
        return self._data[self.at - size : self.at]

    def _next_is(self, marker: bytes) -> bool:
        found = self._data.startswith(marker, self.at)
        self.at += found
        return found

    def _size(self) -> int:
        return int.from_bytes(self.take(np.dtype(_NUMBERS[self.take(1)]).itemsize))

    def value(self, marker: bytes) -> Any:
        self._values += 1
        within(self._values, MAX_ELEMENTS, "UBJSON values")
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self.take(self._size()).decode()
        if marker not in (b"[", b"{"):
            return self._numbers(marker, 1).item()
        kind = self.take(1) if self._next_is(b"$") else None
        count = self._size() if self._next_is(b"#") else None
        if marker == b"[" and kind in _NUMBERS and count is not None:
            return self._numbers(kind, count)
        items: list[tuple[Any, Any]] = []
        while not self._next_is(b"]" if marker == b"[" else b"}") if count is None else len(items) < count:
            items.append((self.value(b"S") if marker == b"{" else None, self.value(kind or self.take(1))))
        return dict(items) if marker == b"{" else [item for _, item in items]

    def _numbers(self, marker: bytes, count: int) -> Any:
        kind = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self.take(count * kind.itemsize), kind)
