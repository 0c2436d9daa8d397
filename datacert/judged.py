"""The verdicts on one run with the signals behind them, and which signal takes the blame."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from datacert.features import Observation
from datacert.findings import Fault, finding, nearest
from datacert.kernels import Floats
from datacert.scan import SCALES, Scanned
from datacert.scores import HIGHEST
from datacert.spec import SIGNALS
from datacert.verdicts import Cause, Status, Verdicts

CAUSES = {
    "shape": Cause.SHAPE,
    "local": Cause.SHAPE,
    "novelty": Cause.NOVELTY,
    "rate_jump": Cause.RATE_JUMP,
    "shape_jump": Cause.SHAPE_JUMP,
    "rate_stretch": Cause.RATE_JUMP,
    "bin_jump": Cause.SHAPE_JUMP,
    "stretch": Cause.SHAPE_JUMP,
    "balance": Cause.RATE_BALANCE,
    "persistent": Cause.LASTING_SHAPE,
    "summed": Cause.LASTING_SHAPE,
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
    "rate_stretch",
    "balance",
    "lasting_shape",
    "summed",
    "stretch",
    "bin_jump",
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
    scanned: Scanned

    @cached_property
    def worst(self) -> Floats:
        """Each histogram's worst signal, shape (n, h); NaN where it is unusable."""
        worst = reduce(np.maximum, self.ratios.values())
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
        signal = self.blame(row, column)
        # A peak that has moved is also badly rebuilt, but its mean says more than its worst bins.
        moved = CAUSES[signal] in (Cause.SHAPE, Cause.LASTING_SHAPE)
        signals = [signal, "novelty"] if moved and self.ratios["novelty"][column, row] > 1 else [signal]
        return "; ".join(dict.fromkeys(self._finding(row, column, s) for s in signals))

    def together(self, row: int, column: int, signal: str) -> NDArray[np.intp]:
        """The nearest of the rows that a signal has summed with this one, and itself."""
        if signal not in SCALES or self.ratios[signal][column, row] <= 1:
            return np.array([row])
        values = self.scanned.signals[SCALES.index(signal), column]
        return nearest(np.flatnonzero(values == values[row]), row)

    def _finding(self, row: int, column: int, signal: str) -> str:
        good = self.verdicts.lumisections["status"] == Status.GOOD
        if signal not in SCALES or self.seen.unusable[column, row]:
            return finding(self.seen, row, column, signal, good, self.imbalance[column, row])
        at = SCALES.index(signal), column, row
        fault = Fault(signal, int(self.scanned.template[at]), float(self.scanned.amplitude[at]))
        return fault.described(self.seen, self.together(row, column, signal), column, good)
