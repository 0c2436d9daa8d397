"""``hltml model compile``: a model as a library for C and C++."""

import logging
from dataclasses import dataclass
from pathlib import Path

from hltml.model.files import load
from nn_core import Model
from nn_core.native import spelling
from nn_core.native.build import MAX_NAME, Built, build, check_name, files_of
from nn_core.native.extension import Extension
from nn_core.native.targets import target_named
from nn_core.onnx.foreign import ForeignModel
from samples.io.outputs import OutputFolder
from samples.io.sources import FileSpec
from tauid.card import Card

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compiled(Built):
    """What was written into ``folder``."""

    folder: Path

    @property
    def library(self) -> Path:
        """The shared one."""
        return self.folder / files_of(self.name)[0]

    def __str__(self) -> str:
        cpus = ", ".join(level.name for level in self.target.levels)
        limit = (
            f" It takes sequences and free axes of up to {self.max_length:,} (--max-length)."
            if self.max_length
            else ""
        )
        return (
            f"Wrote {', '.join(files_of(self.name))} into {self.folder}.\n"
            f"The library has {self.library.stat().st_size / 1e6:,.2f} MB, with code for {cpus}. "
            f"Each thread needs a workspace of {self.workspace_bytes / 1e6:,.2f} MB.{limit}"
        )


def compile(
    model: FileSpec,
    output: FileSpec,
    *,
    name: str | None = None,
    target: str | None = None,
    max_length: int | None = None,
    named: bool = False,
    overwrite: bool = False,
) -> Compiled:
    """Write libNAME.so, libNAME.a, NAME.h, NAME.hpp and NAMEConfig.cmake into the folder `output`.

    Parameters
    ----------
    name : starts each C function. By default, that of the model's file.
    target : x86-64 or aarch64. By default, this machine's.
    max_length : of a sequence or a free axis; it fixes the size of the workspace
    named : for a foreign model that names its variables, take those and do the preprocessing too
    """
    name = _name_of(Path(model)) if name is None else name
    check_name(name)
    if spelling.hides_system_file(name):
        log.warning(
            "The system has a lib%s.so or a %s.h too, which yours can hide from a compiler.", name, name
        )
    chosen, loaded = target_named(target), load(model)
    if Card.describes(loaded) and Card.of(loaded).sentinels is None:
        log.warning(
            "This tau identifier is of format 1. Like its ONNX file, the library will score impossible values"
            " that `hltml tau score` refuses. Pass it through `hltml model convert` first to gain that rule."
        )
    if named and isinstance(loaded, ForeignModel):
        loaded = loaded.named()
    folder = OutputFolder(output, "compiled model", files_of(name), overwrite)
    with folder.staged() as staged:
        built = build(loaded, staged, name, chosen, max_length, _extensions(loaded))
    return Compiled(**vars(built), folder=folder.path)


def _name_of(path: Path) -> str:
    stem = Path(path.absolute().name.removesuffix(".gz")).stem
    name = spelling.identifier(stem)[:MAX_NAME]
    return f"{name}_model" if spelling.hides_system_file(name) else name


def _extensions(model: Model) -> list[Extension]:
    """The calls that the model's system adds."""
    if "flavtag" not in model.metadata:
        return []
    from flavtag.native.extension import tracks_to_tags
    from flavtag.tagger import Tagger

    return [tracks_to_tags(Tagger.of(model))]
