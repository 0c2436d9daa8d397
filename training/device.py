"""Torch's global state for the length of a training: the device, threads and random numbers."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from nn_core import InputError
from training.settings import TrainingSettings
from training.team import Team

# The products of a trigger's networks are too small to share among more.
DEFAULT_THREADS = 4


@contextmanager
def prepared(settings: TrainingSettings) -> Iterator[torch.device]:
    """Yield the device, set up for results that repeat; leave torch as it was found."""
    device, team = torch.device(settings.device), Team.here()
    if settings.device == "cuda" and team.size > 1:
        device = torch.device("cuda", team.local_rank)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"cannot train on {device}: torch {torch.__version__} sees {found} GPUs. "
            "Use --device cpu, or install a build of torch for this machine's GPU"
        )
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        undo.enter_context(torch.enable_grad())
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.threads or min(torch.get_num_threads(), DEFAULT_THREADS))
        if device.type == "cuda":
            # Otherwise sums over tracks use atomics, whose order changes from run to run.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            undo.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
            torch.use_deterministic_algorithms(True)
            undo.enter_context(torch.cuda.device(device))
        team.join(device)
        yield device
