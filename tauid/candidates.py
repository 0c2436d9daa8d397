"""Tau candidates as flat columns: the one form that files and awkward arrays are both brought into."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Ragged
from nn_core.ops import Input
from nn_core.ops.node import Array
from nn_core.ragged import Nested, Offsets, offsets_of, same_offsets
from nn_core.runtime.arrays import stack
from nn_core.stats.values import wrapped
from nn_core.units import factor
from tauid.derived import Recipe
from tauid.layout import (
    CLASSES,
    CLUSTERS,
    INPUT_NAMES,
    LEADING,
    PRONGS,
    PT,
    SCALARS,
    ProngClass,
    group_of,
    name_of,
    unit_of,
)

_ANGLES = [f"{group}.dPhi" for group in INPUT_NAMES]


@dataclass(frozen=True)
class Candidates:
    """Some variables of n candidates.

    Attributes
    ----------
    columns : by variable, such as ``TauTracks.d0``, a value for each candidate or for each constituent
    offsets : for ``TauTracks`` and ``TauClusters``, where each candidate's constituents start; shape (n + 1,)
    nesting : the offsets of the lists that the candidates came in; empty if there was one to an entry
    vouched : the variables whose values the user has said are right, however odd they look
    """

    columns: Mapping[str, NDArray[Any]]
    offsets: Mapping[str, Offsets]
    nesting: tuple[Offsets, ...] = ()
    vouched: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[PT])

    @property
    def entry(self) -> NDArray[np.int64]:
        """The entry that each candidate came from."""
        return _owners(self.nesting, 0) if self.nesting else np.arange(len(self))

    @property
    def prong_class(self) -> NDArray[np.int64]:
        """The index of each candidate's class in `tauid.layout.CLASSES`; -1 if nTracks is no count."""
        return np.asarray(sum(self.columns[PRONGS] >= least for least in range(3)) - 1)

    def by_class(self, chosen: NDArray[np.bool_]) -> dict[ProngClass, NDArray[np.intp]]:
        """The rows of the `chosen` candidates of each prong class."""
        category = self.prong_class
        return {prongs: np.flatnonzero(chosen & (category == index)) for index, prongs in enumerate(CLASSES)}

    def inputs(self, nodes: Mapping[str, Input]) -> dict[str, NDArray[np.float32] | Ragged]:
        """What a model takes, in its units. Scalars that were not read are NaN, and such sequences empty."""
        arrays: dict[str, NDArray[np.float32] | Ragged] = {}
        for group, name in INPUT_NAMES.items():
            if name not in nodes:
                continue
            (variables, scales), held = _layout(group, nodes[name]), self.columns
            if (offsets := self.offsets.get(group)) is None and group != SCALARS:
                offsets, held = np.zeros(len(self) + 1, np.int64), {}
            size = len(self) if offsets is None else offsets[-1]
            rows = stack(
                [held[name] if name in held else np.full(size, np.nan, np.float32) for name in variables]
            )
            for place, scale in scales:
                rows[:, place] /= scale
            arrays[name] = rows if offsets is None else Ragged(rows, offsets)
        return arrays

    def awkward(self) -> ak.Array:
        """A record for each candidate, with its ``tracks`` and ``clusters`` as lists of records."""
        groups: dict[str, dict[str, Any]] = {group: {} for group in (SCALARS, *self.offsets)}
        for variable, values in self.columns.items():
            groups[group_of(variable)][name_of(variable)] = values
        for group, offsets in self.offsets.items():
            groups[SCALARS][INPUT_NAMES[group]] = ak.unflatten(ak.zip(groups[group]), np.diff(offsets))
        return ak.zip(groups[SCALARS], depth_limit=1)

    def require_constituents(self, least: int) -> None:
        """Refuse `least` or more candidates of which none has usable tracks, or none usable clusters.

        That is a fault of whoever wrote them, and the BDT taking over would hide it.
        """
        for group, offsets in self.offsets.items() if len(self) >= least else ():
            expected = len(self) if group == CLUSTERS else np.count_nonzero(self.columns[PRONGS] > 0)
            if expected < least:
                continue
            remedy = "Mend the ntuple, or choose the BDT (--identifier bdt), which does without."
            if offsets[-1] == 0:
                what = f"all {len(self)} candidates have an empty list of {INPUT_NAMES[group]}"
                raise InputError(f"{what} ({LEADING[group]}). {remedy}")
            for variable, values in self.columns.items():
                if group_of(variable) == group and np.isnan(values[0]) and np.isnan(values).all():
                    raise InputError(f"{variable} is NaN for all {len(self)} candidates. {remedy}")


