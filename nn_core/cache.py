"""The disk cache of compiled kernels.

Numba's own cache falls short in four ways. It misses an edit to a function that a kernel calls from
another file. It numbers its files, so hosts with different CPUs that share a folder can swap their code.
It runs a damaged file. And it fails the job when the disk is full.

We use Numba's internals to store and load. Where those have changed, kernels are compiled on each run.
"""

import hashlib
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba

from nn_core.atomic import atomic_write
from nn_core.source_stamp import source_stamp

_DIGEST_BYTES = 32


@cache
def _announce(outlook: str) -> None:
    logging.getLogger("nn_core").warning(
        "Compiling kernels for this CPU, which takes some seconds. %s", outlook
    )


@cache
def _no_bitcode() -> bytes:
    return bytes(llvm.parse_assembly("").as_bitcode())


class NoCache:
    """What Numba asks of a cache, for a kernel that cannot have one."""

    cache_path: str | None = None

    def load_overload(self, sig: object, target_context: Any) -> object:
        _announce("To keep them for later runs, set NUMBA_CACHE_DIR to a folder that can be written.")
        return None

    def save_overload(self, sig: object, data: Any) -> None:
        pass

    def flush(self) -> None:
        pass


class KernelCache(NoCache):
    """One file for each function, signature and CPU, in the folder that Numba chooses.

    Parameters
    ----------
    function
        The kernel's Python function. All the source that its module imports is watched for edits.
    callees
        Functions that it calls and that its module does not import, such as users' kernels.

    Raises
    ------
    RuntimeError : no folder can be written, a function has no source file, or Numba has changed.
    """

    def __init__(self, function: Callable[..., object], *callees: Callable[..., object]) -> None:
        try:
            from numba.core.caching import FunctionCache

            self._numba = FunctionCache(function)
            self.cache_path = self._numba.cache_path
            self._stamp = b"".join(source_stamp(each.__code__.co_filename) for each in (function, *callees))
        except (ImportError, AttributeError, TypeError, OSError, ValueError) as error:
            raise RuntimeError(f"cannot cache {function.__name__}") from error

    def _path(self, signature: object, codegen: Any) -> Path:
        key = repr((self._numba._index_key(signature, codegen), numba.config.BOUNDSCHECK))
        name = f"{self._numba._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        return Path(self._numba.cache_path, name)

    def _digest(self, path: Path, code: bytes) -> bytes:
        """Differs for a file that is out of date, damaged, or another kernel's."""
        return hashlib.sha256(self._stamp + path.name.encode() + code).digest()

    def load_overload(self, sig: object, target_context: Any) -> object:
        with suppress(Exception):
            path = self._path(sig, target_context.codegen())
            stored = path.read_bytes()
            if stored[:_DIGEST_BYTES] == self._digest(path, code := stored[_DIGEST_BYTES:]):
                return self._rebuilt(target_context, *pickle.loads(code))
        _announce("Later runs load them from disk.")
        return None

    def _rebuilt(self, context: Any, symbols: dict[str, bool], payload: Any) -> object:
        """Without Numba's compiler, and with its runtime and the kernel's IR only if they are called for."""
        from numba.core.runtime import rtsys

        if any(name.startswith("NRT_") for name in symbols):
            rtsys.initialize(context)
        (name, kind, (machine_code, bitcode)), *rest = payload
        context.codegen()._engine._defined_symbols.update(name for name, own in symbols.items() if own)
        result = self._numba._impl.rebuild(context, ((name, kind, (machine_code, _no_bitcode())), *rest))
        result.library._get_module_for_linking = cache(lambda: llvm.parse_bitcode(bitcode))
        return result

    def save_overload(self, sig: object, data: Any) -> None:
        with suppress(Exception):
            from numba.core.serialize import dumps

            if self._numba._impl.check_cachable(data):
                symbols = {
                    each.name: not each.is_declaration for each in data.library._final_module.functions
                }
                path, code = self._path(sig, data.codegen), dumps((symbols, self._numba._impl.reduce(data)))
                with atomic_write(path) as temporary:
                    temporary.write_bytes(self._digest(path, code) + code)
