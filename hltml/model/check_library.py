"""A compiled library as an engine of ``hltml model check``. It must give the core's very bits."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hltml.model.cases import Inputs, chosen, size
from hltml.model.text import listed, table
from nn_core import InputError, Model
from nn_core.agreement import rows_of
from nn_core.native.arguments import arguments_for
from nn_core.native.library import Library, TooLong
from nn_core.runtime.graph import Results


@dataclass(frozen=True)
class LibraryChecked:
    """By each of the library's codes that this CPU can run, how many output values differ from the core's.

    ``too_long`` counts the objects of batches that went beyond the library's limit, and were left out.
    """

    differing: Mapping[str, int]
    objects: int
    too_long: int

    @property
    def agrees(self) -> bool:
        return self.objects > 0 and not any(self.differing.values())

    def __str__(self) -> str:
        rows = [(cpu, self.objects, count) for cpu, count in self.differing.items()]
        text = table(
            "The compiled library, which was made from this model, beside the core",
            [("code", "objects", "values whose bits differ"), *rows],
        )
        left_out = f"\n  {self.too_long} more are in batches that go beyond its --max-length."
        return text + left_out * bool(self.too_long)


def open_library(path: Path, model: Model) -> Library:
    """``path`` is libN.so, or a folder with just one."""
    found = sorted(path.glob("lib*.so")) if path.is_dir() else [path]
    if len(found) != 1:
        holds = f"several libraries ({listed([each.name for each in found])})" if found else "no lib*.so"
        raise InputError(f"{path} holds {holds}; name the file to check")
    return Library(found[0], model)


def compare_bits(library: Library, model: Model, batches: Iterable[Inputs]) -> LibraryChecked:
    differing, objects, too_long = dict.fromkeys(library.cpus, 0), 0, 0
    for inputs in batches:
        expected = model(inputs)
        try:
            for cpu in library.cpus:
                differing[cpu] += _differing(library(inputs, cpu), expected)
            objects += size(inputs)
        except TooLong:
            too_long += size(inputs)
    return LibraryChecked(differing, objects, too_long)


def single_calls(library: Library, model: Model, inputs: Inputs, most: int) -> list[Callable[[], None]]:
    """For each of the first objects that the library takes, a C call with its arguments ready made."""
    calls = []
    for index in range(min(size(inputs), most)):
        (arguments,), _ = arguments_for(model, chosen(inputs, slice(index, index + 1)))
        call = library.call_with(arguments)
        with suppress(TooLong):
            call()
            calls.append(call)
    return calls


def _differing(results: Results, expected: Results) -> int:
    """Every NaN counts as the same: CPUs differ in the sign that they give one."""
    count = 0
    for name, result in results.items():
        a, b = rows_of(result), rows_of(expected[name])
        same = (a == b) & (np.signbit(a) == np.signbit(b))
        count += int((~same & ~(np.isnan(a) & np.isnan(b))).sum())
    return count
