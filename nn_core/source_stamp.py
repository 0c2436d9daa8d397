"""A digest of all the source that a module can reach through its imports.

Import statements are found by a pattern, since parsing the files would slow the start of every job.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("nn_core", "tauid", "flavtag", "datacert", "samples", "training", "hltml")
_IMPORT = re.compile(r"\n[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)")
_NAME = re.compile(r"([\w.*]+)(?:\s+as\s+(\w+))?")

Use = tuple[Path, str | None]
"""A file, and the one name that is taken from it if it is a package's; None for any name."""


@cache
def source_stamp(filename: str) -> bytes:
    """Changes with whatever can go into a kernel of this file. Installed libraries count by their version."""
    return hashlib.sha256("\0".join([sys.version, *sources_of(filename)]).encode()).digest()


def sources_of(filename: str) -> list[str]:
    """The texts of the file and of all that it imports. For an installed library, its name and version."""
    start = Path(filename)
    own = frozenset({*PACKAGES, *(folder.name for folder in start.parents if _source(folder))})
    uses: list[Use] = [(start, None), *_module("numba", own), *_module("llvmlite", own)]
    seen = set(uses)
    for use in uses:
        fresh = [other for other in _imported(use, own) if other not in seen]
        seen.update(fresh)
        uses += fresh
    return [_text(path) for path in dict.fromkeys(path for path, _ in uses)]


@cache
def _text(path: Path) -> str:
    return path.name if path.suffix == ".dist-info" else path.read_text(encoding="utf-8", errors="replace")


@cache
def _source(stem: Path) -> Path | None:
    return next((path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()), None)


@cache
def _imported(use: Use, own: frozenset[str]) -> list[Use]:
    path, wanted = use
    statements = [
        (len(dots), module, name, alias)
        for dots, module, names in _IMPORT.findall("\n" + _text(path))
        for name, alias in _NAME.findall(re.sub("#.*", "", names))
    ]
    if any((alias or name) == wanted for _, _, name, alias in statements):  # re-exported
        statements = [each for each in statements if (each[3] or each[2]) in (wanted, "*")]
    found: list[Use] = []
    for dots, module, name, alias in statements:
        if dots:
            found += _member(path.parents[dots - 1].joinpath(*module.split(".")), name)
        elif module:
            found += _module(module, own, name)
        else:  # "import a.b" gives all of a, too
            found += [*_module(name, own), *(() if alias else _module(name.partition(".")[0], own))]
    return list(dict.fromkeys(found))


def _module(dotted: str, own: frozenset[str], name: str | None = None) -> Iterator[Use]:
    top, *inner = dotted.split(".")
    for stem in _locations(top):
        if top in own or stem.parent.name not in ("site-packages", "dist-packages"):
            yield from _member(stem.joinpath(*inner), name)
        elif record := _installed(stem.parent).get(top.casefold()):
            yield record, None


def _member(stem: Path, name: str | None) -> Iterator[Use]:
    """What ``from stem import name`` gives."""
    if name and (submodule := _source(stem / name)):
        yield submodule, None
    elif file := _source(stem):
        yield file, name if file.name == "__init__.py" and name != "*" else None


@cache
def _locations(top: str) -> list[Path]:
    """A top-level module's folders, or its file without the suffix."""
    spec = (
        find_spec(top) if top.isidentifier() and top not in {*sys.stdlib_module_names, "__main__"} else None
    )
    if spec is None:
        return []
    return [*map(Path, spec.submodule_search_locations or ())] or [Path(spec.origin or top).with_suffix("")]


@cache
def _installed(site: Path) -> dict[str, Path]:
    """Folders such as ``numpy-2.1.0.dist-info``, by the library's name."""
    return {record.name.partition("-")[0].casefold(): record for record in sorted(site.glob("*.dist-info"))}
