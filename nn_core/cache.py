"""The disk cache of compiled kernels.

Numba's own cache falls short in three ways. It misses an edit to a function that a kernel calls from
another file. It numbers its files, so hosts with different CPUs that share a folder can swap their code.
And it fails the job when the disk is full.
"""

import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from nn_core.atomic import atomic_write

_ROOT = Path(__file__).parent.parent
_OURS = "nn_core|tauid|flavtag|datacert|samples|training|hltml"
_IMPORT = re.compile(rf"^from ((?:{_OURS})[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source(path: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files of this project that it imports from."""
    text = path.read_text(encoding="utf-8")
    imported = []
    for module, names in _IMPORT.findall(text):
        base = _ROOT.joinpath(*module.split("."))
        imported += [base.with_suffix(".py"), *(base / f"{name}.py" for name in re.findall(r"\w+", names))]
    return text, [file for file in imported if file.is_file()]


@cache
def _stamp(path: Path) -> bytes:
    """A digest of all the source that can go into a kernel of this file."""
    files = [path]
    for file in files:
        files.extend(other for other in dict.fromkeys(_source(file)[1]) if other not in files)
    texts = [numba.__version__, sys.version, *(_source(file)[0] for file in files)]
    return hashlib.sha256("".join(texts).encode()).digest()


@cache
def _announce(outlook: str) -> None:
    logging.getLogger("nn_core").warning(
        "Compiling kernels for this CPU, which takes some seconds. %s", outlook
    )


class NoCache(NullCache):  # type: ignore[misc]
    """For a host where no folder can be written."""

    def load_overload(self, sig: object, target_context: Any) -> None:
        _announce("To keep them for later runs, set NUMBA_CACHE_DIR to a folder that can be written.")


class KernelCache(FunctionCache):  # type: ignore[misc]
    """One file for each function, signature and CPU, in the folder that Numba chooses."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._stamp = _stamp(Path(function.__code__.co_filename))

    def _path(self, signature: object, codegen: Any) -> Path:
        key = repr((self._index_key(signature, codegen), numba.config.BOUNDSCHECK))
        name = f"{self._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(self.cache_path, name)

    def load_overload(self, sig: object, target_context: Any) -> object:
        with suppress(OSError):
            stored = self._path(sig, target_context.codegen()).read_bytes()
            if stored.startswith(self._stamp):
                # Loading needs Numba's runtime, but not its compiler, whose start takes most of a second.
                rtsys.initialize(target_context)
                return self._impl.rebuild(target_context, pickle.loads(stored.removeprefix(self._stamp)))
        _announce("Later runs load them from disk.")
        return None

    def save_overload(self, sig: object, data: Any) -> None:
        if self._impl.check_cachable(data):
            with suppress(OSError), atomic_write(self._path(sig, data.codegen)) as temporary:
                temporary.write_bytes(self._stamp + dumps(self._impl.reduce(data)))
