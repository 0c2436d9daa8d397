"""The Numba options of the whole project.

``fastmath`` stays off: it lets the compiler reorder sums, and scores would then depend on the CPU.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

from nn_core.cache import KernelCache

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # No folder can be written: compile in each process.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def piece(function: F) -> F:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return _internal(function)


def inline(function: F) -> F:
    """Compile a small piece into each of its callers."""
    return _internal(function, forceinline=True)


def _internal(function: F, **options: bool) -> F:
    compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    return cast(F, compiled(function))
