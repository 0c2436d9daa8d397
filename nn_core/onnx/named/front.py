"""The part of a graph that makes a foreign model's tensors from named variables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.named.preprocessing import Feature, Filling, Group, Preprocessing
from nn_core.ops import Node
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim, Length, Size, least, product, quotient, terms
from nn_core.ragged import Ragged
from nn_core.rewrites.simplify import simplified
from nn_core.runtime.arrays import Data, gather

_HUGE = float(np.float32(1e32))


class Front:
    """Each object is padded as an experiment pads a single one, so its score does not depend on the batch.

    Parameters
    ----------
    masks : those that the caller gives

    Attributes
    ----------
    inputs : one for each group
    tensors : the node that stands for each tensor
    steps : the sequence along each of the tensors' free axes
    """

    def __init__(
        self, preprocessing: Preprocessing, tensors: Sequence[ops.TensorInput], masks: Collection[str]
    ) -> None:
        nodes = {node.name: node for node in tensors}
        self.inputs = tuple(_input(group, masks) for group in preprocessing.groups)
        self.tensors: dict[Node, Node] = {}
        self.steps: dict[Dim, ops.Input] = {}
        self._lengths: dict[Length, Dim] = {}
        for group, source in zip(preprocessing.groups, self.inputs, strict=True):
            for filling in group.fillings:
                node, length = nodes[filling.tensor], _length(group)
                self.tensors[node] = _filled(
                    node, filling, _scaled(source, filling), length, group.min_length
                )
                if isinstance(size := filling.size_in(node), Size):
                    self.steps |= {size: source} if group.sequence else {}
                    if size.length:
                        self._lengths[size.length] = length if isinstance(length, int) else length.size
        for node in tensors:
            if (made := self.tensors[node].axes) != self.resized(node.axes):
                raise LoadError(
                    f"the lengths in {preprocessing.origin} give {node.name!r} the axes {made}, where the "
                    f"model needs {self.resized(node.axes)}"
                )

    def resized(self, value: object) -> object:
        """An operation's argument, with the sequences' lengths in the place of the tensors'."""
        if isinstance(value, tuple):
            return tuple(map(self.resized, value))
        if isinstance(value, Length):  # One that an operation counts.
            return replace(value, operands=tuple(map(self.size, value.operands)))
        return self.size(value) if isinstance(value, Size) else value

    def size(self, dim: Dim) -> Dim:
        def of(length: Length) -> Dim:
            operands = tuple(map(self.size, length.operands))
            if length.rule in ("quotient", "least"):
                return (quotient if length.rule == "quotient" else least)(*operands)
            return self._lengths.get(length, replace(length, operands=operands).size)

        return sum(times * product(map(of, lengths)) for times, lengths in terms(dim))

    def feeds(self, data: Data) -> Iterator[dict[str, Array]]:
        """For each object, what another runtime must be given."""
        arrays: list[Array | Ragged] = gather(self.inputs, data, np.float32)
        everyone = Evaluation(dict(zip(self.inputs, arrays, strict=True)))
        for index in range(len(everyone)):
            one, feed = everyone.subset(np.array([index])), {}
            for tensor, node in self.tensors.items():
                assert isinstance(tensor, ops.TensorInput)
                with np.errstate(all="ignore"):
                    values, kind = one.value(node).astype(tensor.kind.dtype), tensor.kind
                shape = [one.size(self.size(size)) for size in kind.shape]
                feed[tensor.name] = values.reshape([1] * kind.batched + shape)
            yield feed


def _input(group: Group, masks: Collection[str]) -> ops.Input:
    names = (name for name in group.variables if name in masks or name not in group.masks)
    limit = group.max_length if group.sequence else 0
    return ops.Input(group.name, tuple(map(ops.Variable, names)), group.sequence, limit)


def _length(group: Group) -> int | Length:
    if group.max_length and group.min_length == group.max_length:
        return group.max_length
    name = (
        f"(steps of {group.name})"  # Lengths are counted in the order of their names, and this comes first.
    )
    return Length(name, "counted", (group.max_length,)) if group.max_length else Length(name)


def _row(values: Iterable[float], like: Node) -> Node:
    row = ops.Constant.of(*values)
    return ops.Repeat(row, like) if like.steps else row


def _scaled(source: ops.Input, filling: Filling) -> Node:
    features = filling.features
    if features[0].name in source.variables:
        x = simplified(ops.Select(source, tuple(source.variables.index(f.name) for f in features)))
        if any(feature.replace_inf_value is not None for feature in features):
            sound = ops.Arithmetic("greater", _row([_HUGE], x), ops.Activate(x, ops.Activation("abs")))
            x = ops.Where(sound, x, _row((f.replace_inf_value or 0 for f in features), x))
    else:
        x = _row([1], source)
    for recipe in (_centred, _clipped):
        columns = tuple(recipe(place, feature) for place, feature in enumerate(features))
        if any(column != ops.Column(column.source) for column in columns):
            x = ops.Transform(x, columns)
    return x


def _centred(place: int, feature: Feature) -> ops.Column:
    return ops.Column(place, offset=-feature.median, scale=feature.norm_factor)


def _clipped(place: int, feature: Feature) -> ops.Column:
    return ops.Column(place, low=feature.lower_bound, high=feature.upper_bound)


def _filled(tensor: ops.TensorInput, filling: Filling, x: Node, length: int | Length, at_least: int) -> Node:
    """The values, arranged as the tensor has them."""
    shape, order = list(tensor.kind.shape), list(range(len(tensor.kind.shape)))
    if x.steps and filling.axis is not None:
        x = ops.Padded(x, length, np.array([feature.pad for feature in filling.features], float), at_least)
        del shape[filling.axis]
        order.insert(filling.axis, order.pop(0))
    columns = tuple(size if isinstance(size, int) else 1 for size in shape)
    return ops.Rearrange(x, columns, tuple(order), len(tensor.axes))
