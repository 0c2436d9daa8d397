"""Which events, and which jets, two samples have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flavtag.directions import nearest_jet
from flavtag.events import Floats, Integers, Jets
from nn_core.errors import InputError

Match = Literal["auto", "number", "position"]
Numbers = Sequence[NDArray[np.int64] | None]
"""The event numbers of each chunk of a sample, where it has them."""

_MAX_JET_ANGLE = 0.2


@dataclass(frozen=True)
class Shared:
    """The events that both samples have.

    Attributes
    ----------
    ranks
        For each sample, each event's place among the shared ones, or -1.
    by
        Whether events were matched by their number or by their position in the files.
    """

    ranks: tuple[Integers, Integers]
    by: Match

    @property
    def count(self) -> int:
        """How many events are shared."""
        return int(np.count_nonzero(self.ranks[0] >= 0))

    @property
    def unmatched(self) -> tuple[int, int]:
        """How many events of each sample the other lacks."""
        return len(self.ranks[0]) - self.count, len(self.ranks[1]) - self.count


def match_events(numbers: Sequence[Numbers], sizes: Sequence[int], match: Match) -> Shared:
    """Match by event number if those of each sample are distinct, and otherwise by position."""
    if not all(sizes):
        raise InputError(
            f"the samples have {sizes[0]} and {sizes[1]} events, so there is nothing to compare."
        )
    a, b = map(_distinct, numbers)
    if match != "position" and a is not None and b is not None:
        common, *places = np.intersect1d(a, b, assume_unique=True, return_indices=True)
        if not len(common):
            raise InputError(
                f"the samples share no event number: the first has {a.min()} to {a.max()}, the second"
                f" {b.min()} to {b.max()}. If they hold the same events in the same order,"
                " --set match=position."
            )
        ranks = np.full(len(a), -1), np.full(len(b), -1)
        for rank, place in zip(ranks, places, strict=True):
            rank[place] = np.arange(len(common))
        return Shared(ranks, "number")
    if match == "number" or sizes[0] != sizes[1]:
        raise InputError(
            f"the samples have {sizes[0]:,} and {sizes[1]:,} events. To match them, each needs event numbers"
            " that do not repeat: give --branches a YAML file with the line 'event: your_branch'. Only"
            " samples of the same length can be matched by position."
        )
    return Shared((np.arange(sizes[0]), np.arange(sizes[1])), "position")


def _distinct(chunks: Numbers) -> NDArray[np.int64] | None:
    known = [numbers for numbers in chunks if numbers is not None]
    if len(known) < len(chunks):
        return None
    numbers = np.concatenate(known)
    return numbers if np.all(np.diff(np.sort(numbers))) else None


@dataclass(frozen=True)
class Probe:
    """The jets of a limited number of shared events, kept one by one.

    Attributes
    ----------
    rank : (jets,)
        Of each jet's event.
    momentum : (jets, 4)
    n_vertices : (jets,)
    tags, reference, crossed : (jets, 3)
        The same inputs through this side's model, through its float64 reference, and through the other
        side's model.
    """

    rank: Integers
    momentum: Floats
    n_vertices: Integers
    tags: Floats
    reference: Floats
    crossed: Floats

    @classmethod
    def joined(cls, parts: Sequence["Probe"]) -> "Probe":
        """All the parts' jets, in the order of their events."""
        columns = [
            np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)
        ]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))

    def partners(self, other: "Probe") -> tuple[Integers, Integers]:
        """The rows, here and in `other`, of jets that have the same event and direction."""
        last = max(self.rank.max(initial=0), other.rank.max(initial=0))
        theirs = Jets(np.searchsorted(other.rank, np.arange(last + 2)), other.momentum)
        partner, angle = nearest_jet(theirs, self.rank, self.momentum[:, :3])
        rows = np.flatnonzero(angle < _MAX_JET_ANGLE)
        return rows, partner[rows]
