"""Several classifiers on the same objects. What one gains on another has a smaller error than either has."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.metrics import Doubles, Estimate, Roc
from nn_core.stats.jackknife import jackknife
from nn_core.stats.tally import Tally

GROUPS = 20
_THRESHOLDS = 5000


class Contest:
    """Signal against one background. All arrays have shape (n,).

    Parameters
    ----------
    scores : by classifier. NaN fails every cut.
    group : below `GROUPS`, and the same for all objects of an event
    """

    def __init__(
        self,
        scores: Mapping[str, NDArray[Any]],
        signal: NDArray[np.bool_],
        background: NDArray[np.bool_],
        weight: Doubles,
        group: NDArray[np.integer],
    ) -> None:
        self._tally: Tally[tuple[str, bool]] = Tally(GROUPS)
        self._rocs: dict[tuple[str, int | None], Roc] = {}
        self.auc: dict[str, Estimate] = {}
        """Exact, however many objects there are."""
        self.unweighted_auc: dict[str, Estimate] = {}
        for name, score in scores.items():
            sides = score[signal], score[background]
            self.auc[name] = Roc.of(*sides, weight[signal], weight[background]).auc()
            self.unweighted_auc[name] = Roc.of(*sides).auc()
            edges = np.union1d(*map(_thresholds, sides))
            for is_signal, rows in ((True, signal), (False, background)):
                self._tally.fill((name, is_signal), score[rows], edges, weight[rows], group[rows])

    def roc(self, name: str, left_out: int | None = None) -> Roc:
        if (name, left_out) not in self._rocs:
            self._rocs[name, left_out] = Roc(
                *(self._tally.without((name, side), left_out) for side in (True, False))
            )
        return self._rocs[name, left_out]

    def gain(self, name: str, reference: str, efficiency: ArrayLike) -> Estimate:
        """The ratio of the two rejections at some signal efficiencies."""
        return self._paired(np.divide, lambda roc: roc.mistag_at(efficiency).value, reference, name)

    def auc_difference(self, name: str, reference: str) -> Estimate:
        error = self._paired(np.subtract, lambda roc: roc.auc().value, name, reference).error
        return Estimate(self.auc[name].value - self.auc[reference].value, error)

    def _paired(
        self, combine: np.ufunc, figure: Callable[[Roc], ArrayLike], first: str, second: str
    ) -> Estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            return jackknife(
                lambda group: combine(*(figure(self.roc(n, group)) for n in (first, second))), range(GROUPS)
            )


def _thresholds(scores: NDArray[Any]) -> Doubles:
    """Every score or, of very many, those at ranks that lie ever closer towards both ends."""
    distinct = np.unique(scores[~np.isnan(scores)]).astype(np.float64)
    if len(distinct) <= _THRESHOLDS:
        return distinct
    ranks = np.geomspace(1, len(distinct) / 2, _THRESHOLDS // 2).astype(np.intp)
    return np.union1d(distinct[ranks - 1], distinct[-ranks])
