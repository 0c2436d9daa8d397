"""Checks of input values: what a variable cannot take, what training never saw, and columns nobody filled.

`nn_core.stats.requirements` puts the first of these into a graph.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core.errors import InputError

Values = NDArray[Any]
Mask = NDArray[np.bool_]

#: What ntuples write for "undefined". The positive ones are ordinary values of a momentum in MeV or a count.
SENTINELS = (-99.0, -999.0, -1111.0, -9999.0, -11111.0, -99999.0)
POSITIVE_SENTINELS = (999.0, 9999.0, 99999.0)
#: So many objects are not all broken, or all alike, by chance.
ENOUGH_TO_JUDGE = 100
_LARGEST, _SAMPLE, _FEW_VALUES = 1e30, 2048, 20_000
_HALF_TURN = np.float32(np.pi)


@dataclass(frozen=True)
class Domain:
    """The values that a variable can take: those from `low` to `high` that are no sentinel, and `expected`.

    Attributes
    ----------
    expected : the sentinels that the training sample had, and whose meaning the model has therefore learnt
    """

    low: float = -_LARGEST
    high: float = _LARGEST
    sentinels: tuple[float, ...] = SENTINELS
    expected: tuple[float, ...] = ()

    def measured(self, values: Values) -> Mask:
        """Which values are in range and no sentinel."""
        return np.asarray((values >= self.low) & (values <= self.high) & ~_among(values, self.sentinels))

    def allows(self, values: Values) -> Mask:
        """Which values may be scored."""
        return self.measured(values) | _among(values, self.expected)

    def sentinels_in(self, values: Values) -> tuple[float, ...]:
        """Those that occur. Of a training sample, they become `expected`."""
        return tuple(np.unique(values[_among(values, self.sentinels)]).tolist())

    def range_of(self, values: Values) -> tuple[float, float]:
        """The lowest and the highest measured value; inf and -inf if there is none."""
        real = values[self.measured(values)].astype(np.float64)
        return float(real.min(initial=np.inf)), float(real.max(initial=-np.inf))

    def far_limits(self, low: float | None, high: float | None) -> tuple[float, float]:
        """Beyond which a value lies far outside the training range from `low` to `high`.

        That is further than the range is wide or, if it starts at a threshold as pT does, below half of that.
        """
        if low is None or high is None:
            return -np.inf, np.inf
        # Older models' ranges include the sentinels.
        low = max(self.low, -abs(high) if low in self.sentinels else low)
        return max(2 * low - high, low / 2 if 0 < high < 1000 * low else -np.inf), 2 * high - low

    def far_out(self, values: Values, low: float | None, high: float | None) -> NDArray[np.intp]:
        """The places of the measured values that lie beyond the `far_limits`."""
        lowest, highest = self.far_limits(low, high)
        places = np.flatnonzero((values < lowest) | (values > highest))
        return places[self.measured(values[places])] if len(places) else places


def suspects(
    columns: Sequence[Values],
    limits: Values,
    least: int = 1,
    sizes: bool = False,
    harmless: Set[float] = frozenset(),
) -> Sequence[int]:
    """Which columns deserve a closer look: `least` of their values, or all, may be outside their `limits`.

    Short columns are screened together, since a NumPy call for each would cost more than the network.
    `limits` has shape (2, columns), and with `sizes` they are those of the absolute values. If only
    `harmless` values are outside, no column is suspect.
    """
    counts = [*map(len, columns)]
    if not 0 < sum(counts) <= _FEW_VALUES:
        return range(len(columns))
    lengths = np.array(counts)
    values, bounds = np.concatenate(columns, dtype=np.float64), limits.repeat(lengths, axis=1)
    values = np.abs(values) if sizes else values
    (places,) = (~((values >= bounds[0]) & (values <= bounds[1]))).nonzero()
    if harmless and harmless >= set(values[places].tolist()):
        return ()
    outside = np.bincount(lengths.cumsum().searchsorted(places, "right")).tolist()
    return [index for index, found in enumerate(outside) if found and found >= min(counts[index], least)]


def require_possible(
    name: str, values: Values, domain: Domain, remedy: str, least: int = ENOUGH_TO_JUDGE
) -> None:
    """Refuse a column of `least` values or more, most of which are impossible: it is unfilled or misread.

    It is also enough that most of the distinct values are: zeros are the same in any unit.
    """
    if len(values) < max(least, 1):
        return
    low, high = values.min(), values.max()
    if domain.low <= low and high <= domain.high and not any(low <= s <= high for s in domain.sentinels):
        return
    sample = _thinned(values)
    wrong = sample[~domain.allows(sample)]
    if len(wrong) <= least // 10:
        return
    distinct = len(np.unique(wrong))
    if 2 * len(wrong) > len(sample) or (distinct > least // 10 and 2 * distinct > len(np.unique(sample))):
        bounded = f" It can be {domain.low:g} to {domain.high:g}." if domain.high < _LARGEST else ""
        raise InputError(
            f"{name} is impossible or undefined in {len(wrong) / len(sample):.0%} of {len(values):,} values,"
            f" such as {wrong[0]:g}.{bounded} {remedy}"
        )


def require_varied(
    name: str, values: Values, remedy: str, least: int = ENOUGH_TO_JUDGE, share: float = 0.99
) -> None:
    """Refuse a column of `least` values or more, of which this `share` are the same one.

    Call it for inputs that varied in training. Give a `share` of 1 for counts and flags.
    """
    if len(values) < least:
        return
    usual = np.sort(values[:: len(values) // 5 or 1])[min(2, len(values) - 1)]
    if (alike := np.count_nonzero(values == usual)) >= share * len(values):
        raise InputError(
            f"{name} is {usual:g} in {alike:,} of {len(values):,} values, but it varied in training. {remedy}"
        )


def wrapped(angles: Values) -> Values:
    """Angles of up to a turn either way, from -π to π. Larger values, such as sentinels, stay as they are."""
    size = np.abs(angles)
    if not np.count_nonzero(size > _HALF_TURN):
        return angles
    beyond = (size > _HALF_TURN) & (size <= 2 * _HALF_TURN)
    return np.where(beyond, angles - np.copysign(2 * _HALF_TURN, angles), angles)


def _among(values: Values, few: tuple[float, ...]) -> Mask:
    """`np.isin`, without its overhead."""
    return np.asarray(np.equal.outer(np.array(few, np.float32), values).any(axis=0))


def _thinned(values: Values) -> Values:
    """Drawn at random, since a stride could fall in step with the objects' lists."""
    if len(values) <= _SAMPLE:
        return values
    return np.asarray(values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)])
