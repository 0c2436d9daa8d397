"""Turns what callers pass into the flat arrays that the core reads. Inputs are checked here, once."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nn_core.errors import InputError
from nn_core.ops.inputs import Input
from nn_core.ops.node import Array
from nn_core.ragged import Nested, Ragged, offsets_of, same_offsets

# An array, `Ragged`, awkward array or data frame, or a mapping of those by input or by variable name.
Data = Any
Precision = type[np.float32] | type[np.float64]

# Columns are interleaved this many values at a time, so that the rows being filled stay in cache.
_STACKED_VALUES = 1 << 16
_FEW_ROWS = 256


def gather(inputs: Sequence[Input], data: Data, dtype: Precision) -> list[Array | Ragged]:
    """For each input, a C-ordered array of shape (n, F) or a `Ragged`. ``data`` is never written to."""
    arrays = [
        _sequences(node, given, dtype) if node.sequence else _rows(node, given, dtype)
        for node, given in zip(inputs, _shares(inputs, data), strict=True)
    ]
    if len({len(array) for array in arrays}) > 1:
        sizes = {node.name: len(array) for node, array in zip(inputs, arrays, strict=True)}
        raise InputError(f"the inputs differ in their number of objects: {sizes}")
    return arrays


def gather_one(inputs: Sequence[Input], data: Data) -> list[Array | Ragged]:
    """The inputs of one object, of shapes (F,) and (steps, F), as a batch."""
    arrays: list[Array | Ragged] = []
    for node, given in zip(inputs, _shares(inputs, data), strict=True):
        if node.sequence:
            steps = _rows(node, given, np.float32)
            arrays.append(Ragged(steps, [0, len(steps)]))
            continue
        row = _numbers(node, _columns(node, given) or given, np.float32)
        if row.shape != (node.width,):
            raise InputError(f"input {node.name!r} has shape {row.shape}; one object has ({node.width},)")
        arrays.append(_rows(node, row[None], np.float32))
    return arrays


def _shares(inputs: Sequence[Input], data: Data) -> Iterator[Data]:
    """The part of ``data`` that belongs to each input."""
    data = _unwrapped(inputs, data)
    names = names_in(data)
    if names is None and len(inputs) > 1:
        raise InputError(f"the model has several inputs: pass a mapping with {[i.name for i in inputs]}")
    for node in inputs:
        if names is not None and node.name in names and not _means_variable(node, data, names):
            yield _unwrapped([node], data[node.name])
        elif names is None or set(node.variables) & set(names):
            yield data
        else:
            raise InputError(f"found {_some(names)}, but neither {node.name!r} nor {_some(node.variables)}")


def _unwrapped(inputs: Sequence[Input], data: Data) -> Data:
    """An awkward array as `Nested` numbers, in a dict for each record. A field that is not needed is None."""
    if (ak := sys.modules.get("awkward")) is None or not isinstance(data, ak.Array):
        return data
    from nn_core.runtime import records

    needed, paths = {name for node in inputs for name in (node.name, *node.variables)}, records.paths(data)
    try:
        found = records.read(data, tuple(filter(needed.issuperset, paths)))
    except (TypeError, ValueError):  # The slower way finds the words for it.
        return data
    if not all(leaf.plain for leaf in found.values()):
        return data
    root: dict[str, Data] = {}
    for path in paths:
        *above, name = "", *path
        record = root
        for parent in above:
            record = record.setdefault(parent, {})
        record[name] = found.get(path)
    return root.get("", data)


def _means_variable(node: Input, data: Data, names: list[Any]) -> bool:
    """Whether the input's name is there as one of its own variables, among the others."""
    if node.name not in node.variables or not set(node.variables) <= set(names):
        return False
    return node.width > 1 or getattr(data[node.name], "ndim", 1) <= 1 + node.sequence


def _some(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "") or "nothing"


def _is_awkward(data: Data) -> bool:
    return (ak := sys.modules.get("awkward")) is not None and isinstance(data, ak.Array | ak.Record)


def names_in(data: Data) -> list[Any] | None:
    """The keys of anything with named columns."""
    if type(data) is dict:
        return list(data)
    if isinstance(data, np.ndarray):
        return list(data.dtype.names) if data.dtype.names else None
    if _is_awkward(data):
        return list(data.fields) or None
    return list(data.keys()) if hasattr(data, "keys") else None


