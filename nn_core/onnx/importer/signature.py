"""The inputs and outputs of a foreign model, under what has been found out about their sizes."""

import re

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from nn_core import ops
from nn_core.encoding import Element
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.attempt import Assumptions
from nn_core.onnx.importer.call import Value
from nn_core.onnx.importer.limits import MAX_RANK
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.tensor import Factor, Tensor, made
from nn_core.ops.sizes import OBJECTS, Dim, Length, Size, lengths_in, substituted
from nn_core.runtime.graph import Output

_NO_NAME = "", "?", "None", "-1"


def given_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Older files list their weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in weights]


def _free_length(name: str) -> Size:
    """A length is known by its name, which must not read as a number or as a formula of others."""
    word = re.sub(r"\W", lambda other: f"_{ord(other[0]):x}_", name)
    return Length(f"_{word}" if word[0].isdigit() else word).size


def written_shape(info: ValueInfoProto) -> list[Dim]:
    if not info.type.tensor_type.HasField("shape"):
        raise LoadError(f"the input {info.name!r} is no tensor of a known rank")
    within(len(info.type.tensor_type.shape.dim), MAX_RANK, "dimensions in one tensor")
    shape: list[Dim] = []
    for axis, dim in enumerate(info.type.tensor_type.shape.dim):
        name = f"{info.name}_{axis}" if dim.dim_param in _NO_NAME else dim.dim_param
        shape.append(dim.dim_value if dim.dim_value > 0 else _free_length(name))
    return shape


def first_assumptions(inputs: list[ValueInfoProto]) -> Assumptions:
    is_batch = all(shape and isinstance(shape[0], Size) for shape in map(written_shape, inputs))
    return Assumptions("free" if is_batch else "written")


def input_nodes(inputs: list[ValueInfoProto], assumed: Assumptions) -> tuple[ops.TensorInput, ...]:
    """Files often call every first axis a batch, be it of nodes or of edges. Only use makes two equal."""
    shapes = [written_shape(info) for info in inputs]
    firsts = [shape[:1] for shape in shapes]
    for place, (info, shape) in enumerate(zip(inputs, shapes, strict=True)):
        if shape and isinstance(shape[0], Size) and shape[:1] in firsts[:place]:
            shape[0] = _free_length(f"{shape[0]}_of_{info.name}")
    return tuple(_input_node(info, shape, assumed) for info, shape in zip(inputs, shapes, strict=True))


def _input_node(info: ValueInfoProto, written: list[Dim], assumed: Assumptions) -> ops.TensorInput:
    shape = [substituted(size, assumed.sizes) for size in written]
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)).name
    if dtype not in Element.names():
        raise LoadError(f"the input {info.name!r} is {dtype}; the types are {', '.join(Element.names())}")
    batched = assumed.batch != "written" or shape[:1] == [1]
    node = ops.TensorInput(info.name, kind=ops.TensorType(tuple(shape[batched:]), dtype, batched))
    made(node)
    return node


def input_tensor(node: ops.TensorInput, assumed: Assumptions) -> Tensor:
    """With its features in the columns: the last fixed axis that is not known to be something else."""
    factors, rank = tuple(map(Factor, node.kind.shape)), len(node.axes)
    dims = tuple(zip(factors))
    if node.kind.batched:
        dims = (Factor(OBJECTS.size if assumed.batch == "free" else 1),), *dims
    tensor = Tensor(node, factors[:rank], factors[rank:], dims, np.dtype(node.kind.dtype))
    excluded = assumed.not_features if len(factors) > 1 else ()
    columns = [factor for factor in tensor.stored if factor.is_fixed and factor.size not in excluded][-1:]
    return tensor.laid_out([factor for factor in tensor.stored if factor not in columns], columns)


def output_of(info: ValueInfoProto, value: Value, assumed: Assumptions, any_batched: bool) -> Output:
    if not isinstance(value, Tensor | np.ndarray):
        raise LoadError("an output that is no tensor is not supported")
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
    is_double = tensor.dtype.kind == "f" and info.type.tensor_type.elem_type == TensorProto.DOUBLE
    return Output(node, kind=ops.TensorType(shape, "float64" if is_double else tensor.dtype.name, batched))
