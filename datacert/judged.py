"""The verdicts on one run with the signals behind them, and which signal takes the blame."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.features import Observation
from datacert.findings import finding
from datacert.kernels import Floats
from datacert.scores import HIGHEST
from datacert.spec import SIGNALS
from datacert.verdicts import Cause, Status, Verdicts

CAUSES = {
    "shape": Cause.SHAPE,
    "local": Cause.SHAPE,
    "novelty": Cause.NOVELTY,
    "rate_jump": Cause.RATE_JUMP,
    "shape_jump": Cause.SHAPE_JUMP,
    "region_jump": Cause.SHAPE_JUMP,
    "stretch": Cause.SHAPE_JUMP,
    "balance": Cause.RATE_BALANCE,
    "persistent": Cause.LASTING_SHAPE,
    "lasting_novelty": Cause.LASTING_NOVELTY,
    "lasting_rate": Cause.LASTING_RATE,
    "lasting_shape": Cause.LASTING_SHAPE,
}
NAMED_FIRST = (
    "lasting_rate",
    "persistent",
    "local",
    "shape",
    "rate_jump",
    "balance",
    "lasting_shape",
    "lasting_novelty",
)
"""Of the signals that a histogram fails, the one that tells a shifter most gives the reason."""
_PRECEDENCE = np.array(
    [[HIGHEST * (2 + NAMED_FIRST[::-1].index(s)) if s in NAMED_FIRST else 0] for s in SIGNALS]
)


@dataclass(frozen=True, eq=False)
class Judged:
    """The verdicts on one run, and what led to them.

    Attributes
    ----------
    ratios : by signal, shape (h, n), where 1 is the limit; 0 for what is unusable
    imbalance : shape (h, n), each log rate less what the other histograms or the luminosity lead to expect
    """

    verdicts: Verdicts
    seen: Observation
    ratios: Mapping[str, Floats]
    imbalance: Floats

    @property
    def worst(self) -> Floats:
        """Each histogram's worst signal, shape (n, h); NaN where it is unusable."""
        worst = np.maximum.reduce(list(self.ratios.values()))
        return np.asarray(np.where(self.seen.unusable == 0, worst, np.float32(np.nan)).T)

    def blame(self, row: int, column: int) -> str:
        """The signal that speaks most clearly against a histogram."""
        return SIGNALS[self.blamed(np.array([row]), np.array([column]))[0]]

    def blamed(self, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[np.intp]:
        """`blame` for many, as places in `SIGNALS`."""
        ratios = np.array([self.ratios[name][columns, rows] for name in SIGNALS])
        return np.asarray(np.argmax(np.where((ratios > 1) & (_PRECEDENCE > 0), _PRECEDENCE, ratios), axis=0))

    def finding(self, row: int, column: int) -> str:
        """Which bins are off, which way and by how much."""
        good = self.verdicts.lumisections["status"] == Status.GOOD
        signal, imbalance = self.blame(row, column), self.imbalance[column, row]
        # A peak that has moved is also badly rebuilt, but its mean says more than its worst bins.
        moved = CAUSES[signal] in (Cause.SHAPE, Cause.LASTING_SHAPE)
        signals = [signal, "novelty"] if moved and self.ratios["novelty"][column, row] > 1 else [signal]
        return "; ".join(dict.fromkeys(finding(self.seen, row, column, s, good, imbalance) for s in signals))
