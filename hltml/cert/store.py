"""Reduced histograms, sorted by run. What does not fit in a little memory waits on disk."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

from datacert.runs import RECORD, Records, Run, by_run, concatenated

IN_MEMORY_BYTES = 1 << 26


class RunStore:
    """Its file is an unnamed one beside the output; a batch node's own temporary folder may be small."""

    def __init__(self, output: Path) -> None:
        folder = next(parent for parent in output.resolve().parents if parent.exists())
        self._file = SpooledTemporaryFile(1, dir=str(folder))  # noqa: SIM115 - closed by __exit__
        self._parts: dict[int, list[Records | tuple[int, int]]] = {}
        self._in_memory = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def numbers(self) -> list[int]:
        """Of the runs, rising."""
        return sorted(self._parts)

    def add(self, records: Records) -> None:
        """Append records of any runs."""
        self._file.seek(0, 2)
        for run, part in by_run(records):
            if self._in_memory + part.nbytes <= IN_MEMORY_BYTES:
                self._in_memory += part.nbytes
                self._parts.setdefault(run, []).append(part)
            else:
                self._parts.setdefault(run, []).append((self._file.tell(), part.nbytes))
                self._file.write(part.view(np.uint8).data)

    def runs(self, names: Sequence[str], origins: Sequence[str]) -> Iterator[Run]:
        """Each run in turn, joined by lumisection."""
        return (Run.join(self._records(self._parts[run]), names, origins) for run in self.numbers)

    def pop(self, run: int) -> Records:
        """Take out the records of one run."""
        parts = self._parts.pop(run)
        self._in_memory -= sum(part.nbytes for part in parts if isinstance(part, np.ndarray))
        return self._records(parts)

    def _records(self, parts: Iterable[Records | tuple[int, int]]) -> Records:
        found = [part if isinstance(part, np.ndarray) else self._read(*part) for part in parts]
        return concatenated(found) if found[1:] else found[0]

    def _read(self, start: int, size: int) -> Records:
        self._file.seek(start)
        return np.frombuffer(self._file.read(size), RECORD)
