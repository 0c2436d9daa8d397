"""Leaves out padded slots, where a mask proves that they do not matter.

A slot is dead where some list of single values, the mask, has a certain value. From that alone follows what
other nodes hold in dead slots: a product with the mask is 0, a logit that it fills is minus infinity. A sum
or an attention that is thereby blind to them is computed on the live slots, and so is all that leads to it.
What lies in dead slots is taken to be finite: we give a score where the file would multiply NaN by 0.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nn_core import ops
from nn_core.ops import Node
from nn_core.ops.sizes import Dim, Length, lengths_in
from nn_core.rewrites.cost import work
from nn_core.rewrites.rules import ROWWISE, with_sources
from nn_core.rewrites.simplify import filled, number_of, simplified
from nn_core.runtime.graph import unknown_lengths

_NO_WEIGHT = -1e4  # A logit this low has a weight of exactly 0.
_FAR_AWAY = 1e8  # A point with such coordinates is further away than any live one.
_MOST_LISTS, _MOST_MASKS = 256, 32
_KEPT = "kept"


@dataclass(frozen=True)
class _Run:
    """Consecutive slots of an axis, and the places among them that are kept; None for all, as for a token."""

    size: Dim
    places: Node | None = None

    @property
    def kept(self) -> Dim:
        return self.places.axes[0] if self.places else self.size


Cut = tuple[_Run, ...]  # How an axis is trimmed; empty if it is not.


def _kept(cut: Cut) -> Dim:
    return sum(run.kept for run in cut)


def _joined_runs(node: ops.Join, cut: Cut) -> list[Cut] | None:
    """The runs of each part, if none lies across two."""
    shares, rest = [], list(cut)
    for part in node.parts:
        totals = [sum(run.size for run in rest[:count]) for count in range(len(rest) + 1)]
        if part.axes[node.axis] not in totals:
            return None
        count = totals.index(part.axes[node.axis])
        shares.append(tuple(rest[:count]) if any(run.places for run in rest[:count]) else ())
        del rest[:count]
    return shares


def _same_axes(node: ops.Reshape) -> list[int | None] | None:
    """For a reshape that only adds and drops axes of size 1, the source's axis for each of its own."""
    own, theirs = ([axis for axis, size in enumerate(axes) if size != 1] for axes in (node.axes, node.x.axes))
    if [node.axes[axis] for axis in own] != [node.x.axes[axis] for axis in theirs]:
        return None
    return [theirs[own.index(axis)] if axis in own else None for axis in range(len(node.axes))]


def _origins(node: Node) -> Sequence[int | None] | None:
    """For a node that only moves values, the source's axis for each of its own."""
    if isinstance(node, ops.Spread):
        return node.origins
    if isinstance(node, ops.Rearrange):
        return [axis if axis < len(node.x.axes) else None for axis in node.order[: node.rank]]
    return _same_axes(node) if isinstance(node, ops.Reshape) else None


def _source_cuts(node: Node, origins: Sequence[int | None], cuts: Sequence[Cut]) -> tuple[Cut, ...]:
    axes = range(len(node.sources[0].axes))
    return tuple(cuts[origins.index(axis)] if axis in origins else () for axis in axes)


def _is_truth(node: Node) -> bool:
    """Whether it is 0 or 1."""
    if isinstance(node, ops.Arithmetic) and node.operator != "maximum":
        return node.compares
    return isinstance(node, ops.Arithmetic | ops.Spread | ops.Reshape) and all(map(_is_truth, node.sources))


