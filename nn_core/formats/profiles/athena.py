"""The conventions of Athena's SaltModel: one object a call, no padding, a tensor for each quantity."""

import json
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from onnx import ValueInfoProto

from nn_core.errors import InputError
from nn_core.formats.profiles.profile import INNER, Feeds, Inputs, Profile, call_it, float_tensor
from nn_core.ops import Input
from nn_core.ops.node import Array
from nn_core.ops.scope import Scope
from nn_core.ragged import Ragged

# The tau tool uses one string, such as "track_vars", for the node and for the tensor.
_AS_NAMED = "_vars"


@dataclass(frozen=True)
class Athena(Profile):
    """Inputs have shape (1, F) or (steps, F). Outputs are called ``NAME_quantity``, and have rank 0 or 1."""

    name: str = "hltml"
    key: ClassVar[str] = "athena"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]+", self.name):
            raise InputError(
                f"the model's name is {self.name!r}; expected letters and digits only, since Athena takes "
                "what comes before an output's first underscore for the name"
            )

    def inputs(self, scope: Scope) -> list[ValueInfoProto]:
        tensors = []
        for name, node in self.model.inputs.items():
            given = _tensor_name(node)
            tensors.append(float_tensor(given, [f"n_{name}" if node.sequence else 1, node.width]))
            call_it(
                scope, scope.op("Unsqueeze", given, scope.ints([0])) if node.sequence else given, INNER + name
            )
            if node.sequence:
                call_it(scope, scope.op("Shape", given, end=1), INNER + node.lengths_name)
        return tensors

    def outputs(self, scope: Scope) -> list[ValueInfoProto]:
        op, ints = scope.op, scope.ints
        tensors = []
        for output, column, quantity in self.quantities():
            value = op("Gather", op("Gather", INNER + output, ints(0)), ints(column), axis=-1)
            if steps := self.model.outputs[output].node.steps:
                # The batched graph keeps one step of padding for an empty sequence.
                value = op("Slice", value, ints([0]), INNER + steps.lengths_name)
            tensors.append(float_tensor(f"{self.name}_{quantity}", [f"n_kept_{steps.name}"] if steps else []))
            call_it(scope, value, tensors[-1].name)
        return tensors

    def metadata(self) -> dict[str, str]:
        """The graph does its own scaling, so every offset is 0 and every scale 1."""

        def groups(sequence: bool) -> list[dict[str, object]]:
            return [
                {
                    "name": name if sequence or name.endswith(_AS_NAMED) else f"{name}_var",
                    "variables": [
                        {"name": c.name, "offset": 0.0, "scale": 1.0, "unit": c.unit} for c in node.columns
                    ],
                }
                for name, node in self.model.inputs.items()
                if node.sequence == sequence
            ]

        config = {
            "onnx_model_version": "v1",
            "model_name": self.name,
            "output_names": [f"{self.name}_{quantity}" for _, _, quantity in self.quantities()],
            "inputs": groups(False),
            "input_sequences": groups(True),
            "layers": [],
            "nodes": [],
            "metadata": self.model.metadata.get("provenance", {}),
        }
        return {"gnn_config": json.dumps(config)}

    def calls(self, inputs: Inputs) -> list[Feeds]:
        def of_object(data: Array | Ragged, index: int) -> Array:
            own = data[index : index + 1]
            return own.values if isinstance(own, Ragged) else own

        return [
            {_tensor_name(self.model.inputs[name]): of_object(data, index) for name, data in inputs.items()}
            for index in range(len(next(iter(inputs.values()))))
        ]

    def unpack(self, returned: list[list[Array]]) -> list[Array]:
        results, first = [], 0
        for output in self.model.outputs.values():
            width = output.node.width
            rows = (np.column_stack(tensors[first : first + width]) for tensors in returned)
            results.append(np.vstack([np.empty((0, width), np.float32), *rows]))
            first += width
        return results


def _tensor_name(node: Input) -> str:
    """``jet_features`` for the input ``jet``, and ``track_features`` for ``tracks``."""
    if node.name.endswith(_AS_NAMED):
        return node.name
    return f"{node.name.removesuffix('s') if node.sequence else node.name}_features"
