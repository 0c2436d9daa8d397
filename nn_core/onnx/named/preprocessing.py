"""Which variables fill each tensor of a foreign model, and how they are scaled and padded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nn_core.errors import LoadError
from nn_core.ops.inputs import TensorInput
from nn_core.ops.sizes import Dim, product

MAX_LENGTH = 65_535


@dataclass(frozen=True)
class Feature:
    """``clip((x - median) * norm_factor, lower_bound, upper_bound)``, and ``pad`` in an empty slot.

    Before that, any ``replace_inf_value`` takes the place of NaN and of values beyond 1e32.
    """

    name: str
    median: float = 0.0
    norm_factor: float = 1.0
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    replace_inf_value: float | None = None
    pad: float = 0.0


@dataclass(frozen=True)
class Filling:
    """One tensor. ``axis`` is that of the steps in one object's shape; the features fill the others."""

    tensor: str
    features: tuple[Feature, ...]
    axis: int | None = None

    @property
    def is_mask(self) -> bool:
        first, *others = self.features
        return self.axis is not None and not others and first.name.lower().endswith("mask")

    def size_in(self, node: TensorInput) -> Dim:
        return 1 if self.axis is None else node.kind.shape[self.axis]


@dataclass(frozen=True)
class Group:
    """One input of the named model, such as the particles, and the tensors that it fills.

    A sequence is cut to ``max_length``, unless that is 0, and padded to ``min_length``.
    """

    name: str
    fillings: tuple[Filling, ...]
    sequence: bool = False
    min_length: int = 0
    max_length: int = 0

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(feature.name for filling in self.fillings for feature in filling.features))

    @property
    def masks(self) -> list[str]:
        """The variables that are 1 at each step unless they are given."""
        found = [filling.features[0].name for filling in self.fillings if filling.is_mask]
        return found if set(self.variables) - set(found) else []


@dataclass(frozen=True)
class Preprocessing:
    """``origin`` says where it was found. ``output_names`` are those of the outputs' columns."""

    origin: str
    groups: tuple[Group, ...]
    output_names: tuple[str, ...] = ()

    @property
    def masks(self) -> frozenset[str]:
        return frozenset(mask for group in self.groups for mask in group.masks)


def steps_axes(node: TensorInput, width: int) -> list[int]:
    """The axes along which a tensor could hold steps of so many features."""
    shape = node.kind.shape
    return [axis for axis in range(len(shape)) if product(shape[:axis] + shape[axis + 1 :]) == width]


def is_row(node: TensorInput, width: int) -> bool:
    return product(node.kind.shape) == width


def unscaled(name: str, node: TensorInput, variables: Sequence[str]) -> Group:
    """Variables that go into a tensor as they are: a row, or steps that zeros pad to any fixed length."""
    features = tuple(map(Feature, variables))
    if is_row(node, len(features)):
        return Group(name, (Filling(node.name, features),))
    if not (axes := steps_axes(node, len(features))):
        raise LoadError(f"{len(features)} variables do not fit the input {node.name!r}, {node.kind}")
    length = size if isinstance(size := node.kind.shape[axes[0]], int) else 0
    return Group(name, (Filling(node.name, features, axes[0]),), True, length, length)


def from_variables(tensors: Sequence[TensorInput], variables: Mapping[str, Sequence[str]]) -> Preprocessing:
    if set(variables) != {node.name for node in tensors}:
        raise LoadError(f"variables are named for {list(variables)}; expected {[n.name for n in tensors]}")
    return Preprocessing("the names given", tuple(unscaled(n.name, n, variables[n.name]) for n in tensors))
