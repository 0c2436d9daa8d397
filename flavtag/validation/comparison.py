"""Where two samples of the same events differ.

The two are correlated, so their separate errors overstate the error of a difference. Events are dealt into
the same groups on both sides, and each difference is taken again with one group left out: a jackknife.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flavtag.validation.performance import FLAVOURS, JetTally
from flavtag.validation.stages import OBSERVABLES
from nn_core.metrics import Estimate
from nn_core.stats.jackknife import jackknife

GROUPS = 25
SIGMAS = 3.0
"""A difference counts if it lies this many errors beyond its tolerance."""
STAGE_SIGMAS = 5.5
"""The same where hundreds of quantities are looked at. Two equal samples then differ once in a hundred."""
_MIN_ENTRIES = 30


def exceeds(difference: Estimate, tolerance: float) -> bool:
    """Whether a difference, or any of an array of them, is beyond the tolerance for certain."""
    return bool(np.any(np.abs(difference.value) - SIGMAS * difference.error > tolerance))


@dataclass(frozen=True)
class Distance:
    """The largest gap between the two cumulative distributions of an observable, for jets of one flavour.

    If only some of those jets have the observable, the gap is scaled down by their share.
    """

    observable: str
    flavour: str
    gap: Estimate

    @property
    def stage(self) -> str:
        """The stage that the observable belongs to."""
        return OBSERVABLES[self.observable].stage


def distances(a: JetTally, b: JetTally) -> list[Distance]:
    """Compare every observable, flavour by flavour if both samples have truth, wherever both have entries."""
    shared = [name for name in a.labelled if name in b.labelled]
    classes: dict[str, tuple[str, ...]] = {name: (name,) for name in shared}
    return [
        Distance(name, label, gap)
        for name in OBSERVABLES
        for label, flavours in (classes or {"all": tuple(FLAVOURS)}).items()
        if (gap := _largest_gap(a, b, name, flavours)) is not None
    ]


def purity_difference(a: JetTally, b: JetTally, tag: str, efficiency: ArrayLike) -> Estimate:
    """The purity of `b` less that of `a` at these efficiencies."""

    def difference(without: int | None) -> NDArray[np.float64]:
        first, second = (tally.roc(tag, without=without).purity_at(efficiency).value for tally in (a, b))
        return second - first

    return jackknife(difference, range(a.histograms.groups))


def _largest_gap(a: JetTally, b: JetTally, name: str, flavours: Sequence[str]) -> Estimate | None:
    wholes = [tally.histogram(name, flavours) for tally in (a, b)]
    if not all(whole.total**2 > (_MIN_ENTRIES - 1) * whole.sumw2.sum() for whole in wholes):
        return None
    jets = sum(tally.histogram("n_tracks", flavours).total for tally in (a, b))
    share = min(sum(whole.total for whole in wholes) / jets, 1.0)

    def difference(without: int | None) -> NDArray[np.float64]:
        first, second = (np.cumsum(tally.histogram(name, flavours, without).sumw) for tally in (a, b))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(second / second[-1] - first / first[-1])

    gaps = jackknife(difference, range(a.histograms.groups))
    largest = gaps[int(np.argmax(np.abs(gaps.value)))]
    return Estimate(abs(largest.value), largest.error) * share
