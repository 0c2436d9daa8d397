"""Which of the nine nets two sets of tags disagree on."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flavtag.events import Floats
from flavtag.nets import CATEGORIES, FLAVOURS, net_name
from flavtag.validation.comparison import GROUPS
from flavtag.validation.matching import Probe
from nn_core.metrics import Estimate
from nn_core.stats.jackknife import jackknife

# Nine means are looked at. Two programs' vertex fits alone move a net's tags by a percent or two.
_SIGMAS, _USUAL_SHIFT, _LEAST_JETS = 3.5, 0.02, 10


def differences(one: Floats, other: Floats) -> Floats:
    """Between two arrays of tags, in size. A jet that only one of them could tag counts as 1."""
    return np.where(np.isnan(one) | np.isnan(other), np.isnan(one) != np.isnan(other), np.abs(one - other))


def differing_nets(probe: Probe, tolerance: float) -> list[str]:
    """Those whose tags the other side's model does not give for the same inputs."""
    gaps = differences(probe.tags, probe.crossed)
    return [name for name, column, jets in _nets(probe.n_vertices) if (gaps[jets, column] > tolerance).any()]


def shifted_nets(a: Probe, b: Probe) -> dict[str, Estimate]:
    """The significant mean differences B - A, over the jets that go to the same net on both sides."""
    ours, theirs = a.partners(b)
    categories = [
        np.minimum(vertices, CATEGORIES[-1]) for vertices in (a.n_vertices[ours], b.n_vertices[theirs])
    ]
    gaps, group, found = b.tags[theirs] - a.tags[ours], a.rank[ours] % GROUPS, {}
    for name, column, jets in _nets(
        np.where(np.equal(*categories) & ~np.isnan(gaps).any(axis=1), categories[0], 0)
    ):
        if jets.sum() >= _LEAST_JETS and len(groups := np.unique(group[jets])) > 1:
            shift = _mean(gaps[jets, column], group[jets], groups)
            if abs(shift.value) - _USUAL_SHIFT > _SIGMAS * shift.error:
                found[name] = shift
    return found


def _mean(values: Floats, group: NDArray[np.integer], groups: NDArray[np.integer]) -> Estimate:
    return jackknife(lambda without: values[group != without].mean(), groups)


def _nets(n_vertices: NDArray[np.integer]) -> Iterator[tuple[str, int, NDArray[np.bool_]]]:
    """Each net's name, its column among the tags, and its jets."""
    for category in CATEGORIES:
        for column, flavour in enumerate(FLAVOURS):
            yield net_name(flavour, category), column, np.minimum(n_vertices, CATEGORIES[-1]) == category