class _Trimming:
    """One graph without the slots where ``mask`` equals ``dead``. At least ``at_least`` slots are kept."""

    def __init__(self, mask: Node, dead: float, at_least: int, name: str) -> None:
        self._mask, self._dead = mask, dead
        live = ops.Arithmetic("equal", ops.Arithmetic("equal", mask, filled(dead, mask)), filled(0, mask))
        kept = ops.Positions(live, Length(name, "counted", mask.axes), at_least)
        self._cut: Cut = (_Run(mask.axes[0], kept),)
        if isinstance(mask, ops.Join):
            # Each kind of particle on its own, so that what comes before their joining is trimmed too.
            chosen, sizes = (
                ops.Scatter(filled(0, mask), kept, filled(1, kept)),
                [p.axes[0] for p in mask.parts],
            )
            self._cut = tuple(
                _Run(
                    size,
                    ops.Positions(
                        ops.Slice(chosen, 0, sum(sizes[:i]), size), Length(f"{name}.{i}", "counted", (size,))
                    ),
                )
                for i, size in enumerate(sizes)
            )
        self.value_at, self.trimmed = cache(self._value_at), cache(self._trimmed)
        self._index, self.along = cache(self._places), cache(self._along)

    def _value_at(self, node: Node, axis: int | None, cut: Cut) -> float | None:
        """The one value that a node has in all the dead slots of an axis, if that follows."""
        if node is self._mask and axis == 0 and cut == self._cut:
            return self._dead
        if (number := number_of(node)) is not None or axis is None:
            return number
        if (origins := _origins(node)) is not None:
            return self.value_at(node.sources[0], origins[axis], cut)
        if isinstance(node, ops.Join | ops.Concat | ops.Select):
            along = isinstance(node, ops.Join) and node.axis == axis
            shares = (
                _joined_runs(node, cut) or []
                if along and isinstance(node, ops.Join)
                else [cut] * len(node.sources)
            )
            found = {
                self.value_at(part, axis, own) for part, own in zip(node.sources, shares, strict=False) if own
            }
            return found.pop() if len(found) == 1 else None
        if isinstance(node, ops.SoftmaxAlong) and node.axis == axis:
            cuts = [cut if each == axis else () for each in range(len(node.axes))]
            return 0.0 if self._has_no_weight(node.x, axis, cuts) else None
        if not isinstance(node, ops.Arithmetic | ops.Where | ops.Activate):
            return None
        values = [self.value_at(source, axis, cut) for source in node.sources]
        if isinstance(node, ops.Where):
            return None if values[0] is None else values[1 if values[0] else 2]
        if isinstance(node, ops.Arithmetic) and node.operator == "multiply" and 0 in values:
            return 0.0
        if 1 in values and _is_truth(node) and getattr(node, "operator", None) == "maximum":
            return 1.0
        if None in values:
            return None
        with np.errstate(all="ignore"):
            return float(node.reference(None, [np.array(value) for value in values]))  # type: ignore[arg-type]

    def _along(self, node: Node) -> frozenset[int] | None:
        """The axes along which a node reads the mask, if it reads nothing else."""
        if node is self._mask or number_of(node) is not None:
            return frozenset([0] * (node is self._mask))
        origins = _origins(node)
        if origins is None and not isinstance(node, ops.Join | ops.Arithmetic | ops.Where | ops.Activate):
            return None
        found = [self.along(source) for source in node.sources]
        if None in found:
            return None
        axes = frozenset(axis for each in found for axis in each or ())
        if origins is None:
            return axes
        return frozenset(map(origins.index, axes)) if axes <= set(origins) else None

    def _has_no_weight(self, logits: Node, axis: int, cuts: Sequence[Cut]) -> bool:
        """Along an axis, in the rows that the cuts of the others keep.

        A finite logit has no weight only beside a higher one: a query with no key left sees them all.
        """
        if (origins := _origins(logits)) is not None and (own := origins[axis]) is not None:
            return self._has_no_weight(logits.sources[0], own, _source_cuts(logits, origins, cuts))
        if isinstance(logits, ops.Arithmetic) and logits.operator == "add":
            return any(self._has_no_weight(source, axis, cuts) for source in logits.sources)
        value = self.value_at(logits, axis, cuts[axis]) or 0
        if value == -math.inf or not value <= _NO_WEIGHT:
            return value == -math.inf
        read = self.along(logits.condition if isinstance(logits, ops.Where) else logits)
        return read is not None and all(cuts[each] for each in read)

    def _cuts(self, size: Dim) -> Iterator[Cut]:
        """The ways in which an axis can be the mask's, with some tokens in front or behind."""
        extra = size - self._mask.axes[0]
        if isinstance(extra, int) and extra >= 0:
            yield from ((_Run(extra), *self._cut), (*self._cut, _Run(extra))) if extra else [self._cut]

    def blind_cut(self, node: Node, cuts: tuple[Cut, ...] = ()) -> Cut:
        """The cut of the axis that a node sums over or attends to, if dead slots add nothing to it."""
        if isinstance(node, ops.Reduce):
            for cut in self._cuts(node.x.axes[node.axis]):
                if node.how == "sum" and self.value_at(node.x, node.axis, cut) == 0:
                    return cut
                if node.how == "max" and self.value_at(node.x, node.axis, cut) == -math.inf:
                    return cut
        elif isinstance(node, ops.WeightedSum):
            keys = len(node.axes)
            return next((c for c in self._cuts(node.x.axes[keys]) if self.value_at(node.x, keys, c) == 0), ())
        elif isinstance(node, ops.Attend) and (bias := node.bias):
            keys, cuts = len(node.axes), cuts or ((),) * len(node.axes)
            return next(
                (c for c in self._cuts(bias.axes[keys]) if self._has_no_weight(bias, keys, (*cuts, c))), ()
            )
        return ()

    def _places(self, cut: Cut) -> Node:
        parts: list[Node] = []
        for number, run in enumerate(cut):
            start = sum(earlier.size for earlier in cut[:number])
            if run.places:
                first = ops.Spread(simplified(ops.Range((), start)), run.places.axes, (None,))
                parts.append(simplified(ops.Arithmetic("add", run.places, first)))
            else:
                parts.append(ops.Range((run.size,), start))
        return simplified(ops.Join(tuple(parts), 0))

    def whole(self, node: Node) -> Node:
        return self.trimmed(node, ((),) * len(node.axes))

    def _trimmed(self, node: Node, cuts: tuple[Cut, ...]) -> Node:
        """The node in the slots that these cuts keep. In a dead slot it may differ, where none can tell."""
        found = self._passed_on(node, cuts)
        if found is None and not any(cuts):
            return with_sources(node, self.whole)
        if found is None:
            found = self.whole(node)
            for axis, cut in enumerate(cuts):
                found = ops.Gather(found, self._index(cut), axis) if cut else found
        return simplified(found)

    def _passed_on(self, node: Node, cuts: tuple[Cut, ...]) -> Node | None:
        """The same operation on trimmed sources, where that is the same."""
        trimmed = self.trimmed
        if isinstance(node, ROWWISE):
            return with_sources(node, lambda source: trimmed(source, cuts))
        if (origins := _origins(node)) is not None:
            assert isinstance(node, ops.Spread | ops.Reshape | ops.Rearrange)
            own = _source_cuts(node, origins, cuts)
            if isinstance(node, ops.Rearrange):
                cuts_columns = any(cut and axis is None for cut, axis in zip(cuts, origins, strict=True))
                # Single values are slow to gather, so an input is put into rows first.
                return None if cuts_columns or node.x.width == 1 else replace(node, x=trimmed(node.x, own))
            shape = tuple(_kept(cut) if cut else size for size, cut in zip(node.axes, cuts, strict=True))
            return replace(node, x=trimmed(node.x, own), shape=shape)
        match node:
            case ops.Join(axis=axis):
                shares = _joined_runs(node, cuts[axis]) if cuts[axis] else [()] * len(node.parts)
                each = (
                    trimmed(p, (*cuts[:axis], own, *cuts[axis + 1 :]))
                    for p, own in zip(node.parts, shares or (), strict=False)
                )
                return replace(node, parts=tuple(each)) if shares else None
            case ops.Slice(axis=axis) if not cuts[axis]:
                cut, start = self._around(node)
                return replace(node, x=trimmed(node.x, (*cuts[:axis], cut, *cuts[axis + 1 :])), start=start)
            case ops.SoftmaxAlong(axis=axis) if not cuts[axis] or self._has_no_weight(node.x, axis, cuts):
                return replace(node, x=trimmed(node.x, cuts))
            case ops.Reduce(axis=axis):
                return replace(node, x=trimmed(node.x, (*cuts[:axis], self.blind_cut(node), *cuts[axis:])))
            case ops.DotProducts():
                return replace(
                    node, x=trimmed(node.x, cuts[:-1]), keys=trimmed(node.keys, (*cuts[:-2], cuts[-1]))
                )
            case ops.WeightedSum():
                keys = self.blind_cut(node)
                return replace(
                    node, x=trimmed(node.x, (*cuts, keys)), values=trimmed(node.values, (*cuts[:-1], keys))
                )
            case ops.Attend():
                keys = self.blind_cut(node, cuts)
                new = {name: trimmed(getattr(node, name), (*cuts[:-1], keys)) for name in ("keys", "values")}
                bias = node.bias and trimmed(node.bias, (*cuts, keys))
                return replace(
                    node, x=trimmed(node.x, cuts), keys=new["keys"], values=new["values"], bias=bias
                )
            case ops.Gather(axis=0, fill=None) if node.index.width == 1 and node.index.axes:
                return self._neighbours(node, cuts)
        return None

    def _around(self, part: ops.Slice) -> tuple[Cut, Dim]:
        """For a slice that takes only tokens, the cut of its source, and where it then starts."""
        extra = part.x.axes[part.axis] - self._mask.axes[0]
        if isinstance(extra, int) and isinstance(part.size, int) and part.step == 1:
            if isinstance(part.start, int) and part.start + part.size <= extra:
                return (_Run(extra), *self._cut), part.start
            if isinstance(behind := part.start - self._mask.axes[0], int) and behind >= 0:
                return (*self._cut, _Run(extra)), _kept(self._cut) + behind
        return (), part.start

    def _neighbours(self, node: ops.Gather, cuts: tuple[Cut, ...]) -> Node | None:
        """Dead points that are all alike and far away are neighbours only for want of live ones."""
        cut, search, rank = cuts[0], node.index, len(node.index.axes)
        ranks = [search] if isinstance(search, ops.Slice) and search.axis == 1 else []
        search = search.sources[0] if ranks else search
        if not (
            cut
            and isinstance(search, ops.Nearest)
            and rank == 2
            and not cuts[1]
            and node.x.axes[0] == search.axes[0]
        ):
            return None
        if abs(self.value_at(search.x, 0, cut) or 0) < _FAR_AWAY or self.value_at(node.x, 0, cut) is None:
            return None
        index: Node = replace(search, x=self.trimmed(search.x, (cut,)))
        for part in ranks:
            index = replace(part, x=index)
        return ops.Gather(self.trimmed(node.x, (cut, *cuts[2:])), index)


