"""Numbers as spreadsheets in any country spell them. What could mean two things is refused."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_ABSENT = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SPACED_GROUPS = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?") for mark, other in (",.", ".,")
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Unreadable(ValueError):
    """A cell that is not the number it should be."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def is_plain(text: str) -> bool:
    """Whether this is a number as a program would write it."""
    return _PLAIN.fullmatch(text) is not None


def _tidied(cell: str) -> str:
    return _SPACED_GROUPS.sub("", cell.replace("\N{MINUS SIGN}", "-"))


def _decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves the column to use, if it proves one."""
    if _EITHER_WAY.fullmatch(cell):
        return None
    for mark, other in (",.", ".,"):
        if _GROUPED[other].fullmatch(cell):
            return mark
    return "," if "," in cell else "." if "." in cell else None


def reals(cells: Sequence[str]) -> NDArray[np.float64]:
    """One column's numbers; NaN for an empty cell. The column as a whole decides what a comma means."""
    try:
        return np.array(cells, np.float64)
    except ValueError:
        pass
    tidy = ["nan" if cell.casefold() in _ABSENT else _tidied(cell) for cell in cells]
    decimal = next(filter(None, map(_decimal_mark, tidy)), None)
    values = np.empty(len(cells))
    for index, cell in enumerate(tidy):
        if decimal is None and "," in cell:
            raise Unreadable(
                index,
                f"is {cells[index]!r}, whose comma could mark decimals or thousands. Write it without one.",
            )
        group = "." if decimal == "," else ","
        try:
            if group in cell and not _GROUPED[group].fullmatch(cell):
                raise ValueError(cell)
            values[index] = float(cell.replace(group, "").replace(",", "."))
        except ValueError:
            raise Unreadable(index, f"is {cells[index]!r:.60}, not a number like the others.") from None
    return values


def integers(cells: Sequence[str]) -> NDArray[np.int64]:
    """One column's whole numbers. ``297,050`` and ``297050.0`` are both 297050."""
    try:
        return np.array(cells, np.int64)
    except (ValueError, OverflowError):
        return np.array([_integer(index, cell) for index, cell in enumerate(cells)], np.int64)


def _integer(index: int, cell: str) -> int:
    text = _tidied(cell)
    if _EITHER_WAY.fullmatch(text) and text.endswith("000"):
        raise Unreadable(
            index, f"is {cell!r}, which could be {text[:-4]} or {text[:-4]}000. Write digits only."
        )
    for mark, pattern in _GROUPED.items():
        if pattern.fullmatch(text):
            text = text.replace(mark, "")
    # 2.97E+05 is what a spreadsheet leaves of 297050: the digits are gone, so it is not taken.
    whole = re.fullmatch(r"([-+]?\d{1,18})([.,]0*)?", text)
    if whole:
        return int(whole[1])
    exact = re.fullmatch(r"[-+]?\d[.,](\d+)[eE]\+?(\d{1,2})", text)
    if (
        exact
        and int(exact[2]) <= min(len(exact[1]), 15)
        and (value := float(text.replace(",", "."))).is_integer()
    ):
        return int(value)
    raise Unreadable(index, f"is {cell!r:.60}, not a whole number." if cell else "is empty.")
