"""Calls a compiled model from Python, through its C interface alone."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError, LoadError, naming_model
from nn_core.native.description import description_in, digest
from nn_core.native.targets import TARGETS
from nn_core.ops.node import Array
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.feeds import Feed
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.results import blank, finished

_ADDRESS = ctypes.c_void_p
Call = Callable[[], None]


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
        self._workspace = np.empty(described["workspace_bytes"], np.uint8)

    def __call__(self, data: Data, cpu: str | None = None) -> Results:
        """What the model gives for the same ``data``."""
        calls, results = self.prepared(data, cpu)
        for call in calls:
            call()
        return results()

    def prepared(self, data: Data, cpu: str | None = None) -> tuple[list[Call], Callable[[], Results]]:
        """The C calls with their arguments ready made, and what collects the results after them."""
        model, code = self._model, (cpu or self.cpus[-1]).encode()
        if model.tensors:
            feed = Feed(model, data)
            outputs = [feed.blank(call) for call in feed.calls]
            calls = []
            for call, room in zip(feed.calls, outputs, strict=True):
                pairs = zip(model.tensors, call.arrays, strict=True)
                tensors = [(x, None, np.array(x.shape[not n.kind.batched :], np.int64)) for n, x in pairs]
                calls.append(self._call(code, len(call), tensors, room))
            return calls, lambda: feed.results(outputs)
        nodes = list(model.inputs.values())
        arrays = gather(nodes, data, np.float32)
        sequences = {node: x for node, x in zip(nodes, arrays, strict=True) if isinstance(x, Ragged)}
        results = blank(model, len(arrays[0]), sequences)
        rows = [(x.values, x.offsets, None) if isinstance(x, Ragged) else (x, None, None) for x in arrays]
        room = [x.values if isinstance(x, Ragged) else x for x in results.values()]
        return [self._call(code, len(arrays[0]), rows, room)], lambda: finished(model, results)

    def _call(
        self, cpu: bytes, objects: int, inputs: Sequence[Sequence[Array | None]], outputs: list[Array]
    ) -> Call:
        arrays = [*(array for parts in inputs for array in parts), *outputs]
        table = np.array([0 if array is None else array.ctypes.data for array in arrays], np.uintp)
        addresses = [_ADDRESS(each.ctypes.data) for each in (table, table[-len(outputs) :], self._workspace)]

        def call(kept: object = (arrays, table)) -> None:
            if status := self._run(cpu, objects, *addresses):
                kind = TooLong if status == Status.TOO_LONG else InputError
                raise kind(f"the compiled library refused a call: {self._error(status).decode()}")

        return call


def _loaded(contents: bytes) -> ctypes.CDLL:
    """From a copy: for a path that it has loaded before, the system would give the old library."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, "library.so")
        copy.write_bytes(contents)
        try:
            return ctypes.CDLL(str(copy))
        except OSError as error:
            raise LoadError(f"it cannot be loaded: {str(error).removeprefix(f'{copy}: ')}") from None
