"""The error of any statistic, from how it moves when each group of the data is left out in turn."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.metrics import Estimate

#: The error of an error from so many groups is 16%.
GROUPS = 20


def event_groups(event: NDArray[np.int64]) -> NDArray[np.int64]:
    """A group for each event number. They are often all even, so a plain modulus will not do."""
    mixed = event.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(32)) % np.uint64(GROUPS)).astype(np.int64)


def jackknife(statistic: Callable[[int | None], ArrayLike], groups: Iterable[int]) -> Estimate:
    """``statistic(None)``, with the error that follows from ``statistic(group)``, which leaves that one out.

    The groups must be independent of each other. Within one, anything may be correlated: the candidates of
    an event, or two classifiers on the same objects. A replica that is not finite is ignored.
    """
    value = np.asarray(statistic(None), np.float64)
    replicas = np.reshape([statistic(group) for group in groups], (-1, *value.shape))
    finite = np.isfinite(replicas)
    count = finite.sum(axis=0)
    replicas = np.where(finite, replicas, 0)
    deviations = finite * (replicas - replicas.sum(axis=0) / np.maximum(count, 1))
    variance = (count - 1) / np.maximum(count, 1) * (deviations**2).sum(axis=0)
    return Estimate(value, np.sqrt(np.where(count > 1, variance, np.nan)))