def _columns(node: Input, data: Data) -> list[Data] | None:
    """The input's variables, if ``data`` has names. No other field is touched, so lazy ones stay unread."""
    names = names_in(data)
    if names is None:
        return None
    if missing := [name for name in node.variables if name not in names]:
        raise InputError(f"input {node.name!r} lacks {_some(missing)}; found {_some(names)}")
    if len(set(node.variables)) < node.width:
        raise InputError(f"the variables of {node.name!r} share names: pass an array with columns in order")
    return [_unwrapped((), data[name]) for name in node.variables]


def _numbers(node: Input, data: Data, dtype: Precision) -> Array:
    """A NumPy array, with NaN for what is missing."""
    try:
        if type(data) is Nested:
            data = data.regular()
        if type(data) is np.ndarray and data.dtype == dtype:
            return data
        if _is_awkward(data):
            data = data.to_numpy(allow_missing=True)
        with np.errstate(over="ignore"):
            if isinstance(data, np.ma.MaskedArray):
                return np.asarray(np.ma.filled(data.astype(dtype), np.nan))
            return np.asarray(data, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"input {node.name!r} is not a regular array of numbers: {error}") from None


def _rows(node: Input, data: Data, dtype: Precision) -> Array:
    if type(data) is np.ndarray and data.dtype == dtype:
        rows = data
    elif (columns := _columns(node, data)) is not None:
        rows = _stack(node, [_numbers(node, column, dtype) for column in columns])
    else:
        rows = _numbers(node, data, dtype)
    if rows.shape == (0,):
        rows = rows.reshape(0, node.width)
    if rows.ndim != 2 or rows.shape[1] != node.width:
        expected = f"({'steps' if node.sequence else 'n'}, {node.width}), for {_some(node.variables)}"
        raise InputError(f"input {node.name!r} has shape {rows.shape}; expected {expected}")
    return rows if rows.flags.carray else np.require(rows, requirements=["C", "A"])


def _stack(node: Input, columns: list[Array]) -> Array:
    if any(column.shape != (columns[0].size,) for column in columns):
        raise InputError(f"the variables of {node.name!r} must each hold one number for every row")
    return stack(columns, columns[0].dtype.type)


def stack(columns: Sequence[Array], dtype: Precision = np.float32) -> Array:
    """Columns of one length, side by side: shape (n, F)."""
    if len(columns[0]) <= _FEW_ROWS:
        return np.array(columns, dtype).T.copy()
    rows = np.empty((len(columns[0]), len(columns)), dtype)
    block = max(_STACKED_VALUES // len(columns), 1024)
    for start in range(0, len(rows), block):
        for index, column in enumerate(columns):
            rows[start : start + block, index] = column[start : start + block]
    return rows


def _sequences(node: Input, data: Data, dtype: Precision) -> Ragged:
    if isinstance(data, Ragged):
        values = _rows(node, data.values, dtype)
        return data if values is data.values else Ragged(values, data.offsets)
    if (columns := _columns(node, data)) is None:
        steps, offsets = _flatten(node, data)
        return Ragged(_rows(node, steps, dtype), offsets)
    flat = [_flatten(node, column) for column in columns]
    for name, (_, offsets) in zip(node.variables, flat, strict=True):
        if not same_offsets(offsets, flat[0][1]):
            raise InputError(f"in {node.name!r}, {name!r} and {node.variables[0]!r} differ in their lengths")
    return Ragged(_stack(node, [_numbers(node, steps, dtype) for steps, _ in flat]), flat[0][1])


def _flatten(node: Input, data: Data) -> tuple[Data, Array]:
    """All steps, and where each object's start. A missing list becomes one missing step."""
    if type(data) is Nested and data.offsets:
        return Nested(data.values, data.offsets[1:]), data.offsets[0]
    if type(data) is Nested:
        data = data.values
    if isinstance(data, np.ndarray) and data.ndim > 1:
        steps = data.reshape(len(data) * data.shape[1], *data.shape[2:])
        return steps, np.arange(len(data) + 1) * data.shape[1]
    import awkward as ak

    try:
        lists = data if _is_awkward(data) else ak.from_iter(data)
        if len(lists) == 0:
            return [], np.zeros(1, np.int64)
        counts = ak.num(lists, axis=1).to_numpy(allow_missing=True)
        steps = ak.flatten(lists, axis=1)
    except (TypeError, ValueError, IndexError):
        raise InputError(
            f"input {node.name!r} is a sequence: pass a Ragged, or a list for each object"
        ) from None
    if not np.ma.is_masked(counts):
        return steps, offsets_of(counts)
    sizes = counts.filled(1)
    present = ~np.repeat(counts.mask, sizes)
    return steps[ak.mask(np.cumsum(present) - 1, present)], offsets_of(sizes)
