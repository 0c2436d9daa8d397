"""The examples of a training, kept on disk so that the sample may be larger than memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from nn_core import Ragged
from nn_core.agreement import rows_of
from nn_core.ragged import offsets_of

Table = dict[str, NDArray[Any] | Ragged]


@dataclass
class _Growing:
    """An array that is appended to a file."""

    file: BinaryIO
    empty: NDArray[Any]
    rows: int = 0

    def append(self, array: NDArray[Any]) -> None:
        self.file.write(array.astype(self.empty.dtype, copy=False).tobytes())
        self.rows += len(array)

    def mapped(self) -> NDArray[Any]:
        self.file.flush()
        shape = (self.rows, *self.empty.shape[1:])
        return np.memmap(self.file, self.empty.dtype, "r", shape=shape) if self.rows else self.empty


class Cache:
    """A table of arrays and ragged arrays that grows by rows. Use it in a ``with`` block.

    Its files in `folder` have no names, so not even a killed job leaves them behind.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._files = ExitStack()
        self._values: dict[str, _Growing] = {}
        self._counts: dict[str, _Growing] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def append(self, table: Table) -> None:
        for name, column in table.items():
            if isinstance(column, Ragged):
                self._extend(self._counts, name, column.counts.astype(np.int32))
            self._extend(self._values, name, column.values if isinstance(column, Ragged) else column)

    def mapped(self) -> Table:
        """All rows so far. Pages are read when they are used, and the system may drop them again."""
        table: Table = {}
        for name, values in self._values.items():
            counts = self._counts.get(name)
            table[name] = Ragged(values.mapped(), offsets_of(counts.mapped())) if counts else values.mapped()
        return table

    def _extend(self, arrays: dict[str, _Growing], name: str, array: NDArray[Any]) -> None:
        if name not in arrays:
            file = self._files.enter_context(TemporaryFile(dir=self._folder))  # noqa: SIM115
            arrays[name] = _Growing(file, array[:0].copy())
        arrays[name].append(array)


def joined(tables: Sequence[Table]) -> Table:
    """The rows of several tables, in memory."""
    whole: Table = {}
    for name, first in tables[0].items():
        values = np.concatenate([rows_of(table[name]) for table in tables])
        counts = [column.counts for table in tables if isinstance(column := table[name], Ragged)]
        whole[name] = (
            Ragged(values, offsets_of(np.concatenate(counts))) if isinstance(first, Ragged) else values
        )
    return whole
