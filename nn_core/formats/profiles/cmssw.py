"""The conventions of CMSSW's ONNXRuntime wrapper: float32 batches, features first, one flat output."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from onnx import ValueInfoProto

from nn_core.errors import InputError
from nn_core.formats.profiles.profile import INNER, Feeds, Inputs, Profile, call_it, float_tensor
from nn_core.ops.node import Array
from nn_core.ops.scope import Scope
from nn_core.ragged import Ragged

OUTPUT = "output"
# CMSSW's preprocessing puts a number in the place of NaN and infinity. The graph takes this one for NaN
# again, so that a broken object is not scored as a sound one.
BROKEN = 1e32
# The graph sorts and truncates, so the C++ side should hand over every step.
MAX_LENGTH = 1000


@dataclass(frozen=True)
class Cmssw(Profile):
    """Inputs have shape (n, F, 1), or (n, F, steps) with a mask (n, 1, steps); padding comes last."""

    key: ClassVar[str] = "cmssw"

    def __post_init__(self) -> None:
        for name, output in self.model.outputs.items():
            if output.node.steps:
                raise InputError(
                    f"the output {name!r} has a row for each step; the cmssw profile has none such"
                )

    def inputs(self, scope: Scope) -> list[ValueInfoProto]:
        op, tensors = scope.op, []
        for name, node in self.model.inputs.items():
            x, steps = f"{name}_features", [f"n_{name}" if node.sequence else 1]
            tensors.append(float_tensor(x, ["n", node.width, *steps]))
            x = op("Where", op("Less", op("Abs", x), scope.floats(BROKEN)), x, scope.floats(np.nan))
            call_it(
                scope, op("Transpose", x, perm=[0, 2, 1]) if node.sequence else op("Flatten", x), INNER + name
            )
            if node.sequence:
                tensors.append(float_tensor(f"{name}_mask", ["n", 1, *steps]))
                # The column of zeros gives the sum a term even if there is no step.
                mask = op("Pad", op("Squeeze", f"{name}_mask", scope.ints([1])), scope.ints([0, 0, 0, 1]))
                lengths = op("ReduceSum", mask, scope.ints([1]), keepdims=0)
                call_it(scope, scope.as_int64(lengths), INNER + node.lengths_name)
        return tensors

    def outputs(self, scope: Scope) -> list[ValueInfoProto]:
        call_it(scope, scope.op("Concat", *(INNER + name for name in self.model.outputs), axis=1), OUTPUT)
        return [float_tensor(OUTPUT, ["n", len(list(self.quantities()))])]

    def preprocess_json(self) -> str:
        """The side file, which leaves every value as it is: the graph does its own scaling."""
        unchanged = {
            "median": 0, "norm_factor": 1, "replace_inf_value": BROKEN,
            "lower_bound": -BROKEN, "upper_bound": BROKEN, "pad": 0,
        }  # fmt: skip
        # A TagInfo holds its features by name alone, whichever tensor they go into.
        uses = Counter(variable for node in self.model.inputs.values() for variable in node.variables)
        groups = {}
        for name, node in self.model.inputs.items():
            length = {"min_length": 1, "max_length": MAX_LENGTH} if node.sequence else {"var_length": 1}
            features = {f"{name}_{c.name}" if uses[c.name] > 1 else c.name: c.unit for c in node.columns}
            mask = {f"{name}_mask": {f"{name}_mask": ""}} if node.sequence else {}
            for tensor, units in {f"{name}_features": features, **mask}.items():
                infos = {variable: unchanged | {"unit": unit} for variable, unit in units.items()}
                groups[tensor] = {"var_names": list(units), **length, "var_infos": infos}
        names = [quantity for _, _, quantity in self.quantities()]
        # The producer names a product after each, and such a name has letters and digits only.
        labels = [re.sub(r"[^A-Za-z0-9]+(.?)", lambda found: found[1].upper(), name) for name in names]
        side = {"output_names": names, "flav_names": labels, "input_names": list(groups), **groups}
        return json.dumps(side, indent=1) + "\n"

    def metadata(self) -> dict[str, str]:
        return {"preprocess_json": self.preprocess_json()}

    def calls(self, inputs: Inputs) -> list[Feeds]:
        feeds = {}
        for name, data in inputs.items():
            if isinstance(data, Ragged):
                feeds[f"{name}_features"] = padded = np.ascontiguousarray(data.padded().transpose(0, 2, 1))
                feeds[f"{name}_mask"] = (np.arange(padded.shape[2]) < data.counts[:, None, None]).astype(
                    np.float32
                )
            else:
                feeds[f"{name}_features"] = data[:, :, None]
        return [feeds]

    def unpack(self, returned: list[list[Array]]) -> list[Array]:
        widths = [output.node.width for output in self.model.outputs.values()]
        return np.split(returned[0][0], np.cumsum(widths)[:-1], axis=1)
