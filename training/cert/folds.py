"""Cross-validation by run. Lumisections of one run are so alike that a random split flatters any method."""

import numpy as np
from numpy.typing import NDArray

from datacert.runs import BLOCKS, Integers, eras


def stratified(run: Integers, bad: NDArray[np.bool_], folds: int, blocks: int = BLOCKS) -> Integers:
    """Each row's fold: blocks of runs are dealt out in turn, first those that are mostly good, then the rest.

    There are no more folds than blocks of good data, so each fold has some.
    """
    block = eras(run, max(blocks, folds))
    mostly_bad = np.bincount(block, bad) > 0.5 * np.bincount(block)
    turn = np.argsort(np.argsort(mostly_bad, kind="stable"))
    return np.asarray(turn[block] % np.clip(np.sum(~mostly_bad), 2, folds))
