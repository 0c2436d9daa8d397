"""Cross-validation by run. Lumisections of one run are so alike that a random split flatters any method."""

import numpy as np
from numpy.typing import NDArray

from datacert.kernels import Floats
from datacert.runs import BLOCKS, Integers, eras
from training.cert.components import Components
from training.cert.limits import run_medians


def stratified(run: Integers, bad: NDArray[np.bool_], folds: int, blocks: int = BLOCKS) -> Integers:
    """Each row's fold: blocks of runs are dealt out in turn, first those that are mostly good, then the rest.

    There are no more folds than blocks of good data, so each fold has some.
    """
    block = eras(run, max(blocks, folds))
    mostly_bad = np.bincount(block, bad) > 0.5 * np.bincount(block)
    turn = np.argsort(np.argsort(mostly_bad, kind="stable"))
    return np.asarray(turn[block] % np.clip(np.sum(~mostly_bad), 2, folds))


def outwards(run: Integers, moments: Floats, folds: int) -> Integers:
    """Each row's fold: blocks of runs along the main drift of a histogram's mean and RMS.

    The next runs will reach a pile-up or an age that training has not seen. Holding out the outermost runs
    together shows how well a model extrapolates. `moments` has mean, log RMS and skew, for each axis.
    """
    numbers, medians = run_medians(moments, run)
    known = np.isfinite(medians).all(axis=1)
    # A shift counts in units of the RMS, as a change of its logarithm does.
    places = np.hstack(
        [medians[known, ::3] / np.exp(medians[known, 1::3].mean(axis=0)), medians[known, 1::3]]
    )
    fold = np.zeros(len(numbers), np.int64)
    fold[known] = eras(np.argsort(np.argsort(places @ Components.of(places).directions[:, 0])), folds)
    return fold[np.searchsorted(numbers, run)]
