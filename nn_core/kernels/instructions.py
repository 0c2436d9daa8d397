"""The instruction set. A kernel joins it with `instruction`, and its annotations say how it is called.

Each kernel is compiled and cached on its own, when a model first needs it, and is called by its address.
It returns nothing, or an int: 0 to go on, a `Status` to end the call, or minus the words to jump back.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from types import FunctionType
from typing import Any, TypeVar, cast, get_type_hints

from numba.core import types
from numba.extending import intrinsic

from nn_core.encoding import Opcode
from nn_core.freestanding import inline, linked, subroutine
from nn_core.jit import named
from nn_core.kernels.arguments import READERS
from nn_core.kernels.primitive import I64, TYPES, Code, Ints, Value, primitive

F = TypeVar("F", bound=Callable[..., object])
Kernel = Callable[..., int | None]
SIGNATURE = (TYPES[Ints], TYPES[Ints])  # Of every compiled instruction: the registers, and its own words.


@dataclass(frozen=True, eq=False)
class Instruction:
    """A kernel, and the function that is at the top of its module: itself, or what made it."""

    name: str
    kernel: Any
    origin: Any

    @cached_property
    def parameters(self) -> list[type]:
        return [kind for name, kind in get_type_hints(self.kernel.py_func).items() if name != "return"]

    @cached_property
    def dispatcher(self) -> Any:
        """Numba's function of `SIGNATURE` that reads the arguments and calls the kernel."""
        call = intrinsic(lambda context, registers, words: (types.int64(*SIGNATURE), self._generate))

        def run(registers: Ints, words: Ints) -> Any:
            return call(registers, words)

        origin = FunctionType(self.origin.__code__, self.origin.__globals__)
        return linked(named(run, f"run_{self.name}"), named(origin, self.name))

    @cached_property
    def address(self) -> int:
        return code_address(self.dispatcher, SIGNATURE)

    def _generate(self, context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
        code, (registers, words), read = Code(context, builder), arguments, []
        for kind in self.parameters:
            reader, length = READERS[kind]
            read.append(_call(code, reader, SIGNATURE, [registers, words]))
            words = code.moved(words, I64(length))
        result, value = _call(code, self.kernel, *zip(*read, strict=True))
        return I64(0) if result == types.none else context.cast(builder, value, result, types.int64)


_SINGLE: dict[str, Instruction] = {}
_FAMILIES: dict[str, Callable[[int], Instruction]] = {}


def instruction(function: F) -> F:
    """Let `Stage.call` call this kernel by its name. Other kernels can call it too."""
    _SINGLE[function.__name__] = Instruction(function.__name__, inline(function), function)
    return subroutine(function)


def family(make: Callable[[Any], Kernel]) -> None:
    """Register a function that makes a kernel for each opcode, so that no loop has to branch on it.

    In `Stage.call`, the opcode follows the kernel's arguments.
    """
    opcodes: type[Opcode] = next(iter(get_type_hints(make).values()))

    @cache
    def variant(code: int) -> Instruction:
        name = f"{make.__name__}_{opcodes(code).name.lower()}"
        return Instruction(name, inline(named(make(opcodes(code)), name)), make)

    _FAMILIES[make.__name__] = variant


@cache
def _import_kernels() -> None:
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        importlib.import_module(f"{__package__}.{module.name}")


def find(name: str, arguments: tuple[Any, ...]) -> tuple[Instruction, tuple[Any, ...]]:
    """The instruction for a call, and the arguments that its kernel takes."""
    _import_kernels()
    return (
        (_FAMILIES[name](arguments[-1]), arguments[:-1]) if name in _FAMILIES else (_SINGLE[name], arguments)
    )


def _call(code: Code, function: Any, kinds: Any, values: Any) -> tuple[Any, Value]:
    dispatcher = types.Dispatcher(function)
    signature = dispatcher.get_call_type(code.context.typing_context, tuple(kinds), {})
    return signature.return_type, code.context.get_function(dispatcher, signature)(code.builder, values)


def code_address(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    """Compile a function that returns an int, for `call_at`."""
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def call_at(
    code: Code, address: Value, signature: tuple[Any, ...], arguments: list[Value], release_gil: bool = False
) -> Value:
    """Call the function at a `code_address`."""
    convention, b = code.context.call_conv, code.builder
    target = b.inttoptr(address, convention.get_function_type(types.int64, signature).as_pointer())
    thread = code.context.get_python_api(b).save_thread() if release_gil else None
    status, value = convention.call_function(b, target, types.int64, signature, arguments)
    if release_gil:
        code.context.get_python_api(b).restore_thread(thread)
    with b.if_then(status.is_error, likely=False):  # Only a bounds check raises.
        convention.return_status_propagate(b, status)
    return cast(Value, value)


@primitive(int)
def execute(code: Code, address: Value, registers: Value, words: Value) -> Value:
    """Run the compiled instruction at this address."""
    return call_at(code, address, SIGNATURE, [registers, words])
