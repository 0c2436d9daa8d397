"""Follow the links between the collections of a podio file, all events at once."""

from dataclasses import dataclass

import numpy as np

from flavtag.events import Integers
from nn_core.errors import InputError
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk


def events_of(column: Column) -> Integers:
    """The event of each value."""
    return np.repeat(np.arange(len(column)), np.diff(column.offsets[0]))


def members(chunk: Chunk, owner: str, member: str, target: Column) -> tuple[Integers, Integers]:
    """Expand the ranges ``owner.member_begin`` to ``owner.member_end``, which count within an event.

    Returns
    -------
    owners, rows : (pairs,)
        Rows of the owning collection, ascending, and rows of `target`.
    """
    fields = [Field(f"{owner}.{member}_{end}", dtype=np.int64) for end in ("begin", "end")]
    columns = chunk.read(fields)
    begin, end = (columns[field.name] for field in fields)
    event, counts = events_of(begin), end.values - begin.values
    if np.any((counts < 0) | (begin.values < 0) | (end.values > np.diff(target.offsets[0])[event])):
        raise InputError(
            f"{chunk.source.path}: {fields[1].name} points past the end of its list. The file is damaged."
        )
    first = target.offsets[0][event] + begin.values
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (first - (np.cumsum(counts) - counts))[owners]


@dataclass(frozen=True)
class Relation:
    """A list of links from each object of `owner` to objects of another collection.

    Parameters
    ----------
    number
        Files from before podio 0.17 name the relation's branch by its place in the class, as ``Jet#2``.
    setting
        The setting that names the other collection.
    """

    owner: str
    member: str
    number: int
    setting: str = ""

    def follow(self, chunk: Chunk, target: Column, target_name: str) -> tuple[Integers, Integers]:
        """Rows of the owner, ascending, and the rows of `target` that they link to."""
        fields = [
            Field(
                f"_{self.owner}_{self.member}.{part}", (f"{self.owner}#{self.number}.{part}",), dtype=np.int64
            )
            for part in ("index", "collectionID")
        ]
        columns = chunk.read(fields)
        index, collection = (columns[field.name] for field in fields)
        owners, links = members(chunk, self.owner, self.member, index)
        # A negative index is a link to an object that was not stored.
        stored = index.values[links] >= 0
        owners, links = owners[stored], links[stored]
        event, rows, collections = events_of(index)[links], index.values[links], collection.values[links]
        if np.any(collections != collections[:1]) or np.any(rows >= np.diff(target.offsets[0])[event]):
            raise self.mismatch(chunk, target_name)
        return owners, target.offsets[0][event] + rows

    def mismatch(self, chunk: Chunk, target_name: str) -> InputError:
        """The refusal of links that lead somewhere else."""
        remedy = (
            f" Name the collection that they are in: --set input.{self.setting}=NAME" if self.setting else ""
        )
        return InputError(
            f"{chunk.source.path}: the {self.member} of {self.owner} are not all in {target_name}.{remedy}"
        )
