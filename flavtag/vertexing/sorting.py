"""Sorting in place, since NumPy's sorts allocate."""

from typing import Protocol

from flavtag.vertexing.structs import Array
from nn_core.freestanding import subroutine


class Ranked(Protocol):
    key: float
    item: int


@subroutine
def sort(ranking: Array[Ranked], start: int, stop: int) -> None:
    """Shell sort by rising key, and equal keys by item. A short list gets a plain insertion sort."""
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for new in range(start + gap, stop):
            key, item, slot = ranking[new].key, ranking[new].item, new
            while slot - gap >= start:
                earlier = ranking[slot - gap]
                if earlier.key < key or (earlier.key == key and earlier.item < item):
                    break
                ranking[slot].key, ranking[slot].item = earlier.key, earlier.item
                slot -= gap
            ranking[slot].key, ranking[slot].item = key, item
        gap //= 3
