"""What a system wants from a file, and how that is matched to the names that people give branches."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Field:
    """One quantity to read.

    Parameters
    ----------
    name
        Our name for it, and the first branch name tried.
    spellings
        Other branch names, in order of preference. Letter case and separators never matter.
    unit
        The unit to deliver, such as ``"MeV"``, ``"mm^2"`` or ``"1/mm"``. A branch map may state another.
    typical
        The range in which the median of the absolute, non-zero values lies for any sane detector.
        Outside it the file is refused as being in other units.
    required
        Whether a file without it is refused.
    dtype
        The type to deliver. None keeps the file's.
    """

    name: str
    spellings: tuple[str, ...] = ()
    unit: str = ""
    typical: tuple[float, float] | None = None
    required: bool = True
    dtype: type[np.generic] | None = np.float32
