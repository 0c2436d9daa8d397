"""The processes that ``torchrun`` starts. All read the same data, and each takes its share of every batch."""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from nn_core import InputError

if TYPE_CHECKING:  # a process learns its rank without importing torch
    import torch

# One may still be reading its files while another waits at the first batch.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Team:
    """Without ``torchrun``, one process. The first one alone writes files and reports progress."""

    size: int = 1
    rank: int = 0
    local_rank: int = 0

    @classmethod
    def here(cls) -> "Team":
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[name]) for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK")))

    def join(self, device: "torch.device") -> None:
        """Meet the others, once in the life of the process."""
        from torch import distributed

        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
            atexit.register(distributed.destroy_process_group)

    def summed(self, values: "torch.Tensor") -> "torch.Tensor":
        """The sum over all processes, in place."""
        if self.size > 1:
            from torch import distributed

            distributed.all_reduce(values)
        return values

    def require_same(self, state: object) -> None:
        """Processes that start from different data or epochs would train nonsense, or wait for ever."""
        if self.size > 1:
            from torch import distributed

            states: list[object] = [None] * self.size
            distributed.all_gather_object(states, state)
            if any(other != state for other in states):
                raise InputError(
                    "the processes see different files or checkpoints. They need one file system."
                )


ALONE = Team()
