"""A changed copy of an immutable graph."""

from collections.abc import Iterable, Mapping

from nn_core.ops.node import Node, ordered


def rewritten(roots: Iterable[Node], changes: Mapping[Node, Node | Mapping[str, object]]) -> dict[Node, Node]:
    """Map each node that the roots need to its counterpart in the changed graph.

    ``changes`` gives a node either another node to stand in its place, or new values for some of its
    arguments. Nodes that no change reaches are kept as they are.
    """
    new: dict[Node, Node] = {}

    def follow(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(follow, value))
        return new[value] if isinstance(value, Node) else value

    for node in ordered(roots, lambda node: () if isinstance(changes.get(node), Node) else node.sources):
        change = changes.get(node, {})
        if isinstance(change, Node):
            new[node] = change
        elif change or any(new[source] is not source for source in node.sources):
            arguments = {name: follow(value) for name, value in node.arguments().items()}
            new[node] = type(node)(**(arguments | dict(change)))
        else:
            new[node] = node
    return new
