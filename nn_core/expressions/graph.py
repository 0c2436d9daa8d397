"""Expressions as nodes of a graph, so that a deployed model takes the raw branches."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from nn_core import ops
from nn_core.errors import InputError
from nn_core.expressions.digits import with_digits
from nn_core.expressions.functions import OTHER
from nn_core.expressions.meaning import ONLY_IN_PAIRS, interpret
from nn_core.expressions.syntax import Call, Name, parse
from nn_core.ops.arithmetic import Where

_Value = ops.Node | float


class Compiler:
    """Turns expressions over the variables of some inputs into nodes. Equal parts are computed once.

    `named` gives further variables, each a node of one column.
    """

    def __init__(self, inputs: Iterable[ops.Input], named: Mapping[str, ops.Node] | None = None) -> None:
        self._inputs, self._named = list(inputs), named or {}
        self._made: dict[tuple[object, ...], ops.Node] = {}

    def columns(self, texts: Iterable[str], steps: ops.Input | None = None) -> ops.Node:
        """A column for each expression, with a row for each object, or for each step of `steps`."""
        parts: list[ops.Node] = []
        nodes = [self._column(text, steps) for text in texts]
        for source, run in groupby(nodes, lambda node: node.x if isinstance(node, ops.Select) else None):
            together = list(run)
            picked = tuple(node.columns[0] for node in together if isinstance(node, ops.Select))
            parts += [ops.Select(source, picked)] if source else together
        return ops.Concat(tuple(parts)) if parts[1:] else parts[0]

    def _column(self, text: str, steps: ops.Input | None) -> ops.Node:
        try:
            tree = with_digits(parse(text), lambda part: any(str(part) in n.variables for n in self._inputs))
            value = interpret(tree, lambda name: self._variable(name, steps), self._primitive)
            if isinstance(value, ops.Node) and value.steps not in (None, steps):
                raise InputError(
                    f"it has a value for each of the {value.sequence_input.name}. List it under that"
                    " sequence, or take its sum, mean, max or min."
                )
        except InputError as error:
            raise InputError(f"in {text!r}: {error}") from None
        return self._along(value, steps)

    def _variable(self, name: Name, steps: ops.Input | None) -> ops.Node:
        if str(name) in self._named:
            return self._named[str(name)]
        holders = [node for node in self._inputs if str(name) in node.variables]
        if len(holders) > 1 and steps not in holders:
            raise InputError(f"{name} is in several sequences.")
        node = steps if steps and steps in holders else holders[0]
        return self._made.setdefault((name, node), ops.Select(node, (node.variables.index(str(name)),)))

    def _primitive(self, function: str, *arguments: _Value) -> ops.Node:
        if (key := (function, *arguments)) not in self._made:
            self._made[key] = self._make(function, arguments)
        return self._made[key]

    def _make(self, function: str, arguments: tuple[_Value, ...]) -> ops.Node:
        if function == OTHER:
            raise InputError(ONLY_IN_PAIRS)
        axes = {node.steps for node in arguments if isinstance(node, ops.Node) and node.steps}
        if len(axes) > 1:
            raise InputError("it mixes the variables of two sequences.")
        steps = next(iter(axes), None)
        nodes = [self._along(value, steps) for value in arguments]
        if Call(function, (0.0,) * len(nodes)).reduces:
            return self._reduced(function, nodes[0])
        return _applied(function, nodes)

    def _reduced(self, function: str, x: ops.Node) -> ops.Node:
        if x.steps is None:
            raise InputError(f"{function}() of one argument needs the variables of a sequence.")
        if function == "min":
            return self._primitive("multiply", ops.Pool(self._primitive("multiply", x, -1.0), "max"), -1.0)
        return ops.Pool(self._along(1.0, x.steps), "sum") if function == "count" else ops.Pool(x, function)

    def _along(self, value: _Value, steps: ops.Node | None) -> ops.Node:
        node = self._made.setdefault((value,), ops.Constant.of(value)) if isinstance(value, float) else value
        if steps is None or node.steps:
            return node
        return self._made.setdefault((node, steps), ops.Repeat(node, steps))


class PairCompiler(Compiler):
    """For features of each pair of one sequence's steps, in which ``other(x)`` is x of the second step."""

    def __init__(self, inputs: Iterable[ops.Input], steps: ops.Input) -> None:
        super().__init__(inputs)
        self._steps = steps

    def pairs(self, texts: Iterable[str]) -> ops.Node:
        """A column for each expression."""
        return ops.Concat(tuple(self._paired(self._column(text, self._steps)) for text in texts))

    def _make(self, function: str, arguments: tuple[_Value, ...]) -> ops.Node:
        paired = any(isinstance(node, ops.Node) and node.axes for node in arguments)
        if paired and (function == OTHER or Call(function, (0.0,) * len(arguments)).reduces):
            raise InputError(f"{function}() cannot take a value that belongs to a pair.")
        if function == OTHER:
            return self._paired(arguments[0], other=True)
        if paired:
            return _applied(function, list(map(self._paired, arguments)))
        return super()._make(function, arguments)

    def _along(self, value: _Value, steps: ops.Node | None) -> ops.Node:
        return value if isinstance(value, ops.Node) and value.axes else super()._along(value, steps)

    def _paired(self, value: _Value, other: bool = False) -> ops.Node:
        if (node := self._along(value, self._steps)).axes:
            return node
        if node.steps is not self._steps:
            raise InputError("it mixes the variables of two sequences.")
        return self._made.setdefault((node, OTHER, other), ops.Pairs(node, other))


def _applied(function: str, nodes: list[ops.Node]) -> ops.Node:
    if function == "choose":
        return Where(*nodes)
    return ops.Arithmetic(function, *nodes) if nodes[1:] else ops.Activate(nodes[0], ops.Activation(function))
