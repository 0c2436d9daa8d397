"""C structs for kernels: declared as annotated classes, and laid out as aligned NumPy records.

A kernel reads and writes their fields by name, and passes one to another function as a single pointer.
"""

from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

T = TypeVar("T")

Int32 = Annotated[int, np.int32]


class Array(Protocol[T]):
    """A one-dimensional NumPy array. As a field, ``Annotated[Array[T], N]`` holds N items in place."""

    @overload
    def __getitem__(self, index: int, /) -> T: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Array[T]": ...
    def __setitem__(self, index: int, value: T, /) -> None: ...
    def __len__(self) -> int: ...


Three = Annotated[Array[float], 3]
Six = Annotated[Array[float], 6]


def dtype_of(kind: Any) -> np.dtype[Any]:
    """The layout of an annotated class, which is that of the C struct with the same fields."""
    if get_origin(kind) is Annotated:
        inner, detail = get_args(kind)
        return np.dtype((dtype_of(get_args(inner)[0]), (detail,)) if isinstance(detail, int) else detail)
    if kind in (int, float):
        return np.dtype(np.int64 if kind is int else np.float64)
    fields = get_type_hints(kind, include_extras=True)
    return np.dtype([(name, dtype_of(field)) for name, field in fields.items()], align=True)


def generated_by(resolve: Callable[..., Any]) -> Callable[[T], T]:
    """Make a stub a Numba intrinsic. The stub gives the name and the types, and ``resolve`` the code."""

    def replace(stub: T) -> T:
        return cast(T, intrinsic(resolve))

    return replace


def _items(context: Any, builder: Any, kind: Any, field: Any) -> list[Any]:
    first = context.make_array(kind)(context, builder, field).data
    return [cgutils.gep_inbounds(builder, first, index) for index in range(kind.shape[0])]


def _load(typing_context: Any, field: Any) -> tuple[Any, Callable[..., Any]]:
    result = types.UniTuple(field.dtype, field.shape[0])

    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        items = _items(context, builder, field, arguments[0])
        return context.make_tuple(builder, result, [builder.load(item) for item in items])

    return result(field), generate


@generated_by(_load)
def load(field: Array[float]) -> Any:
    """An array field as a tuple."""


def _store(typing_context: Any, field: Any, values: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        items = _items(context, builder, field, arguments[0])
        for item, value in zip(items, cgutils.unpack_tuple(builder, arguments[1]), strict=True):
            builder.store(value, item)
        return context.get_dummy_value()

    return types.void(field, values), generate


@generated_by(_store)
def store(field: Array[float], values: tuple[float, ...]) -> None:
    """Fill an array field from a tuple of its length."""


def _clear(typing_context: Any, struct: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        cgutils.memset(builder, arguments[0], cgutils.intp_t(struct.size), 0)
        return context.get_dummy_value()

    return types.void(struct), generate


@generated_by(_clear)
def clear(struct: object) -> None:
    """Set every field to 0."""


def _copy(typing_context: Any, to: Any, source: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        cgutils.raw_memmove(builder, arguments[0], arguments[1], cgutils.intp_t(source.size), 1)
        return context.get_dummy_value()

    return types.void(to, source), generate


@generated_by(_copy)
def copy(to: object, source: object) -> None:
    """Copy a struct to one that starts with the same fields. Numba's own assignment goes byte by byte."""


def _array_at(typing_context: Any, address: Any, count: Any, dtype: Any) -> tuple[Any, Callable[..., Any]]:
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        array = context.make_array(kind)(context, builder)
        size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), generate


@generated_by(_array_at)
def array_at(address: int, count: int, dtype: np.dtype[Any]) -> Any:
    """The array that a C pointer and a count describe."""


def _address_of(typing_context: Any, array: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
        return builder.ptrtoint(
            context.make_array(array)(context, builder, arguments[0]).data, cgutils.intp_t
        )

    return types.int64(array), generate


@generated_by(_address_of)
def address_of(array: Any) -> Any:
    """Of the first item."""
