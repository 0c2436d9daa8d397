"""Computes the last layers for a class token alone, where nothing reads the other rows."""

from dataclasses import replace

from nn_core import ops
from nn_core.ops import Node
from nn_core.rewrites.cost import rows_of
from nn_core.rewrites.rules import ROWWISE, Readers, with_sources
from nn_core.rewrites.simplify import filled, row_of


def only_the_token(node: Node, readers: Readers) -> Node | None:
    if not (isinstance(node, ops.Slice) and node.size == 1 and rows_of(node) < rows_of(node.x)):
        return None

    def token_of(x: Node) -> Node:
        part = replace(node, x=x)
        if (row := row_of(x)) is not None:
            return filled(row, part)
        return (readers.one(x) and computed_alone(x)) or part

    def computed_alone(x: Node) -> Node | None:
        if isinstance(x, ops.Attend):
            is_of_queries = node.axis == len(x.axes) - 1
            return replace(x, x=token_of(x.x), bias=x.bias and token_of(x.bias)) if is_of_queries else None
        # Single columns are cheap, and may be masks, which must stay as they are to be recognised.
        return with_sources(x, token_of) if isinstance(x, ROWWISE) and x.width > 1 else None

    return computed_alone(node.x) if readers.one(node.x) else None
