"""Candidates from users' awkward arrays. These are never written to, and unused fields are not touched."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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


def from_awkward(array: ak.Array, variables: Iterable[str], optional: Iterable[str] = ()) -> Candidates:
    """Take variables, such as ``TauTracks.d0``, from records under any of their spellings.

    Parameters
    ----------
    array : records of candidates or of events, as uproot reads them or with nested ``tracks`` and
        ``clusters``. It may be sliced, masked or lazy. A masked track or cluster counts as absent.
    variables, optional : those of `optional` that the array lacks are left out
    """
    paths = {simplified("".join(path)): path for path in _leaves(array.layout.form)}

    @cache
    def find(variable: str) -> tuple[str, ...]:
        return next((paths[name] for name in map(simplified, spellings(variable)) if name in paths), ())

    recipes = derived.choose([*variables, *filter(find, optional)], lambda variable: bool(find(variable)))
    needed = derived.ingredients(recipes.values())
    if missing := [variable for variable in needed if not find(variable)]:
        raise InputError(f"the candidates lack {', '.join(missing)}; their fields are {array.fields}")
    branches = {name: _branch(name, reduce(getitem, find(name), array.layout)) for name in needed}
    return assemble(recipes, branches)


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
    unit = UNITS.get(variable)
    if unit and (median := unusual_median(np.ma.filled(values, 0), unit.typical, unit.name)):
        low, high = unit.typical
        raise InputError(
            f"{variable} has a median size of {median:.3g}, but in {unit.name} it should lie between {low:g}"
            f" and {high:g}. Convert energies to MeV and lengths to mm."
        )
    return _Branch(values, tuple(offsets))
