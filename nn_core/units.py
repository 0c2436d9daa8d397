"""Units of energy and length, and the notice of values that are plainly in other ones than expected."""

import math
import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE = 1024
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


def expressed(unit: str, bases: Iterable[str]) -> str:
    """`unit` in a set of an energy and a length: ``("MeV/mm", ["GeV", "cm"])`` gives ``"GeV/cm"``."""
    return reduce(substituted, bases, unit)


def plausible_sizes(values: NDArray[Any]) -> tuple[float, float] | None:
    """From a training sample, a range for `unusual_median` that lets any corner of it and much more pass."""
    sizes = np.unique(np.abs(values[np.isfinite(values) & (values != 0)]))
    if len(sizes) <= 100:
        return None
    low, high = np.quantile(sizes, [0.01, 0.99])
    return float(low) / 5, float(high) * 10


#: With fewer values outside the typical range, `unusual_median` is None unless all the values are.
SIGNIFICANT_COUNT = 13


def unusual_median(values: NDArray[Any], typical: tuple[float, float], unit: str) -> float | None:
    """The median size of the non-zero values if it is outside `typical` beyond reasonable doubt."""
    sample = values[:: max(1, values.size // _SAMPLE)].astype(np.float64)
    # Each value counts once, so that padding such as -999 cannot outvote the data.
    sizes = np.unique(np.abs(sample[np.isfinite(sample) & (sample != 0)]))
    low, high = typical
    outside = max(np.count_nonzero(sizes < low), np.count_nonzero(sizes > high))
    if 2 * outside <= len(sizes):
        return None
    median = float(np.median(sizes))
    # A handful of objects may be unusual by chance, so a few are refused only if they are all far out.
    significant = 2 * outside - len(sizes) > 3.5 * math.sqrt(len(sizes))
    margin = 2 if len(sizes) >= 3 or unit.endswith("eV") else 10
    far_out = outside == len(sizes) and not low / margin <= median <= high * margin
    return median if significant or far_out else None
