"""What the evaluate commands share when several models, and scores that the files hold, are compared."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.expressions import evaluate, parse
from nn_core.expressions.syntax import Name
from nn_core.stats.contest import GROUPS
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs
from samples.objects.branches import Branches
from training.splits import scramble


@dataclass(frozen=True)
class Rivals:
    """By the names that a report uses: the models' files, and the expressions of the stored scores."""

    models: dict[str, FileSpec]
    stored: dict[str, str]

    @classmethod
    def of(cls, models: FileSpecs, scores: str | Sequence[str]) -> "Rivals":
        """Each of `scores` is an expression, or ``NAME=EXPRESSION``."""
        files = [models] if isinstance(models, str | PathLike) else list(models)
        stems = [Path(file).stem for file in files]
        names = [
            stem if stems.count(stem) == 1 else fspath(file) for stem, file in zip(stems, files, strict=True)
        ]
        texts = [scores] if isinstance(scores, str) else scores
        named = [re.fullmatch(r"\s*([^=<>!]+?)\s*=(?!=)(.*)", text) or (text, text, text) for text in texts]
        everyone = [*names, *(each[1] for each in named)]
        if twice := [name for name in everyone if everyone.count(name) > 1]:
            raise InputError(f"{twice[0]} is given twice. A score can be named, as in --score NAME=BRANCH.")
        for each in named:
            parse(each[2])
        return cls(dict(zip(names, files, strict=True)), {each[1]: each[2] for each in named})

    def __len__(self) -> int:
        return len(self.models) + len(self.stored)

    @property
    def first(self) -> FileSpec:
        if not self.models:
            raise InputError("no model was given.")
        return next(iter(self.models.values()))

    @property
    def reference(self) -> str:
        """What ratios are taken to: that which runs today, if it is given."""
        return next(iter(self.stored or self.models))

    def read_stored(self, chunk: Chunk, count: int) -> dict[str, NDArray[Any]]:
        """The stored scores of a chunk's `count` objects."""
        branches = Branches(chunk)

        def column(name: Name) -> NDArray[Any]:
            if len(values := branches.column(name).values) != count:
                raise branches.fault(
                    f"{name} has {len(values):,} values for {count:,} objects, not one for each."
                )
            return values

        return {name: np.broadcast_to(evaluate(text, column), count) for name, text in self.stored.items()}


def groups(event: NDArray[np.int64]) -> NDArray[np.int32]:
    """For the jackknife, by event number."""
    return (scramble(event.astype(np.int64).view(np.uint64)) % GROUPS).astype(np.int32)


def concatenated(tables: Iterable[Mapping[Any, NDArray[Any]]]) -> dict[Any, NDArray[Any]]:
    """The columns of all chunks."""
    parts = list(tables)
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
