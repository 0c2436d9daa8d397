"""A plan made ready to run in this process, and the memory in which each thread runs it."""

import threading

import numpy as np

from nn_core.encoding import Status
from nn_core.errors import InputError
from nn_core.jit import entry_point
from nn_core.kernels import handover, interpreter
from nn_core.ops.node import Array
from nn_core.runtime.plan import Plan

# A workspace that an unusually long object needs is not kept if it is larger than this.
_KEPT_BYTES = 1 << 28

run = entry_point(interpreter.run, 5)
_address_of = entry_point(handover.address_of, 1)


def address_of(array: Array) -> int:
    return _address_of(id(array))


def check(status: int) -> None:
    if status:
        raise InputError(Status(status).message)


class Workspace:
    """Memory for one thread, and the program laid out for it. ``model`` and ``address`` go to `run`."""

    def __init__(self, plan: Plan, capacity: int) -> None:
        program = plan.program(capacity)
        self.capacity, self.memory = capacity, np.empty(program.workspace_bytes // 4, np.float32)
        self._parts = program.words, plan.constants, np.array([each.address for each in plan.instructions])
        self._addresses = np.array([address_of(part) for part in self._parts])
        self.model, self.address = address_of(self._addresses), address_of(self.memory)


class Workspaces(threading.local):
    """Each thread sees its own."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.usual = Workspace(plan, plan.capacity)

    def fitting(self, longest: int) -> Workspace:
        """One with room for a sequence or an axis of this length."""
        if longest <= self.usual.capacity:
            return self.usual
        larger = Workspace(self._plan, longest + longest // 4)
        if larger.memory.nbytes <= _KEPT_BYTES:
            self.usual = larger
        return larger
