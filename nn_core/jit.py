"""The Numba options of the whole project.

``fastmath`` stays off: it lets the compiler reorder sums, and scores would then depend on the CPU.
"""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import entrypoints

from nn_core.cache import KernelCache, NoCache

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cached(function, function, nogil=True)


def subkernel(function: F) -> F:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return _internal(function)


def inline(function: F) -> F:
    """Compile a small `subkernel` into each of its callers."""
    return _internal(function, forceinline=True)


def borrowing(function: F) -> F:
    """An `inline` function that makes and returns no array, and so need not count references to its own."""
    return _internal(function, _nrt=False, forceinline=True)


def borrowing_call(function: F) -> F:
    """Likewise, a `subkernel`."""
    return _internal(function, _nrt=False)


def named(closure: F, name: str) -> F:
    """Give a closure a symbol of its own. Numba tells them apart by serial numbers, which processes reuse."""
    closure.__qualname__ = name
    return closure


def entry_point(compiled: F, integers: int) -> F:
    """A kernel that takes only integers, without Numba's choice among signatures on each call."""
    return cast(F, cast(Any, compiled).compile((numba.int64,) * integers))


def _postpone_collection() -> None:
    """Leave all that was just made to the next full collection, which a short job never reaches."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def _undisturbed(compile: Callable[..., object], *arguments: object) -> object:
    """Compile without the garbage collector and other packages' extensions, which add much of the time."""
    collecting, extended = gc.isenabled(), getattr(entrypoints, "_already_initialized", False)
    gc.disable()
    entrypoints._already_initialized = True
    try:
        return compile(*arguments)
    finally:
        entrypoints._already_initialized = extended
        if collecting:
            _postpone_collection()
            gc.enable()


# CPython maps and unmaps a block of frames whenever a call crosses its end, which Numba's deep recursion does
# all the time. A frame of just over a megabyte gets a block of two, and the rest of that holds the recursion.
_undisturbed.__code__ = _undisturbed.__code__.replace(co_stacksize=1 << 17)


def cached(function: F, origin: Callable[..., object], **options: object) -> F:
    """Compile with these of Numba's options, and keep the code on disk under the name of ``origin``."""
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    compiled._compilation_chain_init_hook = lambda: None  # It would import every installed Numba extension.
    compiled._compiler.compile = partial(_undisturbed, compiled._compiler.compile)
    try:
        compiled._cache = KernelCache(origin)
    except RuntimeError:
        compiled._cache = NoCache()
    return cast(F, compiled)


def _internal(function: F, **options: bool) -> F:
    compiled = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    return cast(F, compiled(function))
