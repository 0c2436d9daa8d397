"""Reduced histograms, kept on disk and sorted by run, so that memory holds one run at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Self

import numpy as np

from datacert.runs import RECORD, Records, Run, by_run

IN_MEMORY_BYTES = 1 << 25


class RunStore:
    """An unnamed temporary file beside the output; a batch node's own temporary folder may be small."""

    def __init__(self, output: Path) -> None:
        folder = next(parent for parent in output.resolve().parents if parent.exists())
        self._file = SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115 - closed by __exit__
        self._extents: dict[int, list[tuple[int, int]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._extents)

    def add(self, records: Records) -> None:
        """Append records of any runs."""
        self._file.seek(0, 2)
        for run, part in by_run(records):
            self._extents.setdefault(run, []).append((self._file.tell(), part.nbytes))
            self._file.write(part.data.cast("B"))

    def records(self) -> Iterator[Records]:
        """The records of each run in turn."""
        for run in sorted(self._extents):
            parts = []
            for start, size in self._extents[run]:
                self._file.seek(start)
                parts.append(self._file.read(size))
            yield np.frombuffer(b"".join(parts), RECORD)

    def runs(self, names: Sequence[str], origins: Sequence[str]) -> Iterator[Run]:
        """Each run in turn, joined by lumisection."""
        return (Run.join(records, names, origins) for records in self.records())
