"""A model: named outputs of an immutable graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nn_core.errors import LoadError
from nn_core.runtime.arrays import Data
from nn_core.runtime.description import assemble, describe
from nn_core.runtime.graph import Graph, Results

if TYPE_CHECKING:
    from nn_core.runtime.engine import Engine
    from nn_core.runtime.tensor_engine import TensorEngine


class Model(Graph):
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

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, (type(self), *describe(self))

    def only(self, outputs: Sequence[str]) -> Model:
        """A model with the same inputs that computes no more than these outputs need."""
        if unknown := [name for name in outputs if name not in self.outputs]:
            raise LoadError(f"it has no output {unknown[0]!r}; it has {list(self.outputs)}")
        return Model(
            {name: self.outputs[name] for name in outputs}, self.metadata, tuple(self.inputs.values())
        )

    @cached_property
    def _engine(self) -> Engine | TensorEngine:
        # Importing Numba takes half a second, which a model that is only inspected should not cost.
        from nn_core.runtime.engine import Engine
        from nn_core.runtime.tensor_engine import TensorEngine

        return TensorEngine(self) if self.tensors else Engine(self)

    def __call__(self, inputs: Data) -> Results:
        """Score a batch.

        Parameters
        ----------
        inputs : a mapping by input name or, for a model with one input, that input alone.
            An input is an array of shape (n, F) or, for a sequence, a `Ragged` or an awkward array of type
            ``n * var * F``. Records, data frames and mappings are matched by variable name.
            A foreign ONNX model takes the mapping that onnxruntime takes.

        Returns
        -------
        By output name, a float32 array of shape (n, k); from a foreign model, as in its file.
        """
        return self._engine.batch(inputs)

    @cached_property
    def one(self) -> Callable[[Data], Results]:
        """Score one object at the lowest latency: inputs of shape (F,) and (steps, F) give outputs (k,)."""
        return self._engine.one
