"""Compiling a large kernel that needs no runtime, as C's freestanding programs need none.

Numba optimises every function together with all that it calls, and makes machine code for it. In a kernel
that is ten calls deep, the innermost code goes through LLVM ten times. A `subroutine` is only translated;
LLVM then sees it once, as a part of the kernel.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core import typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager

from nn_core.jit import kernel

F = TypeVar("F", bound=Callable[..., object])


# Numba's other passes serve closures, generators, exceptions and array expressions, which need its runtime.
_PASSES = (
    untyped_passes.TranslateByteCode, untyped_passes.FixupArgs, untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites, untyped_passes.ReconstructSSA, typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis, typed_passes.IRLegalization, typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)  # fmt: skip


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """One function's IR. What it calls is joined to it only when a kernel asks, and not at every level."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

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


class _Translator(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("translate")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Callable[..., object]) -> Any:
        library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library, self.state.flags.no_compile = library, True
        # Callers find a function by its entry point, for which any built-in method of its own will do.
        result = super().compile_extra(function)._replace(entry_point=library.__sizeof__)
        result.target_context.insert_user_function(result.entry_point, result.fndesc, [library])
        return result


def freestanding_kernel(function: F) -> F:
    """A `kernel` without Numba's runtime: to allocate in it is a compile error."""
    compiled = kernel(function)
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled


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
