"""A chunk's branches by the names that expressions give them."""

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.expressions.syntax import Name
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk

Integers = NDArray[np.int64]


def owners(offsets: Integers) -> Integers:
    """For each element, the list that it is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def entries(column: Column) -> Integers:
    """For each value, the entry that it is in."""
    entry = np.arange(len(column))
    for offsets in column.offsets:
        entry = np.repeat(entry, np.diff(offsets))
    return entry


def looked_up(column: Column, lists: Integers, places: NDArray[np.generic]) -> NDArray[np.floating]:
    """Elements of the innermost `lists` of a column; NaN where there is no such element."""
    starts = column.offsets[-1][lists]
    inside = np.greater_equal(places, 0) & np.less(places, column.offsets[-1][lists + 1] - starts)
    values = np.full(len(lists), np.nan, np.promote_types(column.values.dtype, np.float32))
    values[inside] = column.values[starts[inside] + places[inside].astype(np.int64)]
    return values


class Branches:
    """Reads each branch once, in the file's own type."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk
        self._columns: dict[Name, Column] = {}

    def column(self, name: Name) -> Column:
        if name not in self._columns:
            self._columns[name] = self._read(name.branch) if name.index is None else self._indexed(name)
        return self._columns[name]

    def require_aligned(self, name: Name, offsets: Integers, other: object, expected: Integers) -> None:
        """Refuse lists that differ in length from those of `other`."""
        if not np.array_equal(offsets, expected):
            raise self.fault(
                f"the lists of {name} and of {other} differ in length, so the two do not describe the same"
                " things. Constituents in a flat collection need a sequence with an index, such as"
                " 'index: TauProd_tauIdx'; a matched collection is read as in GenPart_pt[Tau_genPartIdx]."
            )

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.chunk.source.path}: {cause}")

    def _read(self, branch: str) -> Column:
        if "Aux" in branch and branch.endswith(("Link", "Links")):
            return self._element_links(branch)
        column = self.chunk.read([Field(branch, dtype=None)])[branch]
        values, offsets = column.values, list(column.offsets)
        while values.ndim > 1:  # arrays of a fixed size are lists like any other
            offsets.append(values.shape[1] * np.arange(len(values) + 1))
            values = values.reshape(-1, *values.shape[2:])
        return Column(values, tuple(offsets))

    def _element_links(self, branch: str) -> Column:
        """ATLAS's links as indices. Those whose target was thinned away have no key, and become -1."""
        links = self.chunk.objects(branch)
        parts = {field.rpartition(".")[2]: links[field] for field in links.fields}
        if not parts:
            return Column.of(links)
        return Column.of(
            ak.where(parts["m_persKey"] != 0, ak.values_astype(parts["m_persIndex"], np.int64), -1)
        )

    def _indexed(self, name: Name) -> Column:
        column = self.column(Name(name.branch))
        if isinstance(name.index, Name) and column.depth == 1:
            index = self.column(name.index)
            return Column(looked_up(column, entries(index), index.values), index.offsets)
        if isinstance(name.index, int) and column.depth:
            lists = np.arange(len(column.offsets[-1]) - 1)
            return Column(looked_up(column, lists, np.full(len(lists), name.index)), column.offsets[:-1])
        raise self.fault(f"{name.branch} does not hold a list for each entry, so {name} has no meaning.")
