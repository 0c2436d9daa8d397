"""ONNX's integer operators on sizes, which may be free. None means that the result is no size."""

from __future__ import annotations

from collections.abc import Callable

from nn_core.onnx.importer.attempt import assume_not_negative, is_never_negative, positive_part, smaller_size
from nn_core.ops.sizes import Dim, divided, product

_MAX_EXPONENT = 8


def _is_positive(size: Dim) -> bool:
    return is_never_negative(size - 1)


def _quotient(a: Dim, b: Dim) -> Dim | None:
    """Rounded towards zero."""
    if b == 0 or not (is_never_negative(b) or is_never_negative(-b)):
        return None
    if (exact := divided(a, b)) is not None:
        return exact
    b_sign = 1 if is_never_negative(b) else -1
    if is_never_negative(-a):
        return -b_sign * (-a // (b_sign * b))
    assume_not_negative(a + b_sign * b - 1)  # From there on, the quotient is not negative.
    return b_sign * (a // (b_sign * b))


def _modulus(a: Dim, b: Dim) -> Dim | None:
    """With the sign of b."""
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    if b == 0 or not is_never_negative(b):
        return None
    if is_never_negative(-a):
        return a + (b - 1 - a) // b * b
    assume_not_negative(a)
    return a - a // b * b


def _remainder(a: Dim, b: Dim) -> Dim | None:
    """With the sign of a."""
    quotient = _quotient(a, b)
    return None if quotient is None else a - quotient * b


def _smaller(a: Dim, b: Dim) -> Dim:
    if is_never_negative(a) and is_never_negative(b):
        return smaller_size(a, b)
    return a - positive_part(a - b)


def _power(a: Dim, b: Dim) -> Dim | None:
    return product([a] * b) if isinstance(b, int) and 0 <= b <= _MAX_EXPONENT else None


def _equal(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return True
    return False if _is_positive(a - b) or _is_positive(b - a) else None


def _at_least(a: Dim, b: Dim) -> bool | None:
    if is_never_negative(a - b):
        return True
    return False if _is_positive(b - a) else None


ON_SIZES: dict[str, Callable[[Dim, Dim], Dim | None]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _quotient,
    "Mod": _modulus,
    "FMod": _remainder,
    "Pow": _power,
    "Max": lambda a, b: a + b - _smaller(a, b),
    "Min": _smaller,
    "Equal": _equal,
    "Greater": lambda a, b: _at_least(a, b + 1),
    "GreaterOrEqual": _at_least,
}
