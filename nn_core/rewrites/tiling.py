"""Runs a gather, the layers after it and their pooling a few rows at a time, so that they stay in cache."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from nn_core import ops
from nn_core.ops import Node
from nn_core.ops.sizes import Length, product
from nn_core.ops.tiled import Tiled, tile_length
from nn_core.rewrites.cost import rows_of, typical
from nn_core.rewrites.rules import ROWWISE, Readers, with_sources
from nn_core.rewrites.simplify import simplified

# With fewer rows than this, a layer would spend its time fetching its weights again.
_TILE_ROWS = 96
# Tiles pay from a value of this many floats or, as a free axis may be far longer than usual, this many rows.
_FROM_FLOATS, _FROM_ROWS = 48_000, 256


def _along_rows(node: Node) -> tuple[Node, ...] | None:
    """The sources whose first axis is the node's own, if its rows can be computed apart."""
    if isinstance(node, ROWWISE) or (isinstance(node, ops.Reduce | ops.Slice) and node.axis > 0):
        return node.sources
    if isinstance(node, ops.Gather) and node.axis == 0 and node.index.axes:
        return (node.index,)
    if isinstance(node, ops.Spread) and node.origins[:1] in ((0,), (None,)):
        return (node.x,) * (node.origins[0] == 0)
    return None


def _region(last: Node, readers: Readers) -> set[Node]:
    """The nodes with as many rows as the source of this one, which are computed for it alone."""
    region, wanted = {last}, set(_along_rows(last) or ())
    for node in reversed(ops.ordered([last])[:-1]):
        if node not in wanted or isinstance(node, ops.Reduce) or (sources := _along_rows(node)) is None:
            continue
        if isinstance(node, ops.Spread):  # It costs nothing to do twice.
            region.add(node)
        elif all(
            reader and reader in region and node in (_along_rows(reader) or ()) for reader in readers.of(node)
        ):
            region.add(node)
            wanted.update(sources)
    return region


def _pays(region: set[Node]) -> bool:
    def is_large(node: Node) -> bool:
        if isinstance(product(node.axes), int):
            return rows_of(node) * node.width >= _FROM_FLOATS
        edges = isinstance(node, ops.Gather) and node.x.axes[0] != node.axes[0] and not _trims(node)
        return edges or rows_of(node) >= _FROM_ROWS

    work = [node for node in region if not isinstance(node, ops.Spread | ops.Slice)]
    return len(work) > 1 and any(map(is_large, work)) and any(isinstance(node, ops.Dense) for node in work)


def _trims(gather: ops.Gather) -> bool:
    return typical(gather.axes[0]) < typical(gather.x.axes[0])


def tiled(roots: Sequence[Node]) -> list[Node]:
    readers, regions, taken = Readers(roots), dict[Node, set[Node]](), set[Node]()
    nodes = ops.ordered(roots)
    for node in reversed(nodes):
        if (
            node.axes
            and node not in taken
            and _along_rows(node) is not None
            and _pays(region := _region(node, readers))
        ):
            regions[node] = region
            taken |= region
    new: dict[Node, Node] = {}
    for number, node in enumerate(nodes):
        start = Length(f"tile {number:06}", "counted", node.axes[:1])
        new[node] = (
            _in_tiles(node, regions[node], start, new)
            if node in regions
            else with_sources(node, new.__getitem__)
        )
    return [new[root] for root in roots]


def _in_tiles(last: Node, region: set[Node], start: Length, outside: dict[Node, Node]) -> Node:
    rows = max(_TILE_ROWS // max(typical(product(node.axes[1:])) for node in region), 1)
    length = tile_length(start, rows)

    @cache
    def tile(node: Node) -> Node:
        if node not in region:
            return ops.Slice(outside[node], 0, start.size, length)
        if isinstance(node, ops.Gather):
            return replace(node, x=outside[node.x], index=tile(node.index))
        if isinstance(node, ops.Spread):
            return replace(
                node,
                x=tile(node.x) if node.origins[0] == 0 else outside[node.x],
                shape=(length, *node.shape[1:]),
            )
        return with_sources(node, tile)

    return Tiled(simplified(tile(last)), start, rows)
