"""An ONNX tensor as a node of our graph, and the map from its dimensions to that node's axes and columns.

Each dimension is a product of factors. Transposing, reshaping and broadcasting only regroup factors, so they
cost nothing; values move only when an operation needs other factors in the columns.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.attempt import current
from nn_core.onnx.importer.limits import MAX_CONSTANT, MAX_RANK, MAX_ROWS, MAX_SIZES, MAX_VALUES, MAX_WIDTH
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.ops import Node
from nn_core.ops.node import Array
from nn_core.ops.sizes import OBJECTS, Dim, largest, lengths_in, product, sizes_among
from nn_core.rewrites.simplify import simplified, unspread

FLOAT, INTEGER, BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)


@dataclass(frozen=True, eq=False)
class Factor:
    """A part of a dimension. Tensors that share one run along it together."""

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


def without(factors: Iterable[Factor], others: Sequence[Factor]) -> Factors:
    return tuple(factor for factor in factors if factor not in others)


def among(factors: Iterable[Factor], others: Sequence[Factor]) -> Factors:
    return tuple(factor for factor in factors if factor in others)


def flattened(dims: Iterable[Factors]) -> Factors:
    return tuple(factor for dim in dims for factor in dim)


def _held_values(node: Node) -> int:
    arguments = node.arguments().values()
    return sum(
        np.size(x) if isinstance(x, np.ndarray) else 4 * len(x)
        for x in arguments
        if isinstance(x, np.ndarray | tuple)
    )


def made(node: Node) -> Node:
    """The node, checked against the limits and simplified. Every node of an import goes through here."""
    if OBJECTS in lengths_in(sizes_among(node.arguments().values())):
        raise MixesObjects
    rows = largest(product(node.axes), lambda _: 1)
    within(node.width, MAX_WIDTH, "columns in one tensor")
    within(rows, MAX_ROWS, "rows in one tensor")
    within(rows * node.width, MAX_VALUES, "values in one tensor")
    simpler = simplified(node)
    read = sum(x.values.size for x in map(unspread, node.sources) if isinstance(x, ops.Constant))
    is_new = simpler not in node.sources
    current().budget.spend(steps=1, values=(_held_values(simpler) + read // 8) * is_new)
    return simpler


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
        within(max(self.ndim, len(self.factors)), MAX_RANK, "dimensions in one tensor")
        if any(isinstance(factor.size, int) and factor.size < 1 for factor in self.factors):
            raise LoadError("it has a tensor with no values")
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
            within(value.size, MAX_SIZES, "sizes in one list")
            entries = [made(ops.Range((), entry)) for entry in value.ravel()]
            own = tuple(factor for (factor,) in dims)
            return cls(made(ops.Concat(tuple(entries))), (), own, dims, getattr(value, "kind", INTEGER))
        if value.dtype.kind not in "biuf":
            raise LoadError(f"tensors of {value.dtype} are not supported")
        stored = []
        for axis, (factor,) in enumerate(dims):
            first = value[(slice(None),) * axis + (slice(1),)]
            if value.strides[axis] == 0 or (value == first).all():
                value = first
            else:
                stored.append(factor)
        with np.errstate(over="ignore"):
            values = value.reshape(fixed(sizes(stored)) or 1).astype(np.float32)
        current().budget.spend(values=values.size)
        return cls(ops.Constant(values), tuple(stored[:-1]), tuple(stored[-1:]), dims, value.dtype)

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(product(sizes(dim)) for dim in self.dims)

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def factors(self) -> Factors:
        return flattened(self.dims)

    @property
    def stored(self) -> Factors:
        return self.rows + self.columns

    @property
    def is_constant(self) -> bool:
        return isinstance(unspread(self.node), ops.Constant) and all(f.is_fixed for f in self.stored)

    def values(self, factors: Sequence[Factor]) -> Array:
        """Of a constant, with an axis for each of these factors."""
        shape = fixed(sizes(factors))
        within(math.prod(shape), MAX_CONSTANT, "values in one constant")
        node = self.arranged(among(factors, self.stored), ())
        constant = unspread(node)
        if not isinstance(constant, ops.Constant):
            raise LoadError("a size or a weight that is computed when the model runs is not supported")
        values = constant.values[..., 0]
        if isinstance(node, ops.Spread):
            values = values.transpose([axis for axis in node.origins if axis is not None])
            values = np.expand_dims(values, [i for i, axis in enumerate(node.origins) if axis is None])
        repeated = [axis for axis, factor in enumerate(factors) if factor not in self.stored]
        return np.broadcast_to(np.expand_dims(values, repeated), shape)

    def with_parts(self, parts: Iterable[Tensor]) -> Tensor:
        """Any further change forgets them again."""
        tensor = replace(self)
        object.__setattr__(tensor, "parts", tuple(parts))
        return tensor

    def with_dim(self, axis: int, *factors: Factor) -> Tensor:
        return self.with_dims((*self.dims[:axis], factors, *self.dims[axis + 1 :]))

    def with_dims(self, dims: Iterable[Factors]) -> Tensor:
        return replace(self, dims=tuple(dims))

    def substituted(self, changes: Mapping[Factor, Factors]) -> Tensor:
        """With some factors split, or given another identity."""

        def new(factors: Factors) -> Factors:
            return tuple(part for factor in factors for part in changes.get(factor, (factor,)))

        return Tensor(self.node, new(self.rows), new(self.columns), tuple(map(new, self.dims)), self.dtype)

    def arranged(self, rows: Sequence[Factor], columns: Sequence[Factor], narrow: bool = False) -> Node:
        """The node with exactly these axes and columns. If ``narrow``, one column stands for equal ones."""
        node, own_rows, own_columns = made(ops.Reshape(self.node, sizes(self.rows))), self.rows, self.columns
        within(math.prod(fixed(sizes(columns))), MAX_WIDTH, "columns in one tensor")
        if set(among(columns, self.stored)) != set(self.columns):
            own_rows, own_columns = among(rows, self.stored), among(columns, self.stored)
            order = tuple(map(self.stored.index, own_rows + own_columns))
            node = made(ops.Rearrange(node, fixed(sizes(self.columns)), order, len(own_rows)))
        if own_columns != tuple(columns) and (own_columns or not narrow):
            node = made(ops.Select(node, _column_places(own_columns, columns)))
        origins = tuple(own_rows.index(factor) if factor in own_rows else None for factor in rows)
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
        rows, columns = without(self.rows, factors), without(self.columns, factors)
        if self.columns and not columns:
            columns = tuple(factor for factor in rows if factor.is_fixed)[-1:]
        return without(rows, columns), columns

    def joined(self, factors: Factors) -> tuple[Tensor, Factor]:
        """With neighbouring factors of a dimension as a single one."""
        if any(factor.is_batch for factor in factors) and len(factors) > 1:
            raise MixesObjects
        if len(factors) < 2:
            return self, factors[0] if factors else Factor(1)
        tensor, one = self, Factor(product(sizes(factors)))
        if among(factors, self.stored) and not (_holds(self.rows, factors) or _holds(self.columns, factors)):
            rows, columns = without(self.rows, factors), without(self.columns, factors)
            if all(factor.is_fixed for factor in factors) and among(factors, self.columns):
                tensor = self.laid_out(rows, columns + factors)
            else:
                tensor = self.laid_out(rows + factors, columns)
        return tensor.substituted({factors[0]: (one,), **dict.fromkeys(factors[1:], ())}), one


def _column_places(held: Factors, wanted: Sequence[Factor]) -> tuple[int, ...]:
    """For each column of the wanted factors, its place among those that are held."""
    shape = fixed(sizes(held))
    places = (
        np.arange(math.prod(shape)).reshape(shape).transpose([held.index(f) for f in among(wanted, held)])
    )
    places = np.expand_dims(places, [axis for axis, factor in enumerate(wanted) if factor not in held])
    return tuple(np.broadcast_to(places, fixed(sizes(wanted))).ravel().tolist())


def _holds(group: Factors, run: Factors) -> bool:
    return any(group[start : start + len(run)] == run for start in range(len(group)))
