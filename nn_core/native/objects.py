"""The kernels' object files. Each is made once, and kept beside Numba's cache for all later models."""

import hashlib
import logging
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nn_core.atomic import atomic_write
from nn_core.cache import KernelCache
from nn_core.errors import Error, InputError
from nn_core.native.targets import Level, Target
from nn_core.runtime.model import Model
from nn_core.source_stamp import source_stamp, sources_of

log = logging.getLogger("nn_core")
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Kernel:
    """An instruction or, if it takes some ``integers``, a kernel at the top of its module.

    Attributes
    ----------
    stamp : changes with any source that goes into its code
    shaped : whether that source asks for the CPU's features, so that each level must translate it anew
    cache : the folder that keeps its code, if one can be written
    """

    module: str
    name: str
    integers: int
    stamp: str
    shaped: bool
    cache: Path | None

    @classmethod
    def of(cls, function: Any, name: str, integers: int = 0) -> "Kernel":
        """``function`` is the Python function at the top of the kernel's module."""
        if function.__module__ == "__main__":
            raise InputError(f"the kernel {name} is defined in a script; to compile it, move it to a module")
        files = function.__code__.co_filename, str(Path(__file__).with_name("codegen.py"))
        stamp, cache = hashlib.sha256(b"".join(map(source_stamp, files))).hexdigest()[:12], None
        with suppress(RuntimeError):
            cache = Path(str(KernelCache(function).cache_path))
        shaped = any("CPU_FEATURES" in text for text in sources_of(files[0]))
        return cls(function.__module__, name, integers, stamp, shaped, cache)

    def symbol(self, level: Level) -> str:
        """The same in two libraries only if the code is."""
        return re.sub(r"\W", "_", f"hltml_{self.name}_{level.name}_{self.stamp}", flags=re.ASCII)

    def load(self, level: Level) -> bytes | None:
        if self.cache:
            with suppress(OSError):
                stored = self._path(self.cache, level).read_bytes()
                if stored[:_DIGEST_BYTES] == self._digest(level, stored[_DIGEST_BYTES:]):
                    return stored[_DIGEST_BYTES:]
        return None

    def save(self, level: Level, code: bytes) -> None:
        if self.cache:
            with suppress(OSError), atomic_write(self._path(self.cache, level)) as temporary:
                temporary.write_bytes(self._digest(level, code) + code)

    def _path(self, cache: Path, level: Level) -> Path:
        return cache / f"{self.module}.{self.name}.{level.name}.nbc"

    def _digest(self, level: Level, code: bytes) -> bytes:
        return hashlib.sha256(self.symbol(level).encode() + code).digest()


Order = dict[Kernel, list[Level]]


def write_objects(
    model: Model, target: Target, kernels: Mapping[Level, Sequence[Kernel]], folder: Path
) -> list[str]:
    """Put the object files into a folder, and return their names."""
    missing: dict[Level, Order] = {}  # By the level of the process that translates them.
    for level, wanted in kernels.items():
        for kernel in wanted:
            if code := kernel.load(level):
                (folder / f"{kernel.symbol(level)}.o").write_bytes(code)
            else:
                order = missing.setdefault(level if kernel.shaped else target.levels[0], {})
                order.setdefault(kernel, []).append(level)
    if missing:
        log.warning(
            "Compiling kernels for %s, which takes some seconds. Later models reuse them.", target.name
        )
        with ThreadPoolExecutor(len(missing)) as pool:
            list(pool.map(lambda level: _compile(model, target, level, missing[level], folder), missing))
    return [f"{kernel.symbol(level)}.o" for level, wanted in kernels.items() for kernel in wanted]


def _compile(model: Model, target: Target, shape: Level, order: Order, folder: Path) -> None:
    modules = {type(node).__module__ for node in model.nodes} | {kernel.module for kernel in order}
    if "__main__" in modules:
        raise InputError(
            "an operation of the model is defined in a script; to compile it, move it to a module"
        )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "nn_core.native.worker"],
        input=b"".join(map(pickle.dumps, [(target, folder, order), sorted(modules), model])),
        env=environment | shape.environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-3000:]
        raise Error(f"the kernels could not be compiled for {shape.name} (status {done.returncode}):\n{said}")
    for kernel, levels in order.items():
        for level in levels:
            kernel.save(level, (folder / f"{kernel.symbol(level)}.o").read_bytes())