def skips_padding(nodes: Iterable[Node]) -> bool:
    """Whether any of them runs on the live slots alone."""
    return any(length.name.startswith(_KEPT) for node in nodes for length in lengths_in(node.axes))


def _masks(nodes: Sequence[Node]) -> list[Node]:
    """The lists of single values that are no mere function of another."""

    def is_list(node: Node) -> bool:
        return node.width == len(node.axes) == 1 and number_of(node) is None

    def is_derived(node: Node) -> bool:
        return (
            isinstance(node, ops.Arithmetic | ops.Where | ops.Activate)
            and sum(map(is_list, set(node.sources))) == 1
        )

    return [node for node in nodes if is_list(node) and not is_derived(node) and not skips_padding([node])]


def _trimmings(roots: Sequence[Node], name: str) -> Iterator[list[Node]]:
    """The graph without the dead slots of each mask to which some node is blind."""
    nodes = ops.ordered(roots)
    at_least = max((node.k for node in nodes if isinstance(node, ops.Nearest)), default=1)
    for mask, dead in itertools.product(_masks(nodes)[:_MOST_LISTS], (0.0, 1.0)):
        trimming = _Trimming(mask, dead, at_least, name)
        if any(map(trimming.blind_cut, nodes)):
            for node in nodes:  # In order, so that the recursion stays shallow.
                trimming.whole(node)
            new = [trimming.whole(root) for root in roots]
            # A length that is used must still be counted by some node.
            if all(length.rule == "given" for length in unknown_lengths(ops.ordered(new))):
                yield new


def without_padding(roots: Sequence[Node]) -> list[Node]:
    current = list(roots)
    for number in range(_MOST_MASKS):
        candidates = itertools.islice(_trimmings(current, f"{_KEPT} {number:02}"), _MOST_MASKS)
        best = min(candidates, key=work, default=current)
        if work(best) > 0.9 * work(current):
            break
        current = best
    return current
