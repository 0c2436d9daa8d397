"""The three value types that kernels add to Numba's, and the way to write an operation on them in LLVM."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from nn_core.encoding import LANES

F32, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR, BITS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)

Value = Any  # An LLVM value.
T = TypeVar("T")


class Vec:
    """``LANES`` float32 values. In arithmetic, a number stands for a vector full of it."""

    if TYPE_CHECKING:

        def __add__(self, other: Vec | float) -> Vec: ...
        def __sub__(self, other: Vec | float) -> Vec: ...
        def __mul__(self, other: Vec | float) -> Vec: ...
        def __truediv__(self, other: Vec | float) -> Vec: ...


class Floats:
    """A pointer to float32. Adding an integer moves it. It keeps nothing alive."""

    if TYPE_CHECKING:

        def __add__(self, offset: int) -> Floats: ...
        def __getitem__(self, index: int) -> float: ...
        def __setitem__(self, index: int, value: float) -> None: ...


class Ints:
    """A pointer to int64."""

    if TYPE_CHECKING:

        def __add__(self, offset: int) -> Ints: ...
        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...


class VecType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vec")


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


@register_model(VecType)
class _VecModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VecType) -> None:
        super().__init__(manager, kind, VECTOR)


@register_model(PointerType)
class _PointerModel(models.StructModel):  # type: ignore[misc]
    """An address. Under NUMBA_BOUNDSCHECK=1 it also carries the bounds of its array."""

    def __init__(self, manager: Any, kind: PointerType) -> None:
        bounds = [("low", types.int64), ("high", types.int64)] if numba.config.BOUNDSCHECK else []
        super().__init__(manager, kind, [("address", types.CPointer(kind.dtype)), *bounds])


TYPES = {
    Vec: VecType(), Floats: PointerType(types.float32), Ints: PointerType(types.int64),
    int: types.int64, float: types.float32, np.float64: types.float64, bool: types.boolean,
    type(None): types.void,
}  # fmt: skip


@dataclass(frozen=True)
class Code:
    """The place where a primitive writes its instructions."""

    context: Any
    builder: Any

    def __post_init__(self) -> None:
        # Kernels are vectorised and unrolled by design. More of it by LLVM only costs compile time.
        self.builder.function.attributes.add("optsize")

    def call(self, name: str, result: Any, *arguments: Value) -> Value:
        """Call one of LLVM's intrinsics."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def number(self, value: Value) -> Value:
        """Any number as a float32."""
        if isinstance(value.type, ir.IntType):
            return self.builder.sitofp(value, F32)
        return self.builder.fptrunc(value, F32)

    def splat(self, value: Value) -> Value:
        empty = ir.VectorType(value.type, LANES)(None)
        return self.builder.shuffle_vector(
            self.builder.insert_element(empty, value, I32(0)), empty, BITS(None)
        )

    def vector(self, value: Value) -> Value:
        """A vector as it is, or a number in every lane."""
        return value if value.type == VECTOR else self.splat(self.number(value))

    def first_lanes(self, count: Value) -> Value:
        return self.builder.icmp_signed(
            "<", BITS(list(range(LANES))), self.splat(self.builder.trunc(count, I32))
        )

    def moved(self, pointer: Value, offset: Value) -> Value:
        address = self.builder.gep(self.builder.extract_value(pointer, 0), [offset])
        return self.builder.insert_value(pointer, address, 0)

    def address(self, pointer: Value, count: Value | int = 1) -> Value:
        """The address of so many items, which are about to be read or written."""
        b = self.builder
        address = b.extract_value(pointer, 0)
        if numba.config.BOUNDSCHECK:
            end = b.gep(address, [I64(count) if isinstance(count, int) else count])
            below = b.icmp_unsigned("<", b.ptrtoint(address, I64), b.extract_value(pointer, 1))
            above = b.icmp_unsigned(">", b.ptrtoint(end, I64), b.extract_value(pointer, 2))
            with b.if_then(b.or_(below, above), likely=False):
                self.context.call_conv.return_user_exc(b, IndexError, ("a kernel left its array",))
        return address

    def pointer(self, kind: type, address: Value, *bounds: Value) -> Value:
        layout = self.context.get_value_type(TYPES[kind])
        members = [self.builder.bitcast(address, layout.elements[0]), *bounds][: len(layout.elements)]
        return cgutils.make_anonymous_struct(self.builder, members, layout)


def primitive(result: type[T]) -> Callable[[Callable[..., Value]], Callable[..., T]]:
    """Make ``write(code, *LLVM values)`` callable from kernels, as a function that returns ``result``."""

    def define(write: Callable[..., Value]) -> Callable[..., T]:
        def resolve(typing_context: Any, *given: Any) -> tuple[Any, Callable[..., Value]]:
            def generate(context: Any, builder: Any, signature: Any, arguments: list[Value]) -> Value:
                value = write(Code(context, builder), *arguments)
                return context.get_dummy_value() if value is None else value

            widened = [types.int64 if isinstance(kind, types.Integer) else kind for kind in given]
            return TYPES[result](*widened), generate

        resolve.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
        resolve.__name__ = write.__name__
        return cast(Callable[..., T], intrinsic(resolve))

    return define
