"""A model: named outputs of an immutable graph."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from nn_core.errors import LoadError
from nn_core.ops.inputs import Input
from nn_core.ops.node import Node, ordered
from nn_core.runtime.arrays import Data

if TYPE_CHECKING:
    from nn_core.runtime.engine import Engine

# By output name, an array of shape (n, k); for an output that has steps, a `Ragged`.
Results = dict[str, Any]


@dataclass(frozen=True)
class Output:
    """A node whose value the model returns, and optionally a name for each of its columns."""

    node: Node
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))
        if self.labels and len(self.labels) != self.node.width:
            raise LoadError(f"an output has {self.node.width} columns but {len(self.labels)} labels")


class Model:
    """Scores objects on the Numba core. It pickles, and threads may share it.

    Parameters
    ----------
    outputs : what to return, by name
    metadata : anything that JSON can hold; it is saved with the model
    inputs : the inputs in order. By default, those that the outputs need.

    Examples
    --------
    >>> import numpy as np
    >>> from nn_core import ops
    >>> x = ops.Input("x", (ops.Variable("a"), ops.Variable("b")))
    >>> model = Model({"y": ops.Dense(x, weights=np.array([[1.0], [2.0]]), bias=np.array([0.5]))})
    >>> model({"a": [1, 0], "b": [1, 3]})["y"].tolist()
    [[3.5], [6.5]]
    """

    def __init__(
        self,
        outputs: Mapping[str, Output | Node],
        metadata: Mapping[str, Any] | None = None,
        inputs: tuple[Input, ...] = (),
    ) -> None:
        named = {name: out if isinstance(out, Output) else Output(out) for name, out in outputs.items()}
        self.outputs: Mapping[str, Output] = MappingProxyType(named)
        self.nodes = tuple(ordered([*inputs, *(output.node for output in named.values())]))
        found = [node for node in self.nodes if isinstance(node, Input)]
        self.inputs: Mapping[str, Input] = MappingProxyType({node.name: node for node in found})
        self.metadata: Mapping[str, Any] = MappingProxyType(json.loads(json.dumps(dict(metadata or {}))))
        if not found or not named:
            raise LoadError("a model needs at least one input and one output")
        if len(self.inputs) < len(found):
            raise LoadError(f"two inputs share a name: {[node.name for node in found]}")

    def __repr__(self) -> str:
        return f"Model(inputs={list(self.inputs)}, outputs={list(self.outputs)})"

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[object, ...]]:
        from nn_core.runtime.description import assemble, describe

        return assemble, describe(self)

    @cached_property
    def _engine(self) -> Engine:
        from nn_core.runtime.engine import Engine

        return Engine(self)

    def __call__(self, inputs: Data) -> Results:
        """Score a batch.

        Parameters
        ----------
        inputs : a mapping by input name or, for a model with one input, that input alone.
            An input is an array of shape (n, F) or, for a sequence, a `Ragged` or an awkward array of type
            ``n * var * F``. Records, data frames and mappings are matched by variable name.

        Returns
        -------
        By output name, a float32 array of shape (n, k).
        """
        return self._engine.batch(inputs)

    @cached_property
    def one(self) -> Callable[[Data], Results]:
        """Score one object at the lowest latency: inputs of shape (F,) and (steps, F) give outputs (k,)."""
        return self._engine.one
