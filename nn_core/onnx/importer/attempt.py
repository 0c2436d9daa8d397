"""One attempt at an import: what it assumes about the sizes, and what it leaves for each call to check."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import gcd
from typing import Literal

from nn_core.onnx.importer.counts import Count, solution
from nn_core.onnx.importer.limits import Budget
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.ops.sizes import (
    OBJECTS,
    Dim,
    Length,
    Size,
    divided,
    least,
    lengths_in,
    never_negative,
    substituted,
    terms,
)

_MOST_AXES = 64


@dataclass(frozen=True)
class Assumptions:
    """An import starts from the most useful ones, and starts again when it finds one to be wrong.

    Parameters
    ----------
    batch : whether the inputs' first axis is a ``free`` number of objects, ``one`` object, or as ``written``
    sizes : what some free lengths must be, in terms of the others
    margins : sizes that are not negative in a valid call, so that some slice does not reach past its axis
    not_features : sizes of axes that do not belong in the columns
    """

    batch: Literal["free", "one", "written"]
    sizes: dict[Length, Dim] = field(default_factory=dict)
    margins: frozenset[Dim] = frozenset()
    not_features: frozenset[Dim] = frozenset()

    def with_zero(self, difference: Dim, counts: Mapping[Length, Count]) -> "Assumptions | None":
        """Assumptions under which a size is 0; None if none can be found."""
        if not isinstance(difference, Size):
            return None
        difference = _without_common_factor(difference)
        if OBJECTS in lengths_in([difference]):
            return Assumptions("one" if _implies_one_object(difference) else "written")
        found = self._solved(difference) or self._unclipped(difference)
        return found or self._solved(solution(difference, counts) or 0)

    def _solved(self, difference: Dim) -> "Assumptions | None":
        for times, lengths in reversed(terms(difference)):
            if abs(times) != 1 or len(lengths) != 1 or lengths[0].rule != "given":
                continue
            (length,) = lengths
            value = length.size - difference * times
            if length not in lengths_in([value]) and (isinstance(value, Size) or value > 0):
                sizes = {other: substituted(size, {length: value}) for other, size in self.sizes.items()}
                return Assumptions(self.batch, sizes | {length: value}, self.margins, self.not_features)
        return None

    def _unclipped(self, difference: Dim) -> "Assumptions | None":
        """For ``x + table[:n]``, which fits only if the table has at least n rows."""
        for length in (n for _, lengths in terms(difference) for n in lengths if n.rule == "least"):
            smaller, larger = length.operands
            if substituted(difference, {length: larger}) == 0:
                smaller, larger = larger, smaller
            if larger - smaller not in self.margins:
                return Assumptions(
                    self.batch, self.sizes, self.margins | {larger - smaller}, self.not_features
                )
        return None


def _without_common_factor(size: Dim) -> Dim:
    for length in {length for _, lengths in terms(size) for length in lengths}:
        while (smaller := divided(size, length.size)) is not None:
            size = smaller
    return size // gcd(*(times for times, _ in terms(size)))


def _implies_one_object(difference: Dim) -> bool:
    """As a reshape does that was written for one object, and perhaps for its length too."""
    if len(terms(difference)) != 2:
        return False
    (_, lengths), (_, others) = terms(difference)
    return not others and (len(lengths) > 1 or substituted(difference, {OBJECTS: 1}) == 0)


@dataclass
class Attempt:
    """``margins`` collects the sizes that each call must check not to be negative."""

    assumed: Assumptions
    budget: Budget
    margins: dict[Dim, None] = field(default_factory=dict)
    axes: dict[Dim, None] = field(default_factory=dict)
    counts: dict[Length, Count] = field(default_factory=dict)
    squeezes_batch: bool = False


_current: ContextVar[Attempt] = ContextVar("attempt")
current = _current.get


@contextmanager
def attempting(attempt: Attempt) -> Iterator[None]:
    token = _current.set(attempt)
    try:
        yield
    finally:
        _current.reset(token)


def is_never_negative(size: Dim) -> bool:
    """Whether that is plain, given that a call has at least one object, and that no axis is negative."""
    size, attempt = substituted(size, {OBJECTS: OBJECTS.size + 1}), current()
    if never_negative(size):
        return True
    for axis in attempt.axes if isinstance(size, Size) else ():
        if never_negative(size - axis):
            attempt.margins[axis] = None
            return True
    return False


def note_axes(shape: Iterable[Dim]) -> None:
    """Remember the sizes of a tensor's axes, such as n - 2, whose sign is not plain."""
    for size in shape:
        is_given = all(length.rule == "given" and length != OBJECTS for length in lengths_in([size]))
        if is_given and not never_negative(size) and len(current().axes) < _MOST_AXES:
            current().axes[size] = None


def assume_not_negative(size: Dim) -> None:
    """Have each call check it."""
    if is_never_negative(size):
        return
    if OBJECTS in lengths_in([size]):
        raise MixesObjects
    current().margins[size] = None


def smaller_size(a: Dim, b: Dim) -> Dim:
    """Of two sizes that are not negative."""
    for smaller, larger in ((a, b), (b, a)):
        if is_never_negative(larger - smaller) or larger - smaller in current().assumed.margins:
            assume_not_negative(larger - smaller)
            return smaller
    return least(a, b)


def positive_part(size: Dim) -> Dim:
    return size if is_never_negative(size) else least(size, size)
