"""A model from an ONNX file that another program wrote."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nn_core.errors import InputError
from nn_core.onnx.named.find import preprocessing_of
from nn_core.onnx.named.front import Front
from nn_core.onnx.named.graph import named_model
from nn_core.onnx.named.preprocessing import Preprocessing, from_variables
from nn_core.onnx.seal import properties
from nn_core.ragged import Ragged
from nn_core.runtime.arrays import Data, names_in
from nn_core.runtime.graph import Graph, Results
from nn_core.runtime.model import Model


class ForeignModel(Model):
    """Takes the mapping that onnxruntime takes, and returns the file's outputs by name, in the file's shapes.

    If it knows its variables, it also takes those, raw and ragged, as any other `Model` does.

    Attributes
    ----------
    original : the ONNX file, with any external weights inside it. It is what `nn_core.save` writes.
    preprocessing : from weaver's side file or Athena's metadata
    """

    original: bytes
    preprocessing: Preprocessing | None

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"original": self.original, "preprocessing": self.preprocessing}

    def only(self, outputs: Sequence[str]) -> "ForeignModel":
        return _foreign(super().only(outputs), self.original, self.preprocessing)

    def with_variables(self, variables: Mapping[str, Sequence[str]]) -> "ForeignModel":
        """The same model, with these names for the features of each input. They go in unscaled."""
        return _foreign(self, self.original, from_variables(self.tensors, variables))

    def __call__(self, inputs: Data) -> Results:
        if self.preprocessing is None or (
            type(inputs) is dict and type(inputs.get(self._sign)) is np.ndarray
        ):
            return self._engine.batch(inputs)
        if not self.is_named(inputs):
            return self._engine.batch(inputs)
        model = self.named(self.masks_in(inputs))
        return with_columns(model, model(inputs))

    @cached_property
    def one(self) -> Callable[[Data], Results]:
        def either(inputs: Data) -> Results:
            if not self.is_named(inputs):
                return self._engine.one(inputs)
            model = self.named(self.masks_in(inputs))
            return with_columns(model, model.one(inputs))

        return self._engine.one if self.preprocessing is None else either

    def named(self, masks: Collection[str] = ()) -> Model:
        """The model that takes the variables and does the preprocessing. It takes only these masks."""
        if (key := frozenset(masks)) not in self._named:
            names = self._described.output_names
            self._named[key] = named_model(self, self.front(key), names)
        return self._named[key]

    def front(self, masks: Collection[str] = ()) -> Front:
        return Front(self._described, self.tensors, masks)

    def is_named(self, data: Data) -> bool:
        """Whether these are variables, as opposed to the file's tensors."""
        if self.preprocessing is None or not (names := set(names_in(data) or ())):
            return False
        groups = {group.name for group in self.preprocessing.groups}
        if names >= set(self.inputs):
            return any(
                names_in(data[n]) or (n in groups and isinstance(data[n], Ragged)) for n in self.inputs
            )
        # A name such as sv_mask is both a tensor and a variable.
        return not names & (set(self.inputs) - groups - self._variables)

    def masks_in(self, data: Data) -> frozenset[str]:
        names, found = names_in(data) or (), set[str]()
        for group in self._described.groups:
            own = data[group.name] if group.name in names else data
            if isinstance(own, Ragged) and own.values.shape[1] == len(group.variables):
                found.update(group.masks)
            found.update(set(group.masks).intersection(names_in(own) or ()))
        return frozenset(found)

    @property
    def _described(self) -> Preprocessing:
        if self.preprocessing is None:
            raise InputError(
                "the model does not name its variables: it has neither weaver's preprocess.json beside it "
                "nor Athena's gnn_config inside it"
            )
        return self.preprocessing

    @cached_property
    def _named(self) -> dict[frozenset[str], Model]:
        return {}

    @cached_property
    def _variables(self) -> set[str]:
        return {name for group in self._described.groups for name in group.variables}

    @cached_property
    def _sign(self) -> str | None:
        """A name under which a plain array can only be one of the file's tensors."""
        return next((name for name in self.inputs if name not in self._variables), None)


def with_columns(model: Model, results: Results) -> Results:
    """With each column that has a label under that name too."""
    for name, output in model.outputs.items():
        values = results[name]
        for place, label in enumerate(output.labels if isinstance(values, np.ndarray) else ()):
            rows = values.ndim > len(output.kind.shape if output.kind else [output.node.width])
            results.setdefault(label, values.reshape(*values.shape[:rows], output.node.width)[..., place])
    return results


def _foreign(graph: Graph, original: bytes, preprocessing: Preprocessing | None) -> ForeignModel:
    model = ForeignModel(graph.outputs, graph.metadata, tuple(graph.inputs.values()))
    model.original, model.preprocessing = original, preprocessing
    return model


def imported(data: bytes, path: Path | None = None, outputs: Sequence[str] | None = None) -> ForeignModel:
    # Importing these takes half a second, which a model of ours should not cost.
    from onnx import ModelProto

    from nn_core.onnx.importer.external import read_external_weights
    from nn_core.onnx.importer.model import graph_of
    from nn_core.rewrites.optimise import optimised

    proto = ModelProto.FromString(data)
    if path is not None:
        read_external_weights(proto, path.parent)
    graph = optimised(graph_of(proto, outputs))
    return _foreign(
        graph, proto.SerializeToString(), preprocessing_of(graph.tensors, path, properties(proto))
    )
