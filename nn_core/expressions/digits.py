"""Bit tests and remainders. They need an integer's last digits, which a float drops first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nn_core.expressions.syntax import Call, Expression, Name, names

LARGEST_EXACT = 2**24 - 1
"""Up to here, no two integers share a float32."""

_SIGNS = {"bits": "&", "mod": "%"}


@dataclass(frozen=True, kw_only=True)
class Digits(Name):
    """``flags & 4`` or ``event % 5`` as one variable, which is computed while the branch is an integer."""

    sign: str
    operand: int

    @property
    def whole(self) -> Name:
        return Name(self.branch, self.index)

    def __str__(self) -> str:
        return f"{self.whole} {self.sign} {self.operand}"


def with_digits(expression: Expression, wanted: Callable[[Digits], bool]) -> Expression:
    """The expression with each bit test or remainder of a branch as `Digits`, if that is `wanted`."""
    match expression:
        case Call("bits" | "mod" as function, (Name(branch, index), float(operand))) if (
            operand.is_integer() and 0 < operand < 2**32
        ):
            digits = Digits(branch, index, sign=_SIGNS[function], operand=int(operand))
            return digits if wanted(digits) else expression
        case Call(function, arguments):
            return Call(function, tuple(with_digits(argument, wanted) for argument in arguments))
    return expression


def needing_digits(expression: Expression) -> Iterator[Name]:
    """The variables that go into a bit test or a remainder."""
    if isinstance(expression, Call) and expression.function in _SIGNS:
        yield from names(expression)
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from needing_digits(argument)
