"""From text to a tree. The spellings of ROOT, C++ and NumPy are all read; nothing is ever run as Python."""

import difflib
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from nn_core.errors import InputError
from nn_core.expressions.functions import REDUCTIONS, SIGNATURES, SYNONYMS

MAX_TOKENS, MAX_DEPTH = 400, 40

_NAME = r"[^\W\d]\w*(?:(?:\.|::)\w+)*"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)f?(?![\w.])
        | (?P<whole>0[xX][\da-fA-F]{{1,8}}|0[bB][01]{{1,32}})(?![\w.])
        | (?P<name>{_NAME}|`[^`]+`)
        | (?P<sign>\*\*|&&|\|\||<<|>>|[<>=!]=|[-+*/%^<>&|!~(),\[\]])
    )""",
    re.VERBOSE,
)
# As pasted from a paper or a slide.
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "≤": "<=", "≥": ">="})
_COMPARISONS = {
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "==": "equal",
    "!=": "unequal",
}
# How tightly each binds, as in C++, and the function that it stands for.
_BINARY = {
    **dict.fromkeys(("or", "||"), (1, "or")),
    **dict.fromkeys(("and", "&&"), (2, "and")),
    "|": (4, "or"),
    "&": (5, "and"),
    **{sign: (6, function) for sign, function in _COMPARISONS.items()},
    "<<": (7, "multiply"),
    ">>": (7, "shifted"),
    "+": (8, "add"),
    "-": (8, "subtract"),
    "*": (9, "multiply"),
    "/": (9, "divide"),
    "%": (9, "mod"),
    **dict.fromkeys(("**", "^"), (11, "pow")),
}
_UNARY = {"not": (3, "not"), "!": (10, "not"), "~": (10, "not"), "-": (10, "negative")}
_ADVICE = {"=": "write == to compare", "?": "write where(condition, a, b) for a choice"}
_CONSTANTS = {"pi": math.pi, "true": 1.0, "True": 1.0, "false": 0.0, "False": 0.0}


@dataclass(frozen=True)
class Name:
    """A branch or, with `index`, the element of its lists that a number or another branch points to."""

    branch: str
    index: "int | Name | None" = None

    def __str__(self) -> str:
        return quoted(self.branch) + ("" if self.index is None else f"[{self.index}]")


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Expression", ...]

    @property
    def reduces(self) -> bool:
        return len(self.arguments) == 1 and self.function in REDUCTIONS


Expression = float | Name | Call


def quoted(branch: str) -> str:
    """Any name, as an expression."""
    return (
        branch
        if re.fullmatch(_NAME, branch) and branch not in {*_CONSTANTS, *_BINARY, *_UNARY}
        else f"`{branch}`"
    )


def names(expression: Expression, within: Callable[[Call], bool] = lambda call: True) -> Iterator[Name]:
    """The variables from left to right, with repeats; of a call, only if `within` says so."""
    if isinstance(expression, Name):
        yield expression
    elif isinstance(expression, Call) and within(expression):
        for argument in expression.arguments:
            yield from names(argument, within)


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Raises `InputError`, quoting the text, if it is not an expression."""
    parser = _Parser(text)
    expression = parser.expression(0)
    parser.expect("")
    return expression


def _is_condition(expression: Expression) -> bool:
    functions = "and", "or", "not", *_COMPARISONS.values()
    return isinstance(expression, Call) and expression.function in functions


def _is_bare_number(expression: Expression) -> bool:
    return isinstance(expression, float) and expression not in (0, 1)


def _etas_first(spelled: str, arguments: list[Expression]) -> tuple[Expression, ...]:
    """ROOT's DeltaR takes (eta1, eta2, phi1, phi2), and CMSSW's (eta1, phi1, eta2, phi2): go by the names."""

    def likeness_to_phi(argument: Expression) -> int:
        named = " ".join(name.branch.casefold() for name in names(argument))
        return ("phi" in named) - ("eta" in named)

    usual = (0, 2, 1, 3) if spelled.startswith("reco::") else range(4)
    return tuple(sorted((arguments[place] for place in usual), key=likeness_to_phi))


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._depth = text, 0
        self._tokens: list[tuple[str, str]] = []
        plain, place = text.translate(_TYPOGRAPHY).rstrip(), 0
        while place < len(plain):
            if not (token := _TOKEN.match(plain, place)):
                rest = plain[place:].lstrip()
                raise self._fault(_ADVICE.get(rest[0], f"cannot read {rest[:20]!r}"))
            assert token.lastgroup
            self._tokens.insert(0, (token.lastgroup, token[token.lastgroup]))
            place = token.end()
            if len(self._tokens) > MAX_TOKENS:
                raise self._fault(f"it is longer than the limit of {MAX_TOKENS} names, numbers and signs")

    def expression(self, loosest: int) -> Expression:
        """All that binds more tightly than `loosest`."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._fault(f"it is nested more than {MAX_DEPTH} deep, which is the limit")
        left, compared = self._operand(), None
        while self._next in _BINARY and _BINARY[self._next][0] > loosest:
            sign = self._tokens.pop()[1]
            strength, function = _BINARY[sign]
            right = self.expression(strength - (function == "pow"))
            if sign in _COMPARISONS and compared is not None:  # 20 < pt < 50
                left = Call("and", (left, Call(function, (compared, right))))
            elif sign in ("<<", ">>"):
                left = self._shift(function, left, right)
            elif sign in ("&", "|"):
                left = self._bitwise(sign, left, right)
            elif function in ("and", "or") and (_is_bare_number(left) or _is_bare_number(right)):
                raise self._fault(f"{sign} joins a bare number; write x == 1 {sign} x == 2")
            else:
                left = Call(function, (left, right))
            compared = right if sign in _COMPARISONS else None
        self._depth -= 1
        return left

    def expect(self, sign: str) -> None:
        if self._next != sign:
            found = repr(self._next) if self._next else "the end"
            raise self._fault(f"expected {repr(sign) if sign else 'an operator'}, but found {found}")
        self._tokens[-1:] = []

    @property
    def _next(self) -> str:
        return self._tokens[-1][1] if self._tokens else ""

    def _operand(self) -> Expression:
        while self._next == "+":
            self._tokens.pop()
        kind, word = self._tokens.pop() if self._tokens else ("", "")
        if word in _UNARY:
            strength, function = _UNARY[word]
            inner = self.expression(strength)
            return -inner if word == "-" and isinstance(inner, float) else Call(function, (inner,))
        if kind in ("number", "whole"):
            return float(word if kind == "number" else int(word, 0))
        if word == "(":
            inner = self.expression(0)
            self.expect(")")
            return inner
        if kind != "name":
            raise self._fault(f"expected a name or a number, but found {repr(word) if word else 'the end'}")
        if self._next == "(":
            return self._call(word)
        return _CONSTANTS[word] if word in _CONSTANTS else self._name(word.strip("`"))

    def _name(self, branch: str) -> Name:
        if self._next != "[":
            return Name(branch)
        self.expect("[")
        index = self.expression(0)
        self.expect("]")
        if isinstance(index, Name):
            return Name(branch, index)
        if not (isinstance(index, float) and 0 <= index < 2**31 and index.is_integer()):
            raise self._fault("an index is a whole number from 0, or a branch")
        return Name(branch, int(index))

    def _call(self, spelled: str) -> Expression:
        function = re.split(r"\.|::", spelled)[-1].casefold()  # np.log, TMath::Abs
        function, arguments = SYNONYMS.get(function, function), []
        self.expect("(")
        while self._next != ")":
            arguments.append(self.expression(0))
            if self._next != ",":
                break
            self.expect(",")
        self.expect(")")
        if function == "abs" and any(map(_is_condition, arguments)):
            raise self._fault(f"{spelled} holds a condition; close its bracket earlier, as in abs(x) < 2")
        if (function, len(arguments)) in SIGNATURES:
            return Call(function, _etas_first(spelled, arguments) if function == "deltar" else (*arguments,))
        if function == "pi" and not arguments:
            return math.pi
        if counts := sorted(str(count) for name, count in SIGNATURES if name == function):
            raise self._fault(f"{spelled} takes {' or '.join(counts)} argument(s), not {len(arguments)}")
        close = difflib.get_close_matches(function, [name for name, _ in SIGNATURES], n=1)
        raise self._fault(
            f"there is no function {spelled}" + (f"; did you mean {close[0]}?" if close else "")
        )

    def _shift(self, function: str, left: Expression, places: Expression) -> Expression:
        if not (isinstance(places, float) and 0 <= places < 32 and places.is_integer()):
            raise self._fault("bits are shifted by a whole number from 0 to 31")
        if isinstance(left, float) and function == "multiply":  # The mask in flags & (1 << 7).
            return math.ldexp(left, int(places))
        return Call(function, (left, 2.0**places))

    def _bitwise(self, sign: str, left: Expression, right: Expression) -> Expression:
        """With a whole number, ``&`` picks bits. Otherwise ``&`` and ``|`` join conditions, as in NumPy."""
        flags, mask = (right, left) if isinstance(left, float) else (left, right)
        constant = isinstance(right, Call) and not any(names(right))  # flags & 2 == 2
        if constant or (isinstance(mask, float) and (sign == "|" or _is_condition(flags))):
            raise self._fault(f"{sign} is ambiguous here; test bits as in (flags & 2) == 2")
        if not isinstance(mask, float):
            return Call(_BINARY[sign][1], (left, right))
        match flags:  # The bits are taken first, while the branch has all its digits.
            case Call("shifted", (whole, float(factor))) if mask.is_integer():
                return Call("divide", (self._bitwise(sign, whole, mask * factor), factor))
        if not (0 < mask < 2**32 and mask.is_integer()):
            raise self._fault("a mask of bits is a whole number from 1 to 2^32 - 1")
        return Call("bits", (flags, mask))

    def _fault(self, cause: str) -> InputError:
        return InputError(f"in {self._text!r:.200}: {cause}{'' if cause.endswith('?') else '.'}")
