"""The inputs and outputs of a foreign model, under what has been found out about their sizes."""

from dataclasses import dataclass, field, replace
from math import gcd
from typing import Literal

import numpy as np
from onnx import ValueInfoProto, helper

from nn_core import ops
from nn_core.encoding import Element
from nn_core.errors import LoadError
from nn_core.onnx.importer.call import Value
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.tensor import Factor, Tensor, made
from nn_core.ops.sizes import OBJECTS, Dim, Length, Size, divided, lengths_in, substituted, terms
from nn_core.runtime.graph import Output


@dataclass(frozen=True)
class Assumptions:
    """An import starts from the most useful ones, and starts again when it finds one to be wrong.

    Parameters
    ----------
    batch : whether the inputs' first axis is a ``free`` number of objects, ``one`` object, or as ``written``
    sizes : what some free lengths must be, in terms of the others
    not_features : sizes of axes that do not belong in the columns
    """

    batch: Literal["free", "one", "written"]
    sizes: dict[Length, Dim] = field(default_factory=dict)
    not_features: frozenset[Dim] = frozenset()

    def with_zero(self, difference: Dim) -> "Assumptions | None":
        """Solved for one length; None if that cannot be done."""
        if not isinstance(difference, Size):
            return None
        for length in lengths_in([difference]):
            while (smaller := divided(difference, length.size)) is not None:
                difference = smaller
        common = gcd(*(times for times, _ in terms(difference)))
        difference = divided(difference, common) or 0
        if OBJECTS in lengths_in([difference]):
            return Assumptions("one" if difference in (OBJECTS.size - 1, 1 - OBJECTS.size) else "written")
        for times, lengths in reversed(terms(difference)):
            if abs(times) == len(lengths) == 1 and lengths[0].rule == "given":
                value = lengths[0].size - difference * times
                if lengths[0] not in lengths_in([value]) and (isinstance(value, Size) or value > 0):
                    known = {
                        other: substituted(size, {lengths[0]: value}) for other, size in self.sizes.items()
                    }
                    return replace(self, sizes=known | {lengths[0]: value})
        return None


def written_shape(info: ValueInfoProto) -> list[Dim]:
    if not info.type.tensor_type.HasField("shape"):
        raise LoadError(f"the input {info.name!r} is no tensor of a known rank")
    dims = enumerate(info.type.tensor_type.shape.dim)
    names = (
        dim.dim_value if dim.dim_value > 0 else dim.dim_param.strip("?") or f"{info.name}[{i}]"
        for i, dim in dims
    )
    return [name if isinstance(name, int) else Length(name.replace(" ", "_")).size for name in names]


def first_assumptions(inputs: list[ValueInfoProto]) -> Assumptions:
    free = all(isinstance((*written_shape(info), 1)[0], Size) for info in inputs)
    return Assumptions("free" if free else "written")


def input_node(info: ValueInfoProto, assumed: Assumptions) -> ops.TensorInput:
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)).name
    if dtype not in Element.names():
        raise LoadError(f"the input {info.name!r} is {dtype}; the types are {', '.join(Element.names())}")
    shape = [substituted(size, assumed.sizes) for size in written_shape(info)]
    batched = assumed.batch != "written" or shape[:1] == [1]
    node = ops.TensorInput(info.name, kind=ops.TensorType(tuple(shape[batched:]), dtype, batched))
    made(node)
    return node


def input_tensor(node: ops.TensorInput, assumed: Assumptions) -> Tensor:
    """With its features in the columns: the last fixed axis that is not known to be something else."""
    kind, factors = node.kind, tuple(map(Factor, node.kind.shape))
    first = [(Factor(OBJECTS.size if assumed.batch == "free" else 1),)] * kind.batched
    tensor = Tensor(
        node,
        factors[: len(node.axes)],
        factors[len(node.axes) :],
        (*first, *zip(factors)),
        np.dtype(kind.dtype),
    )
    fixed = [
        f for f in tensor.stored if f.is_fixed and (f.size not in assumed.not_features or len(factors) == 1)
    ]
    return tensor.laid_out([factor for factor in tensor.stored if factor not in fixed[-1:]], fixed[-1:])


def output_of(value: Value, assumed: Assumptions, any_batched: bool) -> Output:
    tensor = Tensor.of(value)
    if assumed.batch == "free" and tensor.shape[:1] != (OBJECTS.size,):
        raise MixesObjects
    batched = assumed.batch == "free" or (any_batched and tensor.shape[:1] == (1,))
    shape, factors = tensor.shape[batched:], tuple(f for dim in tensor.dims[batched:] for f in dim)
    if any(length.rule == "counted" for length in lengths_in(shape)):
        raise LoadError("an output whose size depends on the values of the inputs is not supported")
    columns = tensor.columns if factors[len(factors) - len(tensor.columns) :] == tensor.columns else ()
    if not columns and factors and factors[-1].is_fixed:
        columns = factors[-1:]
    node = tensor.arranged(factors[: len(factors) - len(columns)], columns)
    return Output(node, kind=ops.TensorType(shape, tensor.dtype.name, batched))
