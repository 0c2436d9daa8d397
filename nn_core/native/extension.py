"""How a system adds a call of its own to a model's library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Extension:
    """The C function ``int N_NAME(PARAMETERS, void *workspace)``, which is one Numba kernel.

    Parameters
    ----------
    parameters
        The type and the name of each, in C. Each is a pointer or an integer.
    kernel
        At the top of its module. It takes integers and returns a status:
        ``kernel(model, constants, *parameters, workspace, model_workspace)``. It may pass the first and the
        last to `interpreter.run`. ``constants`` and ``workspace`` are its own, and aligned to 64 bytes.
        It is compiled once, for the target's lowest level; the model runs at the CPU's highest.
    template
        A Jinja file with three macros: ``c()`` gives the types and the comment for N.h, ``cpp()`` what goes
        into the model's namespace in N.hpp, and ``methods()`` what goes into its class ``Model``.
        They see ``name``, ``inputs``, ``outputs`` and ``extension``.
    statuses
        The messages of its own statuses, which count from 100.
    description
        Goes into the library's JSON, under the call's name.
    """

    name: str
    parameters: tuple[tuple[str, str], ...]
    kernel: Any
    template: Path
    constants: bytes = b""
    workspace_bytes: int = 0
    statuses: Mapping[int, str] = field(default_factory=dict)
    description: Mapping[str, Any] = field(default_factory=dict)
