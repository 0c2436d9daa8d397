"""The one reader and writer of CSV tables, as people, programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nn_core.atomic import atomic_write
from nn_core.errors import InputError
from samples.io import numerals
from samples.io.sources import FileSpec, writing

MAX_LINE = 64 << 20
MAX_LINES_ABOVE_HEADER = 50
_CHUNK_CHARACTERS = 16 << 20
_SEPARATORS = ",;\t| "
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def _simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


@dataclass(frozen=True)
class Rows:
    """Some consecutive rows of a table. Columns go by our name for them, or by their own header."""

    table: "CsvTable"
    cells: list[list[str]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.cells)

    def text(self, name: str) -> list[str]:
        """A column's cells, without surrounding spaces or the quote that guards a formula."""
        index = self.table.index(name)
        cells = [row[index].strip() for row in self.cells]
        return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers; NaN where a cell is empty."""
        try:
            return numerals.reals(self.text(name))
        except numerals.Unreadable as error:
            raise self.fault(error.index, f"{name} {error}") from error

    def integers(self, name: str) -> NDArray[np.int64]:
        """A column of whole numbers, none of them missing."""
        try:
            return numerals.integers(self.text(name))
        except numerals.Unreadable as error:
            raise self.fault(error.index, f"{name} {error}") from error

    def fault(self, row: int, message: str) -> InputError:
        """An error that names the file and the row's line in it."""
        return InputError(f"{self.table.path}, line {self.lines[row]}: {message}")


