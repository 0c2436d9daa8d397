"""Compiling a large kernel that needs no runtime, as C's freestanding programs need none.

Numba optimises every function together with all that it calls, and makes machine code for it. In a kernel
that is ten calls deep, the innermost code goes through LLVM ten times. A `subroutine` is only translated;
LLVM then sees it once, as a part of the kernel.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core import typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.types.functions import BaseFunction

from nn_core import jit

F = TypeVar("F", bound=Callable[..., object])

# Numba's other passes serve closures, generators, exceptions, array expressions and reference counts.
_PASSES = (
    untyped_passes.TranslateByteCode, untyped_passes.FixupArgs, untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites, untyped_passes.ReconstructSSA, typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis, typed_passes.NativeLowering, typed_passes.NoPythonBackend,
)  # fmt: skip
_find_call_type = BaseFunction.get_call_type
_CALL_TYPES: dict[object, Any] = {}


@contextmanager
def _remembering_call_types(inlined: bool) -> Iterator[None]:
    """Numba tries all the forms of an operator each time that it meets one. Its lock keeps other threads out.

    A function such as ``min`` is compiled anew for a caller that is ``inlined``.
    """

    def call_type(callee: Any, context: Any, given: Any, named: Any) -> Any:
        key = inlined, callee, *given, *dict(named).items()
        if key not in _CALL_TYPES:
            _CALL_TYPES[key] = _find_call_type(callee, context, given, named)
        return _CALL_TYPES[key]

    before, BaseFunction.get_call_type = BaseFunction.get_call_type, call_type
    try:
        yield
    finally:
        BaseFunction.get_call_type = before


class _Passes(PassManager):  # type: ignore[misc]
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        step.run_pass(state)  # Numba would also spell out every argument's type, for listeners.


class _OptimisedOnce(JITCodeLibrary):  # type: ignore[misc]
    """A whole kernel. Numba would make two more rounds over it, to find reference counts that it can drop."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Unoptimised(_OptimisedOnce):
    """One function's IR. What it calls is joined to it only when a kernel asks, and not at every level."""

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        libraries = [self]
        for library in libraries:
            callees = library._linking_libraries if isinstance(library, _Unoptimised) else ()
            libraries += [callee for callee in dict.fromkeys(callees) if callee not in libraries]
        joined = self._final_module.clone()
        for library in sorted(libraries[1:], key=lambda each: not isinstance(each, _Unoptimised)):
            own = isinstance(library, _Unoptimised)
            joined.link_in(library._final_module if own else library._get_module_for_linking(), preserve=True)
        for function in joined.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # Several of a kernel's callees may bring it.
        return joined


class _KernelCompiler(Compiler):  # type: ignore[misc]
    library = _OptimisedOnce

    def define_pipelines(self) -> list[Any]:
        manager = _Passes("freestanding")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _remembering_call_types(self.state.flags.forceinline):
            return super().compile_extra(function)


class _Translator(_KernelCompiler):
    library = _Unoptimised

    def compile_extra(self, function: Callable[..., object]) -> Any:
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Callers find a function by its entry point, for which any built-in method of its own will do.
        result = result._replace(entry_point=result.library.__sizeof__)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


def freestanding_kernel(function: F) -> F:
    """A `kernel` without Numba's runtime: to allocate in it is a compile error."""
    return _cached(function, function, nogil=True)


def kernel_with_gil(function: F) -> F:
    """A `freestanding_kernel` that touches Python objects."""
    return _cached(function, function)


def linked(function: F, origin: Callable[..., object]) -> Any:
    """Compile a function that kernels call by its address. It is cached under the name of ``origin``."""
    return _cached(function, origin, no_cpython_wrapper=True)


def _cached(function: F, origin: Callable[..., object], **options: bool) -> F:
    return jit.cached(function, origin, _nrt=False, pipeline_class=_KernelCompiler, **options)


def subroutine(function: F, forceinline: bool = False) -> F:
    """Compile a function that only kernels call, and that allocates nothing."""
    compiled = numba.njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False,
        pipeline_class=_Translator, forceinline=forceinline,
    )(function)  # fmt: skip
    # Numba would otherwise compile a copy for each constant that is passed.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda given, named: resolve(tuple(map(types.unliteral, given)), named)
    return cast(F, compiled)


def inline(function: F) -> F:
    """A `subroutine` that is compiled into each of its callers."""
    return subroutine(function, forceinline=True)
