"""The CPUs that a library can be made for."""

import platform
from dataclasses import dataclass

from nn_core.errors import InputError


@dataclass(frozen=True)
class Level:
    """A set of instructions. ``cpu`` and ``features`` are in LLVM's words."""

    name: str
    cpu: str
    features: str
    fused: bool = True  # Whether it has a fused multiply-add.

    @property
    def environment(self) -> dict[str, str]:
        """For a process in which the kernels take this level's shape, and Numba optimises nothing."""
        return {
            "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": self.features, "NUMBA_OPT": "0",
            "PYTHONHASHSEED": "0",
        }  # fmt: skip


@dataclass(frozen=True)
class Target:
    """Linux on one architecture. The first level runs on every CPU that is supported."""

    name: str
    machine: str
    levels: tuple[Level, ...]

    @property
    def triple(self) -> str:
        return f"{self.machine}-unknown-linux-gnu"


_X86 = (
    Level("x86-64-v2", "x86-64-v2", "+sse4.2", fused=False),
    Level("x86-64-v3", "x86-64-v3", "+sse4.2,+avx,+avx2,+fma"),
    Level("x86-64-v4", "x86-64-v4", "+sse4.2,+avx,+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq"),
)
TARGETS = {
    "x86-64": Target("x86-64", "x86_64", _X86),
    "aarch64": Target("aarch64", "aarch64", (Level("armv8-a", "generic", "+neon"),)),
}


def target_named(name: str | None) -> Target:
    """By default, that of this machine."""
    name = name or platform.machine()
    for target in TARGETS.values():
        if name in (target.name, target.machine):
            return target
    raise InputError(f"there is no target {name!r}; choose {' or '.join(TARGETS)}")