class CsvTable:
    """A CSV file whose header is the first line that names all the required columns.

    Titles and comments above the header, empty rows, ``#`` lines and repeats of the header are passed
    over. The separator is a comma, semicolon, tab, bar or spaces. Letter case and punctuation in names
    do not matter. Of a repeated column, the first is read.

    Parameters
    ----------
    required, optional
        Our name for each column, and its other spellings in order of preference.
    """

    def __init__(
        self,
        path: FileSpec,
        required: Mapping[str, Sequence[str]],
        optional: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.path = Path(path)
        self._commented = self._line_ended = False
        self._header_line, self.separator, header = self._find_header(required)
        header[0] = header[0].lstrip("# ")
        while header and not header[-1].strip():
            header.pop()
        self.columns = [name.strip() for name in header]
        self._indices = {name: index for index, name in reversed(list(enumerate(self.columns)))}
        self._indices |= _locate({**required, **(optional or {})}, self.columns)

    def has(self, name: str) -> bool:
        """Whether the table has this column."""
        return name in self._indices

    def index(self, name: str) -> int:
        """A column's position."""
        if name not in self._indices:
            raise InputError(f"{self.path}: has no column {name!r}. It has {', '.join(self.columns[:30])}.")
        return self._indices[name]

    def chunks(self, rows: int = 10_000) -> Iterator[Rows]:
        """The rows, at most `rows` at a time, and fewer if they are long."""
        chunk, size = Rows(self, [], []), 0
        for line, cells in self._rows():
            chunk.cells.append(cells)
            chunk.lines.append(line)
            size += sum(map(len, cells)) + 50 * len(cells)
            if len(chunk) == rows or size > _CHUNK_CHARACTERS:
                yield chunk
                chunk, size = Rows(self, [], []), 0
        if len(chunk):
            yield chunk

    def read(self) -> Rows:
        """All the rows, for a table that is known to be small."""
        numbered = list(self._rows())
        return Rows(self, [cells for _, cells in numbered], [line for line, _ in numbered])

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        with self._lines() as lines:
            body = islice(lines, self._header_line, None)
            reader = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    line = self._header_line + reader.line_num
                    if not any(map(str.strip, cells)):
                        continue
                    if cells[0].isdigit() or self._is_data(cells):
                        yield line, cells if len(cells) == len(self.columns) else self._fitted(cells, line)
            except csv.Error as error:
                line = self._header_line + reader.line_num
                raise InputError(
                    f"{self.path}, line {line}: {error}. The file is cut short, or has a stray quote."
                ) from error

    def _is_data(self, cells: list[str]) -> bool:
        """Whether this is neither a comment nor the header again, as joining files with cat leaves it."""
        # A name that starts with # comes with the rest of its row.
        if cells[0].startswith("#") and (
            self._commented or len(cells) < len(self.columns) or not any(cells[1:])
        ):
            return False
        return any(
            _simplified(cell) != _simplified(name) for cell, name in zip(cells, self.columns, strict=False)
        )

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """Some programs drop a row's last empty cells, and others add some."""
        width = len(self.columns)
        if len(cells) < width and not self._line_ended:
            raise InputError(
                f"{self.path}, line {line}: ends after {len(cells)} of {width} cells. The file seems cut"
                " short; if it is whole, end the line."
            )
        if any(map(str.strip, cells[width:])):
            raise InputError(
                f"{self.path}, line {line}: {len(cells)} cells under a header of {width}."
                f" Put quotes round a cell that holds {self.separator!r}."
            )
        return cells[:width] + [""] * (width - len(cells))

    def _find_header(self, required: Mapping[str, Sequence[str]]) -> tuple[int, str, list[str]]:
        best: tuple[dict[str, int], list[str]] = ({}, [])
        with self._lines() as lines:
            top = [line[: 1 << 20] for line in islice(lines, MAX_LINES_ABOVE_HEADER + 1)]
        # Spaces are tried last of all, since a title may well hold the columns' names as words.
        for separators in (_SEPARATORS[:-1], " "):
            for number, line in enumerate(top, 1):
                for separator in sorted(separators, key=line.count, reverse=True):
                    cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True), [])
                    found = _locate(required, cells)
                    if cells and len(found) == len(required):
                        self._commented = cells[0].startswith("#")
                        return number, separator, cells
                    if len(found) > len(best[0]) or (not best[0] and len(best[1]) < 2 and separator != " "):
                        best = (found, cells)
        missing = [" or ".join(chain([name], required[name])) for name in required if name not in best[0]]
        seen = f"Its header seems to be: {', '.join(best[1][:20]):.300}" if best[1] else "It is empty"
        raise InputError(f"{self.path}: has no column called {'; nor '.join(missing)}. {seen}.")

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        def bounded(line: str) -> str:
            if len(line) > MAX_LINE:
                raise InputError(f"{self.path}: has a line longer than the limit of {MAX_LINE >> 20} MB.")
            self._line_ended = line.endswith(("\n", "\r"))
            return line

        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield map(bounded, iter(lambda: file.readline(MAX_LINE + 1), ""))
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path}: not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}.") from error


def _locate(wanted: Mapping[str, Sequence[str]], header: Sequence[str]) -> dict[str, int]:
    """Where each wanted column is. An exact spelling wins over one that differs in case or punctuation."""
    positions = list(enumerate(header))[::-1]
    exact = {cell.strip(): index for index, cell in positions}
    loose = {_simplified(cell): index for index, cell in positions}
    found = {}
    for name, spellings in wanted.items():
        for spelling in (name, *spellings):
            if (index := exact.get(spelling, loose.get(_simplified(spelling)))) is not None:
                found[name] = index
                break
    return found


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading quote. NaN is an empty cell."""
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) and not numerals.is_plain(cell) else cell
    return "" if cell != cell else cell


def write_csv(path: FileSpec, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table that is safe to open in a spreadsheet. It appears whole or not at all."""
    with (
        writing(path),
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        # A spreadsheet set to split on semicolons would find a new cell after one; quotes prevent that.
        plain, quoted = (
            csv.writer(file, quoting=rule, lineterminator="\n") for rule in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        )
        for row in chain([header], rows):
            cells = [_inert(cell) for cell in row]
            risky = any(
                isinstance(cell, str) and (";" in cell or "\t" in cell or "\r" in cell) for cell in cells
            )
            (quoted if risky else plain).writerow(cells)
