"""Gives several tensors the same factors where they are to run together, and a layout that suits them all."""

from collections.abc import Sequence

from nn_core.onnx.importer.signals import equate
from nn_core.onnx.importer.tensor import Factor, Factors, Tensor, among, flattened, sizes, without
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, divided, largest, product

_TYPICAL_LENGTH = 32


def _refined(first: Sequence[Dim], second: Sequence[Dim]) -> list[Dim] | None:
    """The coarsest sizes into which both can be split, in order."""
    a, b, found = list(first), list(second), []
    while a and b:
        if divided(a[0], b[0]) is None:
            a, b = b, a
        rest = divided(a.pop(0), b[0])
        if rest is None:
            return None
        found.append(b.pop(0))
        if rest != 1:
            a.insert(0, rest)
    return found


def _shares(coarse: Factors, fine: Factors) -> dict[Factor, Factors]:
    """The fine factors that make up each coarse one."""
    shares, rest = {}, list(fine)
    for factor in coarse:
        count = next(n for n in range(1, len(rest) + 1) if product(sizes(rest[:n])) == factor.size)
        shares[factor], rest = tuple(rest[:count]), rest[count:]
    return shares


def _varies(tensor: Tensor, axis: int) -> bool:
    return any(factor in tensor.stored or factor.is_batch for factor in tensor.dims[axis])


def _sharing(tensors: Sequence[Tensor], axes: Sequence[int]) -> list[Tensor]:
    """The tensors, with the same factors along one axis of each."""
    pairs = list(zip(tensors, axes, strict=True))
    sized = [tensor.dims[axis] for tensor, axis in pairs if tensor.dims[axis]]
    for dim in sized[1:]:
        equate(product(sizes(dim)), product(sizes(sized[0])))
    # A dimension along which a tensor only repeats takes whatever factors the others have.
    first, *others = [t.dims[axis] for t, axis in pairs if _varies(t, axis)] or sized[:1] or [()]
    parts: Sequence[Dim] | None = sizes(first)
    for dim in others:
        parts = parts and _refined(parts, sizes(dim))
    if parts is None:
        pairs = [(t.joined(t.dims[axis])[0] if _varies(t, axis) else t, axis) for t, axis in pairs]
        parts = [product(sizes(first))]
    shared = tuple(map(Factor, parts))
    return [
        t.substituted(_shares(t.dims[axis], shared)) if _varies(t, axis) else t.with_dim(axis, *shared)
        for t, axis in pairs
    ]


def aligned(tensors: Sequence[Tensor], labels: Sequence[Sequence[object]]) -> list[Tensor]:
    """The tensors, with the same factors in all the dimensions that have the same label.

    A dimension of size 1 is broadcast. No two labels share a factor.
    """
    found = [t.substituted({factor: (Factor(factor.size),) for factor in t.factors}) for t in tensors]
    places: dict[object, dict[int, int]] = {}
    for number, own in enumerate(labels):
        for axis, label in enumerate(own):
            places.setdefault(label, {}).setdefault(number, axis)
    for axes in places.values():
        if len(axes) > 1:
            sharing = _sharing([found[number] for number in axes], list(axes.values()))
            for number, tensor in zip(axes, sharing, strict=True):
                found[number] = tensor
    return found


def broadcast(*values: Tensor | Array) -> list[Tensor]:
    """As in NumPy."""
    tensors = [Tensor.of(value) for value in values]
    rank = max(tensor.ndim for tensor in tensors)
    padded = [tensor.with_dims(((),) * (rank - tensor.ndim) + tensor.dims) for tensor in tensors]
    return aligned(padded, [range(rank)] * len(tensors))


def shared_layout(tensors: Sequence[Tensor]) -> tuple[Factors, Factors]:
    """Rows and columns for an operation on aligned tensors, such that the largest need not move."""

    def weight(tensor: Tensor) -> tuple[bool, int]:
        return not tensor.is_constant, largest(product(sizes(tensor.stored)), lambda _: _TYPICAL_LENGTH)

    ranked = sorted(tensors, key=weight, reverse=True)
    columns: Factors = ()
    stored: Factors = ()
    for tensor in ranked:
        columns = columns or without(tensor.columns, stored)
        stored += without(tensor.stored, stored)
    rows = without(among(dict.fromkeys(flattened(t.factors for t in ranked)), stored), columns)
    return ranked[0].rows if set(ranked[0].rows) == set(rows) else rows, columns
