"""An axis of a plot: its range, its ticks and where a value lies on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hltml.report.sheet import Doubles, Tex

# What lies at infinity, such as 0 on a logarithmic axis, is put so many lengths of the axis away.
_FAR = 100


@dataclass
class Axis:
    """A limit that is None follows the data. `ticks` has labels by value, in place of the usual ones."""

    label: str = ""
    limits: tuple[float | None, float | None] = (None, None)
    scale: Literal["linear", "log", "logit", "whole"] = "linear"
    ticks: Mapping[float, str] | None = None

    def stretched(self, values: ArrayLike) -> Doubles:
        """The values on a scale on which the axis is even."""
        numbers = np.asarray(values, np.float64)
        if self.scale in ("linear", "whole"):
            return numbers
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = numbers / np.maximum(1 - numbers, 0) if self.scale == "logit" else numbers
            return np.log10(np.maximum(odds, 0))

    def fitted(self, data: Sequence[ArrayLike], margin: float, headroom: float = 0) -> "Ruler":
        """With the range of the `data` and, as shares of that, a `margin` and further room at the top."""
        values = self.stretched(np.concatenate([np.empty(0), *map(np.ravel, data)]))
        given = self.stretched([np.nan if limit is None else limit for limit in self.limits])
        values = np.append(values, given)
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
        if high - low <= 1e-9 * abs(high):
            low, high = low - (0.05 * abs(low) or 0.5), high + (0.05 * abs(high) or 0.5)
        low, high = low - margin * (high - low), high + margin * (high - low)
        ends = np.where(np.isfinite(given), given, (low, high + headroom * (high - low)))
        return Ruler(self, *(ends if ends[0] != ends[1] else ends + np.array([-0.5, 0.5])))


@dataclass(frozen=True)
class Ruler:
    """An axis whose range is settled, from `low` to `high` on its even scale."""

    axis: Axis
    low: float
    high: float

    def share(self, values: ArrayLike) -> Doubles:
        """How far along the axis each value lies, from 0 to 1."""
        return np.clip((self.axis.stretched(values) - self.low) / (self.high - self.low), -_FAR, _FAR)

    def ticks(self, most: int) -> tuple[dict[float, str], Doubles]:
        """The shares of about `most` labelled ticks with their labels, and those of the small ticks."""
        if self.axis.ticks is not None:
            labels, small = dict(self.axis.ticks), np.empty(0)
        elif self.axis.scale == "log" and self.high - self.low > 0.7:
            labels, small = _decades(self.low, self.high, most)
        elif self.axis.scale == "log":
            labels, small = _even(10**self.low, 10**self.high, most, False)
        else:
            labels, small = _even(self.low, self.high, most, self.axis.scale == "whole")
        places, small = self.share(list(labels)), self.share(small)
        inside = {
            at: text for at, text in zip(places, labels.values(), strict=True) if abs(at - 0.5) < 0.5001
        }
        return inside, small[abs(small - 0.5) < 0.5]


@lru_cache(maxsize=64)
def _even(low: float, high: float, most: int, whole: bool) -> tuple[dict[float, str], Doubles]:
    values = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
    step = values[1] - values[0]
    power = int(np.floor(np.log10(step) + 1e-6))
    style = f".{max(-power, 0)}f" if -5 <= power <= 4 else ".6g"
    labels = {
        value: f"{round(value, -power) + 0.0:{style}}".replace("-", "\N{MINUS SIGN}") for value in values
    }
    parts = 1 if whole else 4 if round(step / 10.0**power) == 2 else 5
    return labels, np.linspace(values[0], values[-1], parts * (len(values) - 1) + 1)


def _decades(low: float, high: float, most: int) -> tuple[dict[float, str], Doubles]:
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    stride = int(-(-(high - low) // most))
    if high - low < min(2.5, most / 3) and -4 <= low < high <= 5:
        labels = {value: f"{value:g}" for value in np.outer(10**powers, [1, 2, 5]).ravel()}
    else:
        labels = {
            10**power: Tex(rf"$\mathdefault{{10^{{{int(power)}}}}}$")
            for power in powers[powers % stride == 0]
        }
    return labels, np.outer(10**powers, np.arange(1, 10 if stride < 3 else 2)).ravel().astype(np.float64)
