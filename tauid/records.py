"""Candidates from users' awkward arrays. These are never written to, and unused fields are not touched."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import getitem
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.names import simplified
from nn_core.units import unusual_median
from tauid import derived
from tauid.candidates import Candidates, Offsets, assemble
from tauid.layout import EVENT, UNITS, spellings


@dataclass(frozen=True)
class _Branch:
    values: NDArray[Any]
    offsets: tuple[Offsets, ...]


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
    paths = defaultdict(list)
    for path in _leaves(array.layout.form):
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
    branches = {name: _branch(name, reduce(getitem, find(name), array.layout)) for name in needed}
    candidates = assemble(recipes, branches)
    for variable, values in candidates.columns.items() if check_units else ():
        if (unit := UNITS.get(variable)) and (median := unusual_median(values, unit.typical, unit.name)):
            raise InputError(
                f"{variable} has a median size of {median:.3g}, but in {unit.name} it should lie between "
                f"{unit.typical[0]:g} and {unit.typical[1]:g}. Convert energies to MeV and lengths to mm or, "
                "if they are so already, load the identifier with check_units=False."
            )
    return candidates if check_units else replace(candidates, vouched=tuple(candidates.columns))


def _leaves(form: ak.forms.Form, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if form.is_record:
        for name, content in zip(form.fields, form.contents, strict=True):
            yield from _leaves(content, (*path, name))
    elif hasattr(form, "content"):
        yield from _leaves(form.content, path)
    else:
        yield path


def _branch(variable: str, layout: ak.contents.Content) -> _Branch:
    # On layouts, since a call of one of awkward's functions costs as much as scoring a hundred candidates.
    offsets = []
    while not layout.purelist_isregular:
        if not layout.is_list:  # lists that were picked or masked
            layout = ak.to_packed(ak.fill_none(layout, [], axis=0), highlevel=False)
        layout = layout.to_ListOffsetArray64(True)
        offsets.append(np.asarray(layout.offsets))
        layout = layout.content[: offsets[-1][-1]]
    with np.errstate(over="ignore"):
        values = layout.to_backend_array().astype(np.int64 if variable == EVENT else np.float32, copy=False)
    return _Branch(values, tuple(offsets))
