"""The pieces of a page, and how numbers are spelled in it and in ``metrics.json``."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Integral, Real
from pathlib import PurePath

import numpy as np
from markupsafe import Markup

from nn_core.metrics import Estimate


@dataclass(frozen=True)
class Heading:
    kind = "heading"
    text: str
    anchor: str


@dataclass(frozen=True)
class Paragraph:
    kind = "paragraph"
    text: str


@dataclass(frozen=True)
class Table:
    kind = "table"
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    caption: str


@dataclass(frozen=True)
class Picture:
    kind = "picture"
    name: str
    png: str
    width: int
    caption: str


@dataclass(frozen=True)
class Part:
    """The body of another report of ours, escaped when that was written."""

    kind = "part"
    text: str
    anchor: str
    html: Markup


Block = Heading | Paragraph | Table | Picture | Part


def is_number(cell: object) -> bool:
    """Whether a table's cell is set flush right."""
    return isinstance(cell, Real | Estimate) and not isinstance(cell, bool)


def spelled(cell: object) -> str:
    """A table's cell as text. Integers are not grouped, since many are run numbers."""
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if isinstance(cell, Real) and not isinstance(cell, Integral):
        return f"{float(cell):.0f}" if 1e4 <= abs(float(cell)) < 1e9 else str(Estimate(float(cell), 0))
    return "" if cell is None else str(cell)


def as_json(value: object) -> object:
    """Plain lists, dicts and numbers. JSON has no NaN or infinity, so those become null."""
    if isinstance(value, np.ndarray | np.generic):
        return as_json(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return as_json(value.value)
    return str(value) if isinstance(value, PurePath) else value
