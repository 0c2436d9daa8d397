"""From a Numba function to an object file for one level of one target."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from nn_core import jit
from nn_core.freestanding import subroutine
from nn_core.native.targets import Level, Target


def translate_only() -> None:
    """Let kernels that are imported from now on stop at LLVM's IR. This process can then run none."""
    jit.cached = lambda function, origin, **options: subroutine(function)


def translated(function: Any, signature: Any) -> tuple[str, str]:
    """The IR of a function with all that it calls, and its name there."""
    function.compile(signature)
    result = function.overloads[signature]
    with global_compiler_lock:
        return str(result.library._get_module_for_linking()), result.fndesc.llvm_func_name


def object_file(text: str, function: str, symbol: str, target: Target, level: Level) -> bytes:
    """It defines ``symbol`` alone, in Numba's calling convention.

    The symbol is weak and hidden, so that the models in one program can share it.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        level.cpu, level.features, opt=3, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(text if level.fused else text.replace("@llvm.fma.", "@exact_fma."))
    for declared in [each for each in module.functions if each.name.startswith("exact_fma.")]:
        lanes = declared.name.removeprefix("exact_fma.").removesuffix("f32").lstrip("v")
        module.link_in(llvm.parse_assembly(str(_exact_fma(declared.name, int(lanes or 0)))))
    module.triple, module.data_layout = target.triple, str(machine.target_data)

    entry = module.get_function(function)
    # Numba's names hold serial numbers, which depend on what else the process has compiled.
    defined = [each for each in (*module.functions, *module.global_variables) if not each.is_declaration]
    for number, each in enumerate(defined):
        each.name, each.linkage = f"{symbol}.{number}", "internal"
    entry.name, entry.linkage, entry.visibility = symbol, "weak_odr", "hidden"

    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False  # As in Numba.
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _exact_fma(name: str, lanes: int) -> Any:
    """``a * b + c`` in float32 with one rounding, for a CPU that lacks the instruction, and without libm.

    The product is exact in float64. Rounding the sum to nearest there, and again to float32, could be off by
    one bit. Rounding it to odd cannot (Boldo and Melquiond, IEEE Transactions on Computers 57, 2008).
    """
    single, double, word = (
        ir.VectorType(kind, lanes) if lanes else kind
        for kind in (ir.FloatType(), ir.DoubleType(), ir.IntType(64))
    )
    function = ir.Function(ir.Module(), ir.FunctionType(single, [single] * 3), name)
    function.attributes.add("noinline")
    b = ir.IRBuilder(function.append_basic_block())
    x, y, addend = (b.fpext(argument, double) for argument in function.args)
    product = b.fmul(x, y)
    total = b.fadd(product, addend)
    added = b.fsub(total, product)
    error = b.fadd(b.fsub(product, b.fsub(total, added)), b.fsub(addend, added))  # Knuth's two-sum

    bits, inexact = b.bitcast(total, word), b.zext(b.fcmp_ordered("!=", error, double(None)), word)
    beyond = b.lshr(b.xor(bits, b.bitcast(error, word)), word([63] * lanes or 63))
    odd = b.or_(b.sub(bits, b.and_(beyond, inexact)), inexact)
    b.ret(b.fptrunc(b.bitcast(odd, double), single))
    return function.module
