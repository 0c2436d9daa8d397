"""The C compiler, which builds the thin wrapper and links the library."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nn_core.errors import Error
from nn_core.native.targets import Target


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]

    @classmethod
    def find(cls, target: Target) -> "Toolchain":
        """The first of $CC and the usual names that makes code for the target."""
        cross = f"{target.machine}-linux-gnu-gcc", f"{target.machine}-conda-linux-gnu-gcc"
        tried = [name for name in (os.environ.get("CC"), "cc", "gcc", "clang", *cross) if name]
        for name in tried:
            with suppress(Error, ValueError):
                compiler = tuple(shlex.split(name))
                machine = _run([*compiler, "-dumpmachine"])
                if machine.startswith(target.machine) and "linux" in machine:
                    return cls(compiler)
        package = f"gcc-{target.name}-linux-gnu"
        raise Error(
            f"there is no C compiler for Linux on {target.name}; tried {', '.join(tried)}. "
            f"Install one (gcc or, to cross-compile on Debian, {package}), or name yours in CC."
        )

    def link(self, folder: Path, name: str, source: str, objects: Sequence[str]) -> None:
        """Make libNAME.so and libNAME.a in the folder, which holds the source and the objects."""
        wrapper, shared = f"{name}.o", f"lib{name}.so"
        _run([*self.compiler, "-std=gnu99", "-O2", "-fPIC", "-c", source, "-o", wrapper], folder)
        # With "defs", a kernel that needed more than libc would fail here, and not in the trigger.
        options = f"-Wl,-soname,{shared},-z,defs,-z,now,-z,relro,-z,noexecstack"
        _run([*self.compiler, "-shared", options, wrapper, *objects, "-o", shared], folder)
        archiver = _run([*self.compiler, "-print-prog-name=ar"])
        _run([archiver, "rcsD", f"lib{name}.a", wrapper, *objects], folder)


def _run(command: Sequence[str], folder: Path | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise Error(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return done.stdout.strip()
