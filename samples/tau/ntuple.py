"""Tau ntuples, with an entry for each candidate or for each event, and Delphes files as if they were such."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from statistics import mode

import awkward as ak
import numpy as np

from nn_core import InputError
from nn_core.units import expressed, powers
from samples.io.branch_map import BranchMap, load_branch_map
from samples.io.fields import Field
from samples.io.reader import Chunk, find_chunks
from samples.io.sources import FileSpecs, naming
from tauid import derived
from tauid.candidates import Candidates, assemble
from tauid.domains import DOMAINS
from tauid.layout import (
    ETA,
    EVENT,
    INPUT_NAMES,
    MATCHED,
    OUR_UNITS,
    PILEUP,
    PRONGS,
    PT,
    SCALARS,
    UNITS,
    WEIGHT,
    spellings,
    unit_of,
)
from tauid.records import from_awkward

TREES = ("tree", "tautree", "CollectionTree", "Delphes")

#: Every variable that hltml knows by name.
KNOWN = tuple(
    dict.fromkeys(
        [
            *(PT, ETA, PRONGS, PILEUP, EVENT, WEIGHT, MATCHED, *UNITS),
            *(f"{SCALARS}.{name}" for name in ("nTracksIsolation", "truthProng", "truthEtaVis")),
            *(f"{group}.{name}" for group, names in DOMAINS.items() for name in names),
            *derived.ingredients(way for ways in derived.RECIPES.values() for way in ways),
        ]
    )
)


def field(variable: str) -> Field:
    """How the reader finds and checks a variable such as ``TauTracks.d0``."""
    unit = UNITS.get(variable)
    name, typical = (unit.name, unit.typical) if unit else ("", None)
    return Field(
        variable, spellings(variable), name, typical, dtype=np.int64 if variable == EVENT else np.float32
    )


def branch_map(path: str | PathLike[str] | None, variables: Iterable[str] = ()) -> BranchMap:
    """Read ``--branches``, which may speak of the known variables and of these."""
    return load_branch_map(path, map(field, dict.fromkeys([*KNOWN, *variables])))


def is_delphes(chunk: Chunk) -> bool:
    """Whether the candidates must first be built, from Delphes's jets, tracks and towers."""
    return chunk.source.tree == "Delphes"


def _has(chunk: Chunk, variable: str) -> bool:
    return chunk.has(field(variable))


def missing(chunk: Chunk, variables: Iterable[str]) -> list[str]:
    """Those of the variables that the file neither has nor has the ingredients of."""
    there = partial(_has, chunk)
    return [
        name for name, way in derived.choose(variables, there).items() if not all(map(there, way.ingredients))
    ]


def read_chunk(chunk: Chunk, variables: Iterable[str], optional: Iterable[str] = ()) -> Candidates:
    """Read or derive `variables`, and those of `optional` that the file has. No other branch is read."""
    wanted = [PT, PRONGS, *variables]
    if is_delphes(chunk):
        from samples.tau import delphes

        built = delphes.candidates(chunk)
        try:
            return replace(from_awkward(built, wanted, optional, check_units=False), vouched=())
        except InputError as error:
            advice = (
                "Delphes has no hit counts or shower moments: train with --set variables.preset=delphes, "
                "or score with --identifier bdt."
            )
            raise InputError(f"{chunk.source.path}: {error}. {advice}") from None
    there = partial(_has, chunk)
    recipes = derived.choose([*wanted, *(name for name in optional if not missing(chunk, [name]))], there)
    columns = chunk.read(map(field, derived.ingredients(recipes.values())))
    with naming(chunk.source.path):
        candidates = assemble(recipes, columns)
        # A file's first chunk speaks for the file; a later one may be an odd few candidates.
        candidates.require_constituents(3 if chunk.start == 0 else 1000)
    rules = chunk.source.branches.rules
    return replace(
        candidates, vouched=tuple(rule.field for rule in rules if rule.unit == unit_of(rule.field))
    )


def units(branches: BranchMap, variables: Iterable[str]) -> tuple[str, ...]:
    """The energy and the length unit of files: those given for all branches, or else those that most have."""
    found = []
    for ours in OUR_UNITS:
        stated = [branches.unit(field(name)) for name in variables if unit_of(name) == ours]
        usual = expressed(ours, branches.base_units)
        found.append(usual if usual != ours else next(iter(powers(mode([*stated, ours])) or [ours])))
    return tuple(found)


def read(files: FileSpecs, branches: str | PathLike[str] | None = None) -> ak.Array:
    """Read whole files into memory: a record for each candidate, with every known variable that they have."""
    parts = [read_chunk(chunk, (), KNOWN) for chunk in find_chunks(files, TREES, branch_map(branches))]
    return ak.concatenate([part.awkward() for part in parts])


def branches(candidates: ak.Array) -> dict[str, ak.Array]:
    """Candidates as `samples.io.writer.write_tree` takes them, with ``separator="."``."""
    groups = {name: group for group, name in INPUT_NAMES.items() if group != SCALARS}
    return {groups.get(name, f"{SCALARS}.{name}"): candidates[name] for name in candidates.fields}
