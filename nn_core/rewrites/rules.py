"""Applies rules to a graph until none fits. A rule gives a cheaper node of the same value, or None."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nn_core import ops
from nn_core.ops import Node, ordered
from nn_core.rewrites.simplify import simplified

# The operations that compute each row from the same row of their sources.
ROWWISE = (
    ops.Dense, ops.Activate, ops.Arithmetic, ops.Where, ops.Select, ops.Concat, ops.LayerNorm, ops.Softmax,
    ops.RMSNorm, ops.ReduceColumns, ops.Sum,
)  # fmt: skip
_MAX_PASSES = 50
_digests: WeakKeyDictionary[Node, dict[str, object]] = WeakKeyDictionary()


class Readers:
    """Who reads each node. A rule must not copy work that another reader still needs."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._roots = Counter(roots)
        self._readers: dict[Node, list[Node]] = defaultdict(list)
        self._places = {node: place for place, node in enumerate(ordered(roots))}
        for node in self._places:
            for source in dict.fromkeys(node.sources):
                self._readers[source].append(node)

    def of(self, node: Node) -> list[Node | None]:
        """None stands for an output."""
        return [*self._readers[node], *[None] * self._roots[node]]

    def one(self, node: Node) -> bool:
        return len(self.of(node)) <= 1

    def place(self, node: Node) -> int:
        """A number that no other node has, and that grows from the inputs to the outputs."""
        return self._places[node]

    def follow(self, old: Node, new: Node) -> None:
        if old is not new:
            self._places.setdefault(new, self._places[old])
            self._readers[new] += self._readers[old]
            self._roots[new] += self._roots[old]


Rule = Callable[[Node, Readers], Node | None]


def with_sources(node: Node, new: Callable[[Node], Node]) -> Node:
    """The same operation on other nodes."""

    def follow(value: object) -> object:
        if isinstance(value, tuple) and value and isinstance(value[0], Node):
            return tuple(map(new, value))
        return new(value) if isinstance(value, Node) else value

    if all(new(source) is source for source in node.sources):
        return node
    return simplified(type(node)(**{name: follow(value) for name, value in node.arguments().items()}))


def _key(node: Node) -> tuple[object, ...]:
    """Equal for two nodes that compute the same from the same sources."""
    if node not in _digests:
        arrays = {name: value for name, value in node.arguments().items() if isinstance(value, np.ndarray)}
        _digests[node] = {
            name: (value.shape, hashlib.sha256(value.astype(np.float64).tobytes()).digest())
            for name, value in arrays.items()
        }
    return type(node), *(node.arguments() | _digests[node]).values()


def _one_pass(roots: Sequence[Node], rules: Iterable[Rule]) -> list[Node]:
    readers, new, known = Readers(roots), dict[Node, Node](), dict[object, Node]()
    for node in ordered(roots):
        found = simplified(with_sources(node, new.__getitem__))
        readers.follow(node, found)
        better = next(filter(None, (rule(found, readers) for rule in rules)), found)
        new[node] = known.setdefault(_key(better), better)
        readers.follow(found, new[node])
    return [new[root] for root in roots]


def applied(roots: Sequence[Node], rules: Sequence[Rule]) -> list[Node]:
    """The roots of the rewritten graph, in which no two nodes are alike."""
    current = _one_pass(roots, ())
    for _ in range(_MAX_PASSES):
        current, before = _one_pass(current, rules), current
        if current == before:
            break
    return current
