"""Candidates from users' awkward arrays. These are never written to, and unused fields are not touched."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.names import simplified
from nn_core.runtime import records
from nn_core.stats.values import suspects
from nn_core.units import SIGNIFICANT_COUNT, unusual_median
from tauid import derived
from tauid.candidates import Candidates, assemble
from tauid.layout import EVENT, UNITS, spellings

_FLOAT, _INTEGER = np.dtype(np.float32), np.dtype(np.int64)


@dataclass(frozen=True)
class _Plan:
    """How to get some variables from arrays with certain fields, and the sizes of those that have a unit."""

    recipes: Mapping[str, derived.Recipe]
    paths: Mapping[str, records.Path]
    with_units: tuple[str, ...]
    typical: NDArray[np.float64]


def from_awkward(
    array: ak.Array, variables: Iterable[str], optional: Iterable[str] = (), check_units: bool = True
) -> Candidates:
    """Take variables, such as ``TauTracks.d0``, from records under any of their spellings.

    Parameters
    ----------
    array : records of candidates or of events, as uproot reads them or with nested ``tracks`` and
        ``clusters``. It may be sliced, masked or lazy. A masked track or cluster counts as absent.
    variables, optional : those of `optional` that the array lacks are left out
    check_units : whether to refuse values that are plainly not in MeV and mm
    """
    plan = _plan(records.paths(array), tuple(variables), tuple(optional))
    found = records.read(array, tuple(plan.paths.values()))
    branches = {name: found[path] for name, path in plan.paths.items()}
    for name, branch in branches.items():
        if branch.values.dtype != (dtype := _INTEGER if name == EVENT else _FLOAT):
            with np.errstate(over="ignore"):
                branch.values = branch.values.astype(dtype)
    candidates = assemble(plan.recipes, branches)
    if not check_units:
        return replace(candidates, vouched=tuple(candidates.columns))
    columns = [candidates.columns[variable] for variable in plan.with_units]
    for index in suspects(columns, plan.typical, SIGNIFICANT_COUNT, sizes=True):
        unit = UNITS[variable := plan.with_units[index]]
        if median := unusual_median(columns[index], unit.typical, unit.name):
            raise InputError(
                f"{variable} has a median size of {median:.3g}, but in {unit.name} it should lie between "
                f"{unit.typical[0]:g} and {unit.typical[1]:g}. Convert energies to MeV and lengths to mm or, "
                "if they are so already, load the identifier with check_units=False."
            )
    return candidates


@lru_cache(maxsize=64)
def _plan(fields: tuple[records.Path, ...], variables: tuple[str, ...], optional: tuple[str, ...]) -> _Plan:
    paths = defaultdict(list)
    for path in fields:
        paths[simplified("".join(path))].append(path)

    @cache
    def find(variable: str) -> tuple[str, ...]:
        for spelling in spellings(variable):
            if alike := paths.get(simplified(spelling)):
                # Such as nTracks, the prongs, beside ntracks, the length of the list of tracks.
                found = [path for path in alike if ".".join(path) == spelling] or alike
                if len(found) > 1:
                    raise InputError(f"{variable} could be any of {['.'.join(p) for p in found]}; keep one")
                return found[0]
        return ()

    recipes = derived.choose([*variables, *filter(find, optional)], lambda variable: bool(find(variable)))
    needed = derived.ingredients(recipes.values())
    if missing := [variable for variable in needed if not find(variable)]:
        raise InputError(f"the candidates lack {', '.join(missing)}")
    with_units = tuple(variable for variable in recipes if variable in UNITS)
    typical = np.array([UNITS[variable].typical for variable in with_units], float).reshape(-1, 2).T
    return _Plan(recipes, {name: find(name) for name in needed}, with_units, typical)
