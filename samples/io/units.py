"""Convert stated units, and refuse values that are plainly in other ones."""

import math
import re
from typing import Any

from numpy.typing import NDArray

from nn_core.errors import InputError
from nn_core.units import unusual_median
from samples.io.fields import Field

# Each unit's dimension, and its size in MeV or mm.
UNITS = {
    "keV": ("energy", 1e-3),
    "MeV": ("energy", 1.0),
    "GeV": ("energy", 1e3),
    "TeV": ("energy", 1e6),
    "um": ("length", 1e-3),
    "mm": ("length", 1.0),
    "cm": ("length", 10.0),
    "m": ("length", 1e3),
}
_SPELLINGS = {name.casefold(): name for name in UNITS} | {"\N{GREEK SMALL LETTER MU}m": "um", "micron": "um"}


def powers(unit: str) -> dict[str, int] | None:
    """``"MeV/mm^3"`` as ``{"MeV": 1, "mm": -3}``; None if it is not made of energies and lengths."""
    found = {}
    text = re.sub(r"/c(\^?2)?$", "", unit.casefold().replace("**", "^").replace(" ", ""))
    for operator, factor in re.findall(r"(^|[*/])([^*/]+)", text.removeprefix("1")):
        match = re.fullmatch(r"([^\d^-]+)\^?(-?\d)?", factor)
        if not match or match[1] not in _SPELLINGS:
            return None
        found[_SPELLINGS[match[1]]] = int(match[2] or 1) * (-1 if operator == "/" else 1)
    return found or None


def factor(stated: str, wanted: str) -> float | None:
    """What turns values in `stated` into values in `wanted`; None if they measure different things."""
    if stated.casefold() == wanted.casefold():
        return 1.0
    have, want = powers(stated), powers(wanted)
    if not have or not want:
        return None
    if {(UNITS[name][0], n) for name, n in have.items()} != {(UNITS[name][0], n) for name, n in want.items()}:
        return None
    return math.prod(UNITS[name][1] ** n for name, n in have.items()) / math.prod(
        UNITS[name][1] ** n for name, n in want.items()
    )


def substituted(unit: str, base: str) -> str:
    """`unit` with its energy or length replaced by `base`: ``("1/mm", "cm")`` gives ``"1/cm"``."""
    for name in powers(unit) or ():
        if UNITS[name][0] == UNITS[base][0]:
            return re.sub(rf"(?<![A-Za-z]){name}(?![A-Za-z])", base, unit)
    return unit


def wrong_units(path: str, field: Field, median: float, branch: str | None = None) -> InputError:
    """The refusal of a branch whose values, with this median size, cannot be in the field's unit."""
    low, high = field.typical or (0.0, math.inf)
    found = f"{path}: {branch or field.name} has a median size of {median:.3g}"
    if field.typical:
        found += f", but in {field.unit} it should lie between {low:g} and {high:g}"
    for base in ("GeV", "MeV", "cm", "mm", "m", "um", "TeV", "keV"):
        likely = substituted(field.unit, base)
        scale = factor(likely, field.unit)
        if likely != field.unit and scale and low <= median * scale <= high:
            return InputError(
                f"{found}. It is probably in {likely}. If the whole file uses {base}, give --branches a YAML"
                f" file with the line 'units: [{base}]'; for this branch alone,"
                f" '{field.name}: {{unit: {likely}}}'."
            )
    return InputError(
        f"{found}. Is it the right branch? If so, give --branches a YAML file with the line"
        f" '{field.name}: {{unit: {field.unit}}}', or with the unit that it is really in."
    )


def check_units(path: str, field: Field, branch: str, values: NDArray[Any], scale: float = 1.0) -> None:
    """Refuse values whose median size is outside the field's typical range beyond reasonable doubt.

    `scale` is the conversion that has been applied to them; the message is about the file's own values.
    """
    if field.typical is None or (median := unusual_median(values, field.typical, field.unit)) is None:
        return
    if scale != 1 and field.typical[0] <= median / scale <= field.typical[1]:
        raise InputError(
            f"{path}: {branch} has a median size of {median / scale:.3g}, so it seems to be in"
            f" {field.unit} already, not in the unit that --branches gives it. Mend that, or add the"
            f" line '{field.name}: {{unit: {field.unit}}}'."
        )
    raise wrong_units(path, field, median / scale, branch)
