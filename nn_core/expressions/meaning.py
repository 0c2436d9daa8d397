"""What an expression's tree means, for any kind of value; and its value on NumPy arrays."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from nn_core.errors import InputError
from nn_core.expressions.digits import Digits, with_digits
from nn_core.expressions.functions import DEFINITIONS, OTHER
from nn_core.expressions.syntax import Call, Expression, Name, parse

Value = TypeVar("Value")

_DEFINED = {(name, len(parameters)): (parameters, text) for (name, *parameters), text in DEFINITIONS.items()}
_IN_NUMPY = {"atan": "arctan", "choose": "where"}
_LARGEST_EXACT_POWER = 16
ONLY_IN_PAIRS = "other() is for a constituent's variables, in a sequence's list of pairs."


class Primitive(Protocol[Value]):
    """Applies one of `functions.PRIMITIVES` or `functions.REDUCTIONS`; not every argument is a number."""

    def __call__(self, function: str, *arguments: Value | float) -> Value: ...


def interpret(
    expression: Expression, variable: Callable[[Name], Value | float], primitive: Primitive[Value]
) -> Value | float:
    """The value of a tree, given those of its variables. Constant parts are worked out here."""

    def apply(function: str, *arguments: Value | float) -> Value | float:
        first, last = arguments[0], arguments[-1]
        if function == "bits" and isinstance(last, float):
            bits = (2.0**place for place in range(32) if int(last) >> place & 1)
            terms = (
                apply("subtract", apply("mod", first, 2 * bit), apply("mod", first, bit)) for bit in bits
            )
            return reduce(lambda total, term: apply("add", total, term), terms)
        # By products, since a negative number has no logarithm.
        if (
            function == "pow"
            and isinstance(last, float)
            and last.is_integer()
            and abs(last) <= _LARGEST_EXACT_POWER
        ):
            factors: list[Value | float] = [first] * int(abs(last)) or [1.0]
            product = reduce(lambda total, factor: apply("multiply", total, factor), factors)
            return product if last >= 0 else apply("divide", 1.0, product)
        if definition := _DEFINED.get((function, len(arguments))):
            given = dict(zip(definition[0], arguments, strict=True))
            return interpret(parse(definition[1]), lambda name: given[name.branch], primitive)
        if all(isinstance(argument, float) for argument in arguments):
            return float(_on_arrays(function, *arguments))
        return primitive(function, *arguments)

    if isinstance(expression, Call):
        return apply(expression.function, *(interpret(a, variable, primitive) for a in expression.arguments))
    return variable(expression) if isinstance(expression, Name) else expression


def evaluate(text: str, columns: Callable[[Name], Any] | Mapping[str, Any]) -> Any:
    """An expression's value in float64, from arrays of one length. Whatever is undefined becomes NaN.

    Examples
    --------
    >>> evaluate("pt > 20 && abs(eta) < 2.5", {"pt": [30, 30], "eta": [1, -3]}).tolist()
    [1.0, 0.0]
    """
    column = columns if callable(columns) else lambda name: columns[str(name)]

    def variable(name: Name) -> Any:
        if not isinstance(name, Digits):
            return np.asarray(column(name), np.float64)
        whole = np.asarray(column(name.whole))
        return (whole & name.operand if name.sign == "&" else whole % name.operand).astype(np.float64)

    def outgrows_a_double(part: Digits) -> bool:
        return np.asarray(column(part.whole)).dtype.name in ("int64", "uint64")

    return interpret(with_digits(parse(text), outgrows_a_double), variable, _on_arrays)


def _on_arrays(function: str, *arguments: Any) -> Any:
    if function == OTHER:
        raise InputError(ONLY_IN_PAIRS)
    if Call(function, arguments).reduces:
        raise InputError(
            f"{function}() of one argument is for a sequence's variables, in the list of features."
        )
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np, _IN_NUMPY.get(function, function))(*arguments), np.float64)
