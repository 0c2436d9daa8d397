"""Plain tables for the terminal."""

from collections.abc import Iterable, Sequence


def table(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns under a title. A name from a file cannot move the cursor or start a line."""
    cells = [
        ["".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell)) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([title, *lines])


def listed(names: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
