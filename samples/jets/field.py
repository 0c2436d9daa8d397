"""The magnetic field, which ties curvatures to momenta."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM, Floats
from nn_core.errors import InputError
from samples.io.reader import Chunk
from samples.jets.quantities import ENERGY, OMEGA

_FIRST_ENTRIES = 100


def momenta(helix: Floats, field: float | Floats) -> NDArray[np.float64]:
    """The momenta in GeV at the perigee, shape (tracks, 3), of helices (tracks, 5) in a field in tesla."""
    _, phi, omega, _, slope = helix.astype(np.float64).T
    with np.errstate(all="ignore"):
        pt = GEV_PER_TESLA_MM * field / np.abs(omega)
        return np.column_stack([pt * np.cos(phi), pt * np.sin(phi), pt * slope])


def median_field(chunk: Chunk, pt: Floats, omega: Floats) -> float:
    """The field in tesla, to 1 mT, that gives tracks of these momenta these curvatures; NaN with no tracks.

    It is a median, because particle flow corrects a few momenta with the calorimeter.
    """
    with np.errstate(all="ignore"):
        fields = np.abs(pt.astype(np.float64) * omega) / GEV_PER_TESLA_MM
    usable = fields[np.isfinite(fields) & (fields > 0)]
    units = chunk.source.branches.scale(ENERGY) * chunk.source.branches.scale(OMEGA)
    return round(float(np.median(usable)) * units, 3) if len(usable) else np.nan


def implied_field(chunk: Chunk, pt_and_omega: Callable[[Chunk], tuple[Floats, Floats]]) -> float:
    """The `median_field` of the start of the file, so that it does not depend on the chunks."""
    for part in (chunk.head(_FIRST_ENTRIES), chunk):
        pt, omega = pt_and_omega(part)
        if not np.isnan(field := median_field(chunk, pt, omega)):
            return field
    if len(pt):
        raise missing_field(chunk.source.path, "no track has both a momentum and a curvature")
    return np.nan


def missing_field(path: str, reason: str) -> InputError:
    """The refusal of a file that does not tell its field."""
    return InputError(
        f"{path}: the magnetic field is unknown, as {reason}. Give it in tesla: --set input.field=B"
    )
