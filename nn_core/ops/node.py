"""What every operation has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from nn_core.errors import LoadError
from nn_core.ops.registry import registered
from nn_core.ops.sizes import Dim, Length

Array = NDArray[Any]
Shape = tuple[int, "Source | None"]  # A node's width and its steps.

_LARGEST = np.finfo(np.float32).max


def array_name(index: int, field: str) -> str:
    """The name of a parameter of the node at this place in ``model.nodes``."""
    return f"hltml.{index}.{field}"


@cache
def _parameters(kind: Any) -> list[str]:
    return [item.name for item in fields(kind) if item.init]


@dataclass(frozen=True, eq=False, repr=False)
class Node(ABC):
    """An operation applied to other nodes. Its value is rows of features: one for each object, one for
    each step, or an array of them for each object.

    Attributes
    ----------
    width : the number of columns
    steps : the sequence input whose steps the rows follow; None if there is a row for each object
    axes : the shape of each object's array of rows, such as particles and their neighbours, or a grid
    trainable : the fields that training adjusts
    takes_views : whether `lower` is given a `View` of each operand, which saves copies, instead of a `Slot`
    """

    width: int = field(init=False)
    steps: Source | None = field(init=False)
    axes: tuple[Dim, ...] = field(init=False)
    trainable: ClassVar[tuple[str, ...]] = ()
    takes_views: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        registered(cls)

    def __post_init__(self) -> None:
        for name, value in self.arguments().items():
            if isinstance(value, list):
                object.__setattr__(self, name, tuple(value))
            elif isinstance(value, np.ndarray) and (value.flags.writeable or not value.flags.owndata):
                frozen = value.copy()
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)
        width, steps = self.check()
        self.require(width > 0, "it has no columns")
        object.__setattr__(self, "width", width)
        object.__setattr__(self, "steps", steps)
        object.__setattr__(self, "axes", self.find_axes())
        self.require(not (steps and self.axes), "steps have no axes")
        self.require(all(not isinstance(size, int) or size > 0 for size in self.axes), "an axis is empty")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(width={self.width}{f', axes={self.axes}' * bool(self.axes)})"

    def arguments(self) -> dict[str, Any]:
        """What the node was made from, by name."""
        return {name: getattr(self, name) for name in _parameters(type(self))}

    @cached_property
    def sources(self) -> tuple[Node, ...]:
        """The nodes that this one reads."""
        groups = (value if isinstance(value, tuple) else (value,) for value in self.arguments().values())
        return tuple(item for group in groups for item in group if isinstance(item, Node))

    @property
    def operands(self) -> tuple[Node, ...]:
        """The sources that are computed first, for all objects, and handed to the three methods below."""
        return self.sources

    @property
    def sequence_input(self) -> Source:
        """`steps`, of a node that is known to have them."""
        assert self.steps is not None
        return self.steps

    def require(self, condition: object, fault: str) -> None:
        if not condition:
            raise LoadError(f"{type(self).__name__}: {fault}")

    def require_shape(self, name: str, *shape: int) -> None:
        """Check that a parameter has this shape, and is finite in float32."""
        array = getattr(self, name)
        self.require(isinstance(array, np.ndarray), f"{name} must be a NumPy array")
        self.require(array.shape == shape, f"{name} has shape {array.shape}; expected {shape}")
        finite = np.abs(array) <= _LARGEST
        self.require(finite.all(), f"{name} holds NaN, infinity or a value beyond float32")

    def common_steps(self) -> Source | None:
        """The steps of the sources, which must agree."""
        axes = {source.steps for source in self.sources}
        self.require(len(axes) == 1, "its sources must all be per object, or all follow one sequence")
        return axes.pop()

    def find_axes(self) -> tuple[Dim, ...]:
        """Those of the sources, which must agree, unless the operation says otherwise."""
        found = {source.axes for source in self.sources}
        self.require(len(found) <= 1, f"its sources differ in their axes: {found}")
        return found.pop() if found else ()

    @property
    def has_many_zeros(self) -> bool:
        """Whether it holds many zeros, as after a ReLU. It is a hint for speed alone."""
        return False

    @property
    def counted(self) -> Length | None:
        """The length that this node finds from the data, for itself and for the nodes after it."""
        return None

    @abstractmethod
    def check(self) -> Shape:
        """Refuse arguments that do not fit; return the width and the steps."""

    @abstractmethod
    def reference(self, batch: Any, operands: list[Array]) -> Array:
        """The definition, in float64, on arrays of shape (rows, width). ``batch`` is an `Evaluation`."""

    def onnx(self, scope: Any, operands: list[str]) -> str:
        """The ONNX form, written into a `Scope`, on tensors (objects, width) or (objects, steps, width)."""
        raise LoadError(f"{type(self).__name__} has no ONNX form")

    @abstractmethod
    def lower(self, stage: Any, operands: list[Any]) -> Any:
        """Add the kernel calls to a `Stage`, and return the `Slot` or the `View` of the result."""


@dataclass(frozen=True, eq=False, repr=False)
class Source(Node):
    """A node whose value the caller gives, by name, or a selection of such a node's steps."""

    name: str

    @property
    def most_steps(self) -> int:
        """How many of an object's steps are used at most."""
        return 2**31 - 1

    @property
    def lengths_name(self) -> str:
        """In ONNX, the tensor that says how many of the padded steps are real."""
        return f"{self.name}_length"

    def kept(self, counts: Array) -> Array:
        """How many of so many steps are used."""
        return np.minimum(counts, self.most_steps)

    def lengths(self, batch: Any) -> Array:
        """How many steps of each object of an `Evaluation` are used."""
        return self.kept(batch.ragged(self).counts)

    def onnx_given(self, scope: Any) -> str:
        """How many steps each object has before the limit applies."""
        return self.lengths_name

    def arrange(self, stage: Any, layout: int) -> None:
        """Add the kernel call that fills the layout of this number."""
        stage.call("arrange", layout, stage.buffer(self), stage.members)


def ordered(
    roots: Iterable[Node], needs: Callable[[Node], Iterable[Node]] = lambda node: node.sources
) -> list[Node]:
    """The roots and all that they need, each after its sources."""
    done: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            done[node] = None
        elif node not in done:
            pending.append((node, True))
            pending.extend((source, False) for source in reversed(list(needs(node))))
    return list(done)
