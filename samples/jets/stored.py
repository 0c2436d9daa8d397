"""The vertex counts, tag inputs and tags that another program has stored with its jets."""

import numpy as np
from numpy.typing import NDArray

from flavtag.results import INPUTS
from nn_core import InputError
from nn_core.stats.values import POSITIVE_SENTINELS, SENTINELS
from samples.io.fields import Field
from samples.io.reader import Chunk

_TAGS = ("BTag", "CTag", "BCTag")


def read_stored(chunk: Chunk, prefix: str, n_jets: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each jet's `INPUTS` and three tags, from the branches that have LCFIVertex's names after a prefix.

    The tags and the vertex count are needed. What is not stored, or is a sentinel, is NaN.
    """
    fields = [Field(prefix + name, required=False) for name in INPUTS] + [
        Field(prefix + name) for name in _TAGS
    ]
    fields[INPUTS.index("NumVertices")] = Field(f"{prefix}NumVertices", (f"{prefix}Vertices",))
    table, columns = np.full((n_jets, len(fields)), np.nan, np.float32), chunk.read(fields)
    for place, field in enumerate(fields):
        if column := columns.get(field.name):
            if column.values.shape != (n_jets,):
                raise InputError(
                    f"{chunk.source.path}: {field.name} has {column.values.size} values for {n_jets} jets"
                )
            table[:, place] = column.values
    table[np.isin(table, SENTINELS + POSITIVE_SENTINELS)] = np.nan
    inputs, tags = np.split(table, [len(INPUTS)], axis=1)
    # LCFIVertex gives -10 to a jet that it cannot tag.
    return inputs, np.where(tags < 0, np.float32(np.nan), tags)
