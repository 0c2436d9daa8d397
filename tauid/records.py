"""Candidates from users' awkward arrays. These are never written to, and unused fields are not touched."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.names import simplified
from nn_core.ragged import offsets_of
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

    def find(variable: str) -> tuple[str, ...]:
        return next((paths[name] for name in map(simplified, spellings(variable)) if name in paths), ())

    recipes = derived.choose([*variables, *filter(find, optional)], lambda variable: bool(find(variable)))
    needed = derived.ingredients(recipes.values())
    if missing := [variable for variable in needed if not find(variable)]:
        raise InputError(f"the candidates lack {', '.join(missing)}; their fields are {array.fields}")
    return assemble(recipes, {variable: _branch(variable, array[find(variable)]) for variable in needed})


def _leaves(form: ak.forms.Form, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if form.is_record:
        for name, content in zip(form.fields, form.contents, strict=True):
            yield from _leaves(content, (*path, name))
    elif hasattr(form, "content"):
        yield from _leaves(form.content, path)
    else:
        yield path


def _branch(variable: str, array: ak.Array) -> _Branch:
    offsets = []
    while array.ndim > 1 and not array.layout.purelist_isregular:
        offsets.append(offsets_of(np.ma.filled(ak.to_numpy(ak.num(array, axis=1)), 0)))
        array = ak.flatten(array, axis=1)
    with np.errstate(over="ignore"):
        values = ak.to_numpy(array).astype(np.int64 if variable == EVENT else np.float32, copy=False)
    unit = UNITS.get(variable)
    if unit and (median := unusual_median(np.ma.filled(values, 0), unit.typical, unit.name)):
        low, high = unit.typical
        raise InputError(
            f"{variable} has a median size of {median:.3g}, but in {unit.name} it should lie between {low:g}"
            f" and {high:g}. Convert energies to MeV and lengths to mm."
        )
    return _Branch(values, tuple(offsets))
