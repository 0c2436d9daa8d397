"""The flat score: the fraction of true taus, at the same pT and pile-up, that score lower."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nn_core import Model, ops
from tauid.layout import PILEUP, PT, name_of
from tauid.quantiles import Floats, fit_quantiles

# Working points lie near 0, where the steps are fine.
_LEVELS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.035, *np.arange(1, 20) / 20, 0.98, 0.995)
_NODES = (9, 4)  # in pT and in pile-up
# The flat score reaches 0 and 1 this far, in logits, beyond the outermost quantiles.
_TAIL = 15.0
# Trees give many taus the same score. A steeper rise there would magnify float32 rounding.
_STEEPEST = 2.0


def flat_levels(efficiencies: Iterable[float]) -> Floats:
    """The flat scores whose cuts are fitted, from 0 to 1. Each working point is one, so that it is exact."""
    return np.unique(np.round([0, *_LEVELS, *(1 - efficiency for efficiency in efficiencies), 1], 6))


def position(scalar: ops.Input) -> ops.Node:
    """log10(pT) and pile-up; the second is 0 for an identifier that does without."""
    pt, pileup = name_of(PT), name_of(PILEUP)
    first = ops.Column(scalar.variables.index(pt), function="log10")
    if pileup in scalar.variables:
        return ops.Transform(scalar, (first, ops.Column(scalar.variables.index(pileup))))
    return ops.Transform(scalar, (first, ops.Column(first.source, factor=0.0)))


def fit_cuts(
    place: ops.Node, scalars: NDArray[np.float32], logit: Floats, weight: Floats, levels: Floats
) -> ops.Table:
    """Fit the logit at which each of the `levels` is reached.

    Parameters
    ----------
    place : the identifier's `position`
    scalars, logit, weight : of true taus that the classifier was not trained on; shapes (n, F), (n,), (n,)
    """
    coordinates = Model({"place": place})(scalars)["place"].astype(np.float64)
    surfaces = fit_quantiles(logit, coordinates, weight, levels[1:-1], _NODES)
    least_rise = levels[1:-1] / _STEEPEST
    cuts = np.maximum.accumulate(surfaces.values - least_rise, axis=-1) + least_rise
    cuts = np.concatenate([cuts[..., :1] - _TAIL, cuts, cuts[..., -1:] + _TAIL], axis=-1)
    first, second = surfaces.axes
    return ops.Table(place, first, second, cuts)
