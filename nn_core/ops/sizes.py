"""Sizes that are known only when a model runs: polynomials in the lengths of its free axes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from nn_core.encoding import LANES
from nn_core.ops.registry import registered

Dim: TypeAlias = "int | Size"


@registered
@dataclass(frozen=True, order=True)
class Length:
    """A number that is never negative. Its name identifies it.

    Parameters
    ----------
    rule : ``given`` by an input; ``counted`` by an operation, and at most its one operand; or the
        ``quotient`` or the ``least`` of its two operands
    """

    name: str
    rule: str = field(default="given", compare=False)
    operands: tuple[Dim, ...] = field(default=(), compare=False)

    @property
    def size(self) -> Size:
        return Size(((1, (self,)),))


@registered
@dataclass(frozen=True)
class Size:
    """A sum of terms, each an integer times some lengths. Arithmetic gives an int where it can."""

    terms: tuple[tuple[int, tuple[Length, ...]], ...]

    def __repr__(self) -> str:
        products = (
            "*".join([str(times)] * (times != 1 or not lengths) + [length.name for length in lengths])
            for times, lengths in self.terms
        )
        return " + ".join(products).replace("+ -1*", "- ").replace("+ -", "- ")

    @property
    def length(self) -> Length | None:
        """The one length that this size is, if it is no more than that."""
        (times, lengths), *others = self.terms
        return lengths[0] if times == len(lengths) == 1 and not others else None

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms, *terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        return _sum((a * b, tuple(sorted(x + y))) for a, x in self.terms for b, y in terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return quotient(other, self)


# How many objects a block of the interpreter holds.
OBJECTS = Length("the objects")


def terms(dim: Dim) -> tuple[tuple[int, tuple[Length, ...]], ...]:
    return dim.terms if isinstance(dim, Size) else ((int(dim), ()),)


def _sum(parts: Iterable[tuple[int, tuple[Length, ...]]]) -> Dim:
    totals: Counter[tuple[Length, ...]] = Counter()
    for times, lengths in parts:
        totals[lengths] += times
    kept = sorted((lengths for lengths in totals if totals[lengths]), key=lambda each: (-len(each), each))
    return Size(tuple((totals[lengths], lengths) for lengths in kept)) if any(kept) else totals[()]


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def divided(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient if it is whole for all lengths; otherwise None."""
    if divisor == 1:
        return dividend
    (lead, lead_lengths), result = terms(divisor)[0], []
    while dividend != 0:
        times, lengths = terms(dividend)[0]
        if not lead or times % lead or not Counter(lead_lengths) <= Counter(lengths):
            return None
        result.append((times // lead, tuple((Counter(lengths) - Counter(lead_lengths)).elements())))
        dividend = dividend - _sum(result[-1:]) * divisor
    return _sum(result)


def quotient(dividend: Dim, divisor: Dim) -> Dim:
    """Rounded down, of a dividend that is not negative."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    exact = divided(dividend, divisor)
    return (
        Length(f"({dividend})/({divisor})", "quotient", (dividend, divisor)).size if exact is None else exact
    )


def whole_vectors(size: Dim) -> Dim:
    """Rounded up to a multiple of `LANES`."""
    return quotient(size + (LANES - 1), LANES) * LANES


def least(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes, and 0 if that is negative."""
    if never_negative(b - a) or never_negative(a - b):
        smaller = a if never_negative(b - a) else b
        if never_negative(smaller) or never_negative(-smaller):
            return smaller if never_negative(smaller) else 0
    return Length(f"min({a}, {b})", "least", (a, b)).size


def never_negative(dim: Dim) -> bool:
    """Whether that is plain from the signs of the terms."""
    return all(times >= 0 for times, _ in terms(dim))


def lengths_in(dims: Iterable[Dim]) -> set[Length]:
    """The lengths that these sizes are computed from."""
    found: set[Length] = set()
    for length in {length for dim in dims for _, lengths in terms(dim) for length in lengths}:
        found |= lengths_in(length.operands) if length.rule in ("quotient", "least") else {length}
    return found


def value_of(dim: Dim, known: Mapping[Length, int]) -> int:
    def of(length: Length) -> int:
        if length.rule not in ("quotient", "least"):
            return known[length]
        a, b = (value_of(operand, known) for operand in length.operands)
        return max(0, min(a, b) if length.rule == "least" else a // b if b > 0 else 0)

    return sum(times * math.prod(map(of, lengths)) for times, lengths in terms(dim))


def substituted(dim: Dim, changes: Mapping[Length, Dim]) -> Dim:
    """Of a size that is made of given lengths."""
    return sum(times * product(changes.get(n, n.size) for n in lengths) for times, lengths in terms(dim))


def largest(dim: Dim, limit: Callable[[Length], int]) -> int:
    """An upper bound, if no given length exceeds its ``limit``."""

    def of(length: Length) -> int:
        if length.rule == "given":
            return limit(length)
        if length.rule == "quotient":
            dividend, divisor = length.operands
            return largest(dividend, limit) // (divisor if isinstance(divisor, int) else 1)
        return min(largest(operand, limit) for operand in length.operands)

    rising = ((times, lengths) for times, lengths in terms(dim) if times > 0 or not lengths)
    return max(0, sum(times * math.prod(map(of, lengths)) for times, lengths in rising))


def sizes_among(values: Iterable[Any]) -> list[Size]:
    """The sizes among some arguments, and in their tuples."""
    groups = (value if isinstance(value, tuple) else (value,) for value in values)
    return [item for group in groups for item in group if isinstance(item, Size)]
