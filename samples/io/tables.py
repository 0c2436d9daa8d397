"""The one reader and writer of CSV tables, as people, programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from nn_core.atomic import atomic_write
from nn_core.errors import InputError
from samples.io import numerals
from samples.io.sources import FileSpec, writing

MAX_LINE = 64 << 20
MAX_LINES_ABOVE_HEADER = 50
_CHUNK_CHARACTERS = 16 << 20
_SPARE_CELLS = 16  # some programs end a row with empty cells that the header lacks
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def _simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


@dataclass(frozen=True)
class CsvRows:
    """Some rows of a table. Columns go by our name for them, or by their own header."""

    table: "CsvTable"
    cells: NDArray[np.object_]
    lines: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.cells)

    def where(self, chosen: NDArray[np.bool_]) -> "CsvRows":
        """The chosen rows."""
        return CsvRows(self.table, self.cells[chosen], self.lines[chosen])

    def text(self, name: str) -> list[str]:
        """A column's cells, without surrounding spaces or the quote that guards a formula."""
        cells = map(str.strip, self.cells[:, self.table.index(name)].tolist())
        return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers; NaN where a cell is empty."""
        try:
            return numerals.reals(self.text(name), lambda: self.table.decimal_marks(name))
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
        self._above, self._separator, header = self._find_header(required)
        self._commented, self._most_cells = header[0].startswith("#"), len(header) + _SPARE_CELLS
        self.columns = [name.strip() for name in (header[0].lstrip("#"), *header[1:])]
        while not self.columns[-1]:
            self.columns.pop()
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

    def chunks(self, rows: int = 10_000) -> Iterator[CsvRows]:
        """The rows, at most `rows` at a time, and fewer if they are long."""
        return filter(None, self._chunks(rows))

    def read(self) -> CsvRows:
        """All the rows, for a table that is known to be small."""
        cells, lines = zip(*((rows.cells, rows.lines) for rows in self._chunks(10_000)), strict=True)
        return CsvRows(self, np.concatenate(cells), np.concatenate(lines))

    def decimal_marks(self, name: str) -> set[str]:
        """The decimal marks that this column proves or, if it proves none, that the others do."""
        return self._proven_marks[self.index(name)] or set().union(*self._proven_marks)

    @cached_property
    def _proven_marks(self) -> list[set[str]]:
        marks: list[set[str]] = [set() for _ in self.columns]
        for rows in self.chunks():
            for proven, cells in zip(marks, rows.cells.T, strict=False):
                proven |= numerals.proven_marks([cell.strip() for cell in cells])
        return marks

    def _chunks(self, size: int) -> Iterator[CsvRows]:
        import pandas

        width = len(self.columns)
        longest, ended = self._measure_lines()
        with self._open() as file:
            for _ in range(self._above):
                file.readline()
            try:
                # Only the Python engine refuses a stray quote. The others swallow the row that follows it.
                frames = pandas.read_csv(
                    file, engine="python", sep=self._separator, names=range(self._most_cells),
                    dtype=object, na_filter=False, skip_blank_lines=False, skipinitialspace=True,
                    chunksize=min(size, 1 + _CHUNK_CHARACTERS // (longest + 50 * width)),
                )  # fmt: skip
                for frame in chain([frames.get_chunk(1)], frames):  # the header, then the rows
                    lines, short = np.asarray(frame.index) + self._above + 1, frame[width - 1].isna().tolist()
                    rows = self._data(CsvRows(self, frame.to_numpy(copy=True, na_value=""), lines), short)
                    yield rows
            except (pandas.errors.ParserError, csv.Error) as error:
                file.seek(0)
                odd = next((f", line {n}" for n, line in enumerate(file, 1) if line.count('"') % 2), "")
                raise InputError(
                    f"{self.path}{odd}: {error}. The file is cut short, or has a stray quote or separator."
                ) from error
        if not ended and short[-1] and lines[-1] in rows.lines:
            raise rows.fault(-1, "it lacks cells. The file seems cut short; if it is not, end the line.")

    def _data(self, rows: CsvRows, short: Sequence[bool]) -> CsvRows:
        """Drop empty rows, comments and headers. Refuse a row that is too long."""
        width, data = len(self.columns), np.ones(len(rows), bool)
        for row in [row for row, cell in enumerate(rows.cells[:, 0].tolist()) if not cell[:1].isdigit()]:
            cells = rows.cells[row]
            # A name that starts with # comes with the rest of its row.
            comment = cells[0].startswith("#") and (self._commented or short[row] or not any(cells[1:]))
            header = all(map(str.__eq__, map(_simplified, cells), map(_simplified, self.columns)))
            data[row] = any(map(str.strip, cells)) and not comment and not header
        for row in np.flatnonzero(data & (rows.cells[:, width:] != "").any(axis=1)).tolist():
            raise rows.fault(
                row, f"more than the header's {width} cells. Quote a cell that holds {self._separator!r}."
            )
        return rows.where(data)

    def _measure_lines(self) -> tuple[int, bool]:
        """The length of the longest line, and whether the last has a line end."""
        longest, ended = 0, True
        with self._open() as file:
            for line in self._lines(file):
                longest, ended = max(longest, len(line)), line[-1] in "\r\n"
        return longest, ended

    def _lines(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(MAX_LINE + 1):
            if len(line) > MAX_LINE:
                raise InputError(f"{self.path}: has a line longer than the limit of {MAX_LINE >> 20} MB.")
            yield line

    def _find_header(self, required: Mapping[str, Sequence[str]]) -> tuple[int, str, list[str]]:
        """The number of lines above the header, its separator and its cells."""
        with self._open() as file:
            top = [line[: 1 << 20].rstrip() for line in islice(self._lines(file), MAX_LINES_ABOVE_HEADER + 1)]
        # Spaces are tried last of all, since a title may well hold the columns' names as words.
        tries = [(n, mark) for n, line in enumerate(top) for mark in sorted(",;\t|", key=line.count)[::-1]]
        best: tuple[dict[str, int], list[str]] = ({}, [])
        for above, mark in tries + [(n, " ") for n in range(len(top))]:
            cells = next(csv.reader([top[above]], delimiter=mark, skipinitialspace=True))
            found = _locate(required, cells)
            if cells and len(found) == len(required):
                return above, mark, cells
            if len(found) > len(best[0]) or (not best[0] and len(best[1]) < 2 and mark != " "):
                best = (found, cells)
        missing = [" or ".join(chain([name], required[name])) for name in required if name not in best[0]]
        seen = f"Its header seems to be: {', '.join(best[1][:20]):.300}" if best[1] else "It is empty"
        raise InputError(f"{self.path}: has no column called {'; nor '.join(missing)}. {seen}.")

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield file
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


def _needs_quotes(cell: object) -> bool:
    """A spreadsheet set to split on semicolons would find a new cell after one; quotes prevent that."""
    return isinstance(cell, str) and (";" in cell or "\t" in cell or "\r" in cell)


@contextmanager
def _csv_writers(path: FileSpec) -> Iterator[tuple[Any, Any]]:
    """One that quotes only where it must, and one that quotes every cell."""
    with (
        writing(path),
        atomic_write(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = partial(csv.writer, file, lineterminator="\n")
        yield writer(quoting=csv.QUOTE_MINIMAL), writer(quoting=csv.QUOTE_ALL)


def write_csv(path: FileSpec, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table that is safe to open in a spreadsheet. It appears whole or not at all."""
    with _csv_writers(path) as writers:
        for row in chain([header], rows):
            writers[any(map(_needs_quotes, row))].writerow(map(_inert, row))


def write_csv_columns(path: FileSpec, header: Sequence[str], columns: Iterable[NDArray[Any]]) -> None:
    """`write_csv` for a long table. Each distinct text, in a column of objects, is checked once."""
    cells, texts = [], set(header)
    for column in columns:
        spelt = np.where(np.isnan(column), "", column.astype(str)) if column.dtype.kind == "f" else column
        values = spelt.tolist()
        if column.dtype == object:
            texts.update(inert := {text: _inert(text) for text in set(values)})
            values = map(inert.__getitem__, values)
        cells.append(values)
    with _csv_writers(path) as writers:
        writer = writers[any(map(_needs_quotes, texts))]
        writer.writerow(map(_inert, header))
        writer.writerows(zip(*cells, strict=True))
