"""Refuse branches whose values are plainly in other units than they should be."""

import math
from typing import Any

from numpy.typing import NDArray

from nn_core.errors import InputError
from nn_core.units import factor, substituted, unusual_median
from samples.io.fields import Field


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
