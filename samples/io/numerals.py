"""Numbers with a decimal point or a decimal comma, and perhaps grouped thousands.

Text is read both ways. What fits neither, or gives two different numbers, is refused.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_GROUP_MARKS = {".": ",' \u00a0\u2009\u202f\u2019", ",": ".' \u00a0\u2009\u202f\u2019"}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?((([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)"
        r"(e[-+\u2212]?\d{1,4})?|inf|infinity)",
        re.IGNORECASE,
    )
    for mark, groups in _GROUP_MARKS.items()
}
_TO_PLAIN = {mark: str.maketrans(f"{mark}\u2212", ".-", groups) for mark, groups in _GROUP_MARKS.items()}


class Unreadable(ValueError):
    """A cell that is not the number it should be."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def is_plain(text: str) -> bool:
    """Whether this is a number as a program would write it."""
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) is not None


def _has_marks(cells: Sequence[str]) -> bool:
    joined = "".join(cells)
    return "." in joined or "," in joined


def _first_misfit(cells: Sequence[str], mark: str) -> int:
    fits = (_NUMBER[mark].fullmatch(cell) or cell.casefold() in _MISSING for cell in cells)
    return next((index for index, fit in enumerate(fits) if not fit), len(cells))


def proven_marks(cells: Sequence[str]) -> set[str]:
    """The decimal mark, if a column can be read with only one."""
    marks = {mark for mark in ".," if _first_misfit(cells, mark) == len(cells)} if _has_marks(cells) else ()
    return {*marks} if len(marks) == 1 else set()


def reals(cells: Sequence[str], context: Callable[[], set[str]] = set) -> NDArray[np.float64]:
    """One column's numbers; NaN for an empty cell.

    A column of numbers such as ``222.325`` can be read both ways. Only then is `context` asked for the
    decimal marks that the rest of the table has been seen to use.
    """
    either_way = _has_marks(cells) and all(_first_misfit(cells, mark) == len(cells) for mark in ",.")
    marks = context() if either_way else set()
    if either_way and len(marks) != 1:
        for index, cell in enumerate(cells):
            if "," in cell or (marks and "." in cell):
                name = "comma" if "," in cell else "point"
                raise Unreadable(
                    index,
                    f"is {cell!r}, whose {name} could mark decimals or thousands. Write the table without"
                    " thousands marks, and with one decimal mark.",
                )
    if marks != {","}:
        with suppress(ValueError):
            return np.array(cells, np.float64)
    reach = {mark: _first_misfit(cells, mark) for mark in marks or ".,"}
    mark = max(reach, key=reach.__getitem__)
    if (index := reach[mark]) < len(cells):
        raise Unreadable(index, f"is {cells[index]!r:.60}, not a number like the others.")
    plain = ["nan" if cell.casefold() in _MISSING else cell.translate(_TO_PLAIN[mark]) for cell in cells]
    return np.array(plain, np.float64)


def integers(cells: Sequence[str]) -> NDArray[np.int64]:
    """One column's whole numbers. ``297,050`` and ``297050.0`` are both 297050."""
    try:
        return np.array(cells, np.int64)
    except (ValueError, OverflowError):
        return np.array([_integer(index, cell) for index, cell in enumerate(cells)], np.int64)


def _integer(index: int, cell: str) -> int:
    readings = [Decimal(cell.translate(_TO_PLAIN[mark])) for mark in ".," if _NUMBER[mark].fullmatch(cell)]
    # 2.97E+05 is what a spreadsheet leaves of 297050: its last digit is not that of the units.
    values = sorted({int(x) for x in readings if abs(x) < 10**18 and x % 1 == 0 and "E+" not in str(x)})
    if len(values) > 1:
        raise Unreadable(index, f"is {cell!r}, which could be {values[0]} or {values[1]}. Write digits only.")
    if not values:
        raise Unreadable(index, f"is {cell!r:.60}, not a whole number." if cell else "is empty.")
    return values[0]