@lru_cache(maxsize=32)
def _layout(group: str, node: Input) -> tuple[list[str], list[tuple[int, float]]]:
    """The variables of an input, and the place and the size of each unit that is not ours."""
    variables = [f"{group}.{name}" for name in node.variables]
    scales = (factor(column.unit, unit_of(v)) or 1 for column, v in zip(node.columns, variables, strict=True))
    return variables, [(place, scale) for place, scale in enumerate(scales) if scale != 1]


def assemble(recipes: Mapping[str, Recipe], branches: Mapping[str, Nested]) -> Candidates:
    """Work out variables from the branches that hold their ingredients.

    The entries may be candidates or events. ``TauJets.pt`` tells which, so it must be among the branches.
    """
    nesting = branches[PT].flat().offsets
    flat: dict[str, NDArray[Any]] = {}
    offsets: dict[str, Offsets] = {}
    firsts: dict[str, str] = {}
    sound: dict[str, tuple[Offsets, ...]] = {}  # The fields of a record have the very same offsets.
    for variable, branch in branches.items():
        group, values = group_of(variable), branch.values
        if sound.get(group) is branch.offsets and type(values) is np.ndarray and values.ndim == 1:
            flat[variable] = values
            continue
        branch = branch.flat()
        levels, values = branch.offsets, branch.values
        shared = group == SCALARS and len(levels) < len(nesting)  # such as mu, once for the event
        if not shared and len(levels) != len(nesting) + (group != SCALARS):
            expected = "one number" if group == SCALARS else "a list of numbers"
            raise InputError(f"{variable} should hold {expected} for each value of {PT}, and does not.")
        first = firsts.setdefault(group, variable)
        if nesting and not all(map(same_offsets, levels, nesting)):
            raise InputError(f"{variable} and {PT} differ in their number of candidates.")
        if group != SCALARS and not same_offsets(offsets.setdefault(group, levels[-1]), levels[-1]):
            raise InputError(f"{variable} and {first} differ in their number of {INPUT_NAMES[group]}.")
        if type(values) is not np.ndarray:
            values = np.ma.filled(values, np.nan if values.dtype.kind == "f" else 0)
        flat[variable] = values[_owners(nesting, len(levels))] if shared else values
        if not shared:
            sound[group] = levels

    def ingredient(name: str, group: str) -> Array:
        return flat[name] if group_of(name) == group else np.repeat(flat[name], np.diff(offsets[group]))

    with np.errstate(all="ignore"):  # a broken value gives NaN, which costs that candidate alone
        columns = {
            variable: flat[variable]
            if variable in recipe.ingredients
            else recipe.combine(*(ingredient(name, group_of(variable)) for name in recipe.ingredients))
            for variable, recipe in recipes.items()
        }
    columns |= {name: wrapped(columns[name]) for name in _ANGLES if name in columns}
    for group in offsets:
        if (leading := branches[firsts[group]].values).ndim == 1 and type(leading) is np.ndarray:
            continue
        members = [branch.values for name, branch in branches.items() if group_of(name) == group]
        if members[0].ndim > 1 and LEADING[group] in columns:  # arrays of fixed size end in padding
            present = columns[LEADING[group]] > 0
        elif all(map(np.ma.is_masked, members)):
            present = ~np.all([np.ma.getmaskarray(values).reshape(-1) for values in members], axis=0)
        else:
            continue
        offsets[group] = offsets_of(present)[offsets[group]]
        columns |= {name: values[present] for name, values in columns.items() if group_of(name) == group}
    return Candidates(columns, offsets, nesting)


def _owners(nesting: tuple[Offsets, ...], level: int) -> NDArray[np.int64]:
    """For each innermost item, the index of the list at `level` that holds it."""
    owners = np.arange(len(nesting[level]) - 1)
    for offsets in nesting[level:]:
        owners = np.repeat(owners, np.diff(offsets))
    return owners
