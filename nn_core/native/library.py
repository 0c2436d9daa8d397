"""Calls a compiled model from Python, through its C interface alone."""

import ctypes
import platform
import struct
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError, LoadError, naming_model
from nn_core.native.arguments import Arguments, arguments_for
from nn_core.native.description import description_in, digest
from nn_core.native.targets import TARGETS
from nn_core.runtime.arrays import Data
from nn_core.runtime.graph import Graph, Results

_ADDRESS = ctypes.c_void_p


class TooLong(InputError):
    """An object is beyond the limit that the library was compiled with."""


class Library:
    """A libN.so, and the model that it was made from. It has one workspace, so it serves one thread.

    Attributes
    ----------
    cpus : the names of those of its codes that this CPU can run, the best last

    Raises
    ------
    LoadError : the file is no library of ours, was made from another model, or cannot run here.
    """

    def __init__(self, path: Path, model: Graph) -> None:
        self._model = model
        with naming_model(path):
            try:
                contents = path.read_bytes()
            except OSError as error:
                raise LoadError(f"cannot read it: {error.strerror}") from None
            self.description = described = description_in(contents)
            if described["digest"] != digest(model):
                raise LoadError(
                    f"it was made from another model (its digest is {described['digest'][:12]}, and this "
                    f"model's {digest(model)[:12]}); make it again with `hltml model compile`"
                )
            if not contents.startswith(b"\x7fELF"):
                raise LoadError("it was made from this model, but only the .so beside it can be run")
            if TARGETS[described["target"]].machine != platform.machine():
                raise LoadError(
                    f"it was made from this model, but for {described['target']}; check it on such a machine"
                )
            loaded, name = _loaded(contents), described["name"]
        self._run, self._error, best = (loaded[f"{name}_{each}"] for each in ("run_on", "error", "cpu"))
        self._run.argtypes = ctypes.c_char_p, ctypes.c_int64, _ADDRESS, _ADDRESS, _ADDRESS
        self._error.restype = best.restype = ctypes.c_char_p
        self.cpus: list[str] = described["cpus"][: described["cpus"].index(best().decode()) + 1]
        self.workspace = np.empty(described["workspace_bytes"], np.uint8)

    def __call__(self, data: Data, cpu: str | None = None) -> Results:
        """What the model gives for the same ``data``."""
        calls, results = arguments_for(self._model, data)
        for arguments in calls:
            self.call_with(arguments, cpu)()
        return results()

    def call_with(self, arguments: Arguments, cpu: str | None = None) -> Callable[[], None]:
        """A call that has nothing left to prepare."""
        code, workspace = (cpu or self.cpus[-1]).encode(), self.workspace.ctypes.data
        addresses = [_ADDRESS(each) for each in (*arguments.addresses, workspace)]

        def call() -> None:
            if status := self._run(code, arguments.objects, *addresses):
                kind = TooLong if status == Status.TOO_LONG else InputError
                raise kind(f"the compiled library refused a call: {self._error(status).decode()}")

        return call


def _loaded(contents: bytes) -> ctypes.CDLL:
    """From a copy: for a path that it has loaded before, the system would give the old library."""
    # The table of sections ends an ELF file. To load a file that ends earlier can crash the process.
    table, entry_size, entries = struct.unpack_from("<40xQ10xHH", contents)
    if len(contents) < table + entry_size * entries:
        raise LoadError("it is cut short; copy it or compile it again")
    with TemporaryDirectory() as folder:
        copy = Path(folder, "library.so")
        copy.write_bytes(contents)
        try:
            return ctypes.CDLL(str(copy))
        except OSError as error:
            raise LoadError(f"it cannot be loaded: {str(error).removeprefix(f'{copy}: ')}") from None
