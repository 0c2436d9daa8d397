"""The objects of a chunk: the value of any expression for each of them, or for each of their constituents."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import Ragged
from nn_core.expressions import evaluate, parse
from nn_core.expressions.syntax import Name, names
from nn_core.ragged import offsets_of
from nn_core.runtime.arrays import stack
from samples.io.column import Column
from samples.io.reader import Chunk
from samples.objects.branches import Branches, Integers, entries, looked_up, owners
from samples.objects.layout import Constituents

Values = NDArray[Any]


class Objects:
    """Arrays have a row for each object, in file order. Without a collection, each entry is one."""

    def __init__(self, chunk: Chunk, collection: str | None) -> None:
        self.chunk, self.collection, self.branches = chunk, collection, Branches(chunk)
        self.depth = int(collection is not None)
        """The levels of lists in a branch that has one value for each object."""

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def offsets(self) -> Integers:
        """Where the objects of each entry start."""
        if (name := self.collection) is None:
            return np.arange(len(self.chunk) + 1)
        members = sorted(filter(self.owns, self.chunk.names), key=lambda b: (b[-2:].lower() != "pt", len(b)))
        for branch in members:
            if (column := self.branches.column(Name(branch))).depth:
                return column.offsets[0]
        raise self.branches.fault(
            f"has no lists of a collection {name!r}, such as {name}_pt. Name another under objects, or leave"
            " that key out if each entry is one object."
        )

    @cached_property
    def entry(self) -> Integers:
        """Of each object, counted from the start of the chunk."""
        return owners(self.offsets)

    def owns(self, branch: str) -> bool:
        """Whether a branch is named as one of the objects' collection."""
        return bool(self.depth and self._prefix.match(branch))

    @cached_property
    def _prefix(self) -> re.Pattern[str]:
        """``Tau_pt`` and not ``TauProd_pt``; but ``tauPt`` in a file that has no separators."""
        name = re.escape(self.collection or "")
        separated = re.compile(rf"{name}(Aux(Dyn)?)?[._]\w", re.IGNORECASE)
        return separated if any(map(separated.match, self.chunk.names)) else re.compile(name, re.IGNORECASE)

    def variable(self, name: Name) -> Values:
        """A branch of the objects or of their entries, in the file's own type."""
        column = self.branches.column(name)
        if column.depth == 0:
            return column.values[self.entry] if self.depth else column.values
        if column.depth > self.depth:
            other = "" if self.depth else ", name its collection under objects"
            raise self.branches.fault(
                f"{name} has a list where one value for each object is needed. Use it in a sequence{other},"
                f" or take one element, as in {name}[0]."
            )
        self.branches.require_aligned(name, column.offsets[0], self.collection, self.offsets)
        return column.values

    def values(self, text: str) -> Values:
        """An expression for each object. A bare branch keeps its type, which event numbers need."""
        return _values(text, self.variable, len(self))

    def rows(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Expressions side by side, shape (n, F)."""
        return _table(list(map(self.values, texts)))


class Steps:
    """One sequence. Its rows are those of the nested lists, of the flat collection or of the link table."""

    def __init__(self, objects: Objects, name: str, settings: Constituents) -> None:
        self._objects, self._branches, self._name, self._settings = objects, objects.branches, name, settings
        self._index, self._link = (_name(branch) for branch in (settings.index, settings.link))
        # TauProd_, of TauProd_tauIdx
        self._table = re.sub(r"[^._]*$", "", self._index.branch).casefold() if self._index else ""

    def holds(self, name: Name) -> bool:
        """Whether a variable has a value for each constituent, rather than for each object or entry."""
        depth, branch = self._branches.column(name).depth, _aligned_with(name)
        if depth != 1 or not self._objects.depth:
            return depth > self._objects.depth
        is_flat = bool(self._index or self._link or self._settings.shared)
        return is_flat and (self._in_table(branch) or not self._objects.owns(branch))

    def table(self, texts: Sequence[str], sort_by: str | None = None) -> Ragged:
        """Expressions for each constituent, in file order or by falling `sort_by`."""
        used = (name for text in texts for name in names(parse(text)))
        lead = self._index or self._link or next(filter(self.holds, used), None)
        if lead is None:
            raise self._branches.fault(
                f"no variable of the sequence {self._name} has a list for each object. For a flat collection,"
                " name the branch that points to the objects, as in 'index: TauProd_tauIdx', or give each"
                " object all of it with 'shared: true' and select with `where`."
            )
        shape = self._branches.column(lead)
        owner, source = self._pairs(lead, shape) if self._settings.shared else (self._owner(lead, shape), ...)

        def variable(name: Name) -> Values:
            if self.holds(name):
                return self._along(name, lead, shape)[source]
            # The extra element is that of the rows which belong to no object.
            return np.append(self._objects.variable(name), np.float32(np.nan))[owner]

        kept = owner >= 0
        if self._link:
            kept &= self._along(self._link, lead, shape) >= 0
        if self._settings.where:
            kept &= np.abs(_values(self._settings.where, variable, len(owner))) > 0
        rows = np.flatnonzero(kept)
        rows = rows[np.argsort(owner[rows], kind="stable")]
        values = _table([_values(text, variable, len(owner))[rows] for text in texts])
        steps = Ragged(values, offsets_of(np.bincount(owner[rows], minlength=len(self._objects))))
        return steps.by_falling(_values(sort_by, variable, len(owner))[rows]) if sort_by else steps

    def _pairs(self, lead: Name, shape: Column) -> tuple[Integers, Integers]:
        """Each object with each row of its entry."""
        if shape.depth != 1 or not self._objects.depth:
            raise self._branches.fault(f"{lead} is no flat collection beside objects, so it is not shared.")
        starts, counts = (x[self._objects.entry] for x in (shape.offsets[0], np.diff(shape.offsets[0])))
        owner = owners(offsets := offsets_of(counts))
        return owner, (starts - offsets[:-1])[owner] + np.arange(len(owner))

    def _owner(self, lead: Name, shape: Column) -> Integers:
        """The object of each row, or -1."""
        objects, wanted = self._objects, 1 if self._index else self._objects.depth + 1
        if shape.depth != wanted or (self._index and not objects.depth):
            need = (
                "objects, and a list for each entry" if self._index else "a list for each object, or an index"
            )
            raise self._branches.fault(
                f"{lead} cannot lay out the sequence {self._name}, which needs {need}."
            )
        if not self._index:
            if objects.depth:
                self._branches.require_aligned(lead, shape.offsets[0], objects.collection, objects.offsets)
            return owners(shape.offsets[-1])
        entry = entries(shape)
        beyond = np.flatnonzero(shape.values >= np.diff(objects.offsets)[entry])
        if len(beyond):
            raise self._branches.fault(
                f"in entry {objects.chunk.start + entry[beyond[0]]}, {lead} points beyond the last of"
                f" {objects.collection}. It is an index into another collection, or a skim removed"
                " objects without renumbering it."
            )
        return np.where(
            shape.values >= 0, objects.offsets[entry] + np.nan_to_num(shape.values).astype(np.int64), -1
        )

    def _along(self, name: Name, lead: Name, shape: Column) -> Values:
        """A constituent's variable, for each row."""
        column = self._branches.column(name)
        if column.depth == 1 and name != self._link and (link := self._link_to(_aligned_with(name))):
            return looked_up(column, entries(shape), self._along(link, lead, shape))
        for level in range(max(column.depth, shape.depth)):
            own, other = (
                each.offsets[level] if level < each.depth else np.empty(0, int) for each in (column, shape)
            )
            self._branches.require_aligned(name, own, lead, other)
        return column.values

    def _in_table(self, branch: str) -> bool:
        is_own = self._table[:-1] == (self._objects.collection or "").casefold()
        return bool(self._table) and not is_own and branch.casefold().startswith(self._table)

    def _link_to(self, branch: str) -> Name | None:
        """NanoAOD calls the link from JetPFCands to PFCands JetPFCands_pFCandsIdx."""
        if self._in_table(branch):
            return None
        usual = f"{self._table}{branch.partition('_')[0]}Idx"
        return self._link or (Name(usual) if self._table and self._objects.chunk.has(usual) else None)


def _name(branch: str | None) -> Name | None:
    return next(names(parse(branch))) if branch else None


def _aligned_with(name: Name) -> str:
    """The branch whose collection a variable belongs to: for ``GenPart_pt[Tau_genPartIdx]``, the index."""
    return _aligned_with(name.index) if isinstance(name.index, Name) else name.branch


def _values(text: str, variable: Callable[[Name], Values], count: int) -> Values:
    expression = parse(text)
    return (
        variable(expression)
        if isinstance(expression, Name)
        else np.broadcast_to(evaluate(text, variable), count)
    )


def _table(columns: Sequence[Values]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # a double too large for a float costs its object alone
        return stack(columns)
