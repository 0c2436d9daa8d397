"""An ONNX tensor as a node of our graph, and the map from its dimensions to that node's axes and columns.

Each dimension is a product of factors. Transposing, reshaping and broadcasting only regroup factors, so they
cost nothing; values move only when an operation needs other factors in the columns.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.signals import MixesObjects, equate
from nn_core.ops import Node
from nn_core.ops.node import Array
from nn_core.ops.sizes import OBJECTS, Dim, divided, largest, lengths_in, product, sizes_among
from nn_core.rewrites.simplify import simplified, unspread

MAX_VALUES = 1 << 28  # Of one object in one tensor, with its free axes at length 1.
MAX_WIDTH = 1 << 20
FLOAT, INTEGER, BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)


@dataclass(frozen=True, eq=False)
class Factor:
    size: Dim

    @property
    def is_batch(self) -> bool:
        """The objects are no axis of a node: each has its own value of every node."""
        return self.size == OBJECTS.size

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.size, int)


Factors = tuple[Factor, ...]


def sizes(factors: Iterable[Factor]) -> tuple[Dim, ...]:
    return tuple(factor.size for factor in factors)


def fixed(dims: Iterable[Dim]) -> tuple[int, ...]:
    found = tuple(dims)
    if OBJECTS in lengths_in(found):
        raise MixesObjects
    if not all(isinstance(dim, int) for dim in found):
        raise LoadError(f"it needs fixed sizes, but has {found}")
    return tuple(dim for dim in found if isinstance(dim, int))


def made(node: Node) -> Node:
    """Every node of an import goes through here."""
    if OBJECTS in lengths_in(sizes_among(node.arguments().values())):
        raise MixesObjects
    if node.width > MAX_WIDTH or largest(product(node.axes), lambda _: 1) * node.width > MAX_VALUES:
        raise LoadError(f"{node} is beyond the limits of {MAX_WIDTH:,} columns and {MAX_VALUES:,} values")
    return simplified(node)


@dataclass(frozen=True)
class Tensor:
    """``rows`` and ``columns`` are the factors of the node, in order. Along the others the values repeat.

    ``parts`` are the tensors that it was joined from along its last dimension, if each gave one entry.
    """

    node: Node
    rows: Factors
    columns: Factors
    dims: tuple[Factors, ...]
    dtype: np.dtype = FLOAT
    parts: tuple[Tensor, ...] = field(default=(), init=False)

    def __post_init__(self) -> None:
        for name in ("rows", "columns"):
            object.__setattr__(self, name, tuple(f for f in getattr(self, name) if f.size != 1))
        object.__setattr__(self, "dims", tuple(tuple(f for f in dim if f.size != 1) for dim in self.dims))
        if sum(OBJECTS in lengths_in([f.size]) for f in self.factors) > 1:
            raise MixesObjects

    @classmethod
    def of(cls, value: Tensor | Array) -> Tensor:
        """A constant is stored without the dimensions along which it repeats."""
        if isinstance(value, Tensor):
            return value
        if not value.size:
            raise LoadError("it has a tensor with no values")
        dims = tuple((Factor(size),) for size in value.shape)
        if value.dtype == object:
            entries = [made(ops.Range((), entry)) for entry in value.ravel()]
            own = tuple(factor for (factor,) in dims)
            return cls(made(ops.Concat(tuple(entries))), (), own, dims, getattr(value, "kind", INTEGER))
        stored = []
        for axis, (factor,) in enumerate(dims):
            first = value[(slice(None),) * axis + (slice(1),)]
            if value.strides[axis] == 0 or (value == first).all():
                value = first
            else:
                stored.append(factor)
        with np.errstate(over="ignore"):
            values = value.reshape(fixed(sizes(stored)) or 1).astype(np.float32)
        return cls(ops.Constant(values), tuple(stored[:-1]), tuple(stored[-1:]), dims, value.dtype)

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(product(sizes(dim)) for dim in self.dims)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def factors(self) -> Factors:
        return tuple(factor for dim in self.dims for factor in dim)

    @property
    def stored(self) -> Factors:
        return self.rows + self.columns

    @property
    def is_constant(self) -> bool:
        return isinstance(unspread(self.node), ops.Constant) and all(f.is_fixed for f in self.stored)

    def values(self, factors: Sequence[Factor]) -> Array:
        """Of a constant, with an axis for each of these factors."""
        shape = fixed(sizes(factors))
        node = self.arranged([f for f in factors if f in self.stored], ())
        constant = unspread(node)
        if not isinstance(constant, ops.Constant) or product(shape) > MAX_VALUES:  # type: ignore[operator]
            raise LoadError("a value that must be constant depends on the inputs, or is too large")
        present = [axis is not None for axis in node.origins] if isinstance(node, ops.Spread) else None
        own = [size if present is None or present[i] else 1 for i, size in enumerate(fixed(node.axes))]
        spaced = iter(own)
        values = constant.values
        if isinstance(node, ops.Spread):
            values = values.transpose(*(axis for axis in node.origins if axis is not None), -1)
        return np.broadcast_to(
            values.reshape([next(spaced) if f in self.stored else 1 for f in factors]), shape
        )

    def with_dims(self, dims: Iterable[Factors]) -> Tensor:
        return replace(self, dims=tuple(dims))

    def substituted(self, changes: Mapping[Factor, Factors]) -> Tensor:
        """With some factors split, or given another identity."""

        def new(factors: Factors) -> Factors:
            return tuple(part for factor in factors for part in changes.get(factor, (factor,)))

        return Tensor(self.node, new(self.rows), new(self.columns), tuple(map(new, self.dims)), self.dtype)

    def arranged(self, rows: Sequence[Factor], columns: Sequence[Factor], narrow: bool = False) -> Node:
        """The node with exactly these axes and columns. If ``narrow``, one column stands for equal ones."""
        node, present = made(ops.Reshape(self.node, sizes(self.rows))), self.rows
        own = tuple(factor for factor in columns if factor in self.stored)
        shape = fixed(sizes(columns))
        if set(own) != set(self.columns):
            present = tuple(factor for factor in rows if factor in self.stored)
            order = tuple(map(self.stored.index, present + own))
            node = made(ops.Rearrange(node, fixed(sizes(self.columns)), order, len(present)))
        held = self.columns if set(own) == set(self.columns) else own
        if held != tuple(columns) and (held or not narrow):
            if product(shape) > MAX_WIDTH:  # type: ignore[operator]
                raise LoadError(f"it has more than {MAX_WIDTH:,} columns, which is the limit")
            places = np.arange(node.width).reshape(fixed(sizes(held))).transpose([held.index(f) for f in own])
            places = places.reshape([size if f in own else 1 for f, size in zip(columns, shape, strict=True)])
            node = made(ops.Select(node, tuple(np.broadcast_to(places, shape).ravel().tolist())))
        origins = tuple(present.index(factor) if factor in present else None for factor in rows)
        return made(ops.Spread(node, sizes(rows), origins))

    def grouped(self, rows: Sequence[Sequence[Factor]], columns: Sequence[Factor]) -> Node:
        """As `arranged`, with an axis for each group of factors."""
        node = self.arranged([factor for group in rows for factor in group], columns)
        return made(ops.Reshape(node, tuple(product(sizes(group)) for group in rows)))

    def laid_out(self, rows: Sequence[Factor], columns: Sequence[Factor]) -> Tensor:
        return Tensor(self.arranged(rows, columns), tuple(rows), tuple(columns), self.dims, self.dtype)

    def layout_without(self, factors: Sequence[Factor]) -> tuple[Factors, Factors]:
        """The other rows and columns, for an operation that needs these factors among the axes."""
        if any(factor.is_batch for factor in factors):
            raise MixesObjects
        rows, columns = (tuple(f for f in group if f not in factors) for group in (self.rows, self.columns))
        if self.columns and not columns:
            columns = tuple(factor for factor in rows if factor.is_fixed)[-1:]
        return tuple(factor for factor in rows if factor not in columns), columns

    def joined(self, factors: Factors) -> tuple[Tensor, Factor]:
        """With neighbouring factors of a dimension as a single one."""
        if any(factor.is_batch for factor in factors) and (len(factors) > 1):
            raise MixesObjects
        if len(factors) < 2:
            return self, factors[0] if factors else Factor(1)
        tensor, one = self, Factor(product(sizes(factors)))
        if any(f in self.stored for f in factors) and not any(
            _holds(g, factors) for g in (self.rows, self.columns)
        ):
            rows, columns = (
                tuple(f for f in group if f not in factors) for group in (self.rows, self.columns)
            )
            wide = all(f.is_fixed for f in factors) and any(f in self.columns for f in factors)
            tensor = (
                self.laid_out(rows, columns + factors) if wide else self.laid_out(rows + factors, columns)
            )
        return tensor.substituted({factors[0]: (one,), **dict.fromkeys(factors[1:], ())}), one


def _holds(group: Factors, run: Factors) -> bool:
    return any(group[start : start + len(run)] == run for start in range(len(group)))


def _refined(a: Sequence[Dim], b: Sequence[Dim]) -> list[Dim] | None:
    """The coarsest sizes into which both can be split, in order."""
    a, b, found = list(a), list(b), []
    while a and b:
        if divided(a[0], b[0]) is None:
            a, b = b, a
        rest = divided(a[0], b[0])
        if rest is None:
            return None
        found.append(b.pop(0))
        a[:1] = [rest] * (rest != 1)
    return found


def aligned(tensors: Sequence[Tensor], labels: Sequence[Sequence[object]]) -> list[Tensor]:
    """The tensors, with the same factors in all the dimensions that have the same label.

    A dimension of size 1 is broadcast. No two labels share a factor.
    """
    found = [t.substituted({factor: (Factor(factor.size),) for factor in t.factors}) for t in tensors]
    for label in dict.fromkeys(label for own in labels for label in own):
        places = [(i, list(own).index(label)) for i, own in enumerate(labels) if label in own]
        sized = [(i, dim) for i, dim in places if found[i].dims[dim]]
        for i, dim in sized[1:]:
            equate(found[i].shape[dim], found[sized[0][0]].shape[sized[0][1]])
        # A dimension along which a tensor only repeats takes whatever factors the others have.
        held = [
            (i, dim)
            for i, dim in sized
            if any(f in found[i].stored or f.is_batch for f in found[i].dims[dim])
        ]
        parts: list[Dim] | None = (
            [*sizes(found[(held or sized)[0][0]].dims[(held or sized)[0][1]])] if sized else []
        )
        for i, dim in held[1:]:
            parts = None if parts is None else _refined(parts, sizes(found[i].dims[dim]))
        if parts is None:
            for i, dim in held:
                found[i] = found[i].joined(found[i].dims[dim])[0]
            parts = [found[held[0][0]].shape[held[0][1]]]
        shared = tuple(map(Factor, parts))
        for i, dim in places:
            tensor = (
                found[i].substituted(_shares(found[i].dims[dim], shared)) if (i, dim) in held else found[i]
            )
            found[i] = tensor.with_dims((*tensor.dims[:dim], shared, *tensor.dims[dim + 1 :]))
    return found


def _shares(coarse: Factors, fine: Factors) -> dict[Factor, Factors]:
    shares, rest = {}, list(fine)
    for factor in coarse:
        count = next(n for n in range(1, len(rest) + 1) if product(sizes(rest[:n])) == factor.size)
        shares[factor], rest = tuple(rest[:count]), rest[count:]
    return shares


def broadcast(*values: Tensor | Array) -> list[Tensor]:
    """As in NumPy."""
    tensors = [Tensor.of(value) for value in values]
    rank = max(tensor.ndim for tensor in tensors)
    return aligned(
        [t.with_dims(((),) * (rank - t.ndim) + t.dims) for t in tensors], [range(rank)] * len(tensors)
    )


def shared_layout(tensors: Sequence[Tensor]) -> tuple[Factors, Factors]:
    """Rows and columns for an operation on aligned tensors, such that the largest need not move."""

    def weight(tensor: Tensor) -> tuple[bool, int]:
        return not tensor.is_constant, largest(product(sizes(tensor.stored)), lambda _: 32)

    ranked = sorted(tensors, key=weight, reverse=True)
    columns: Factors = ()
    taken: set[Factor] = set()
    for tensor in ranked:
        columns = columns or tuple(factor for factor in tensor.columns if factor not in taken)
        taken |= set(tensor.stored)
    rows = tuple(
        f for f in dict.fromkeys(f for t in ranked for f in t.factors) if f in taken and f not in columns
    )
    return ranked[0].rows if set(ranked[0].rows) == set(rows) else rows, columns
