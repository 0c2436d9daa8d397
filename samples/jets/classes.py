"""Which class each jet is in: that of its file, or that which its truth gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath

import numpy as np
from numpy.typing import NDArray

from flavtag.classes import USUAL, by_truth, flavour_of
from flavtag.events import Events
from nn_core.errors import InputError
from samples.io.reader import Chunk, Source
from samples.io.sources import FileSpecs, naming
from samples.jets.reader import with_partons

Classes = str | Sequence[str] | Mapping[str, FileSpecs]
"""Each ``NAME=FILES``, or ``NAME`` for a class that comes from truth; or, by name, the files if any."""

MOST_CLASSES = 24


def files_by_class(classes: Classes) -> dict[str, list[str]]:
    """A class that is given several times has all their files."""
    if isinstance(classes, Mapping):
        pairs = [(n, [own] if isinstance(own, str | PathLike) else list(own)) for n, own in classes.items()]
    else:
        parts = (text.partition("=") for text in ([classes] if isinstance(classes, str) else classes))
        pairs = [(name.strip(), [files.strip()] * bool(equals)) for name, equals, files in parts]
    found: dict[str, list[str]] = {}
    for name, files in pairs:
        if not re.fullmatch(r"[A-Za-z0-9_]{1,32}", name) or "" in files:
            raise InputError(
                f"--class {name} should be NAME=FILES or NAME, with a name of letters, digits and _. Give"
                " --class for each class, and again or with a glob for more files."
            )
        found.setdefault(name, []).extend(fspath(file) for file in files)
    if len({name.lower() for name in found}) < len(found) or len(found) > MOST_CLASSES:
        raise InputError(f"there can be {MOST_CLASSES} classes, whose names must differ in more than case.")
    return found


@dataclass(frozen=True)
class Labelling:
    """The classes; those that come from truth; and the class of each file whose jets are all of one."""

    names: tuple[str, ...]
    from_truth: tuple[str, ...]
    of_file: Mapping[tuple[str, str], str]

    def class_of(self, source: Source) -> str | None:
        return self.of_file.get((source.path, source.tree))

    def __call__(self, chunk: Chunk, events: Events, signs: bool = False) -> tuple[Events, NDArray[np.int8]]:
        """The events with the truth that their file implies, and each jet's index in `names`, or -1.

        With `signs`, generated particles are read even if the classes do not need them.
        """
        if name := self.class_of(chunk.source):
            count = len(events.jets)
            jets = replace(events.jets, flavour=np.full(count, flavour_of(name)), parton=None)
            return replace(events, jets=jets), np.full(count, self.names.index(name), np.int8)
        if signs or not set(self.from_truth) <= set(USUAL):
            events = with_partons(chunk, events)
        if events.jets.flavour is None:
            raise InputError(
                f"{chunk.source.path} has no true flavours: Jet_flavour, Delphes's Jet.Flavor or generated"
                " particles. If the branch has another name, use --branches. If all its jets are of one"
                " class, give it as --class NAME=FILE. To tag it, use `hltml flav score`."
            )
        with naming(chunk.source.path):
            return events, by_truth(events.jets, [n if n in self.from_truth else "" for n in self.names])
