"""A model run by onnxruntime, to check the file that is deployed."""

import os
from pathlib import Path

import numpy as np

from nn_core.ops.node import Array
from nn_core.ragged import Ragged, offsets_of
from nn_core.runtime.arrays import Data, gather
from nn_core.runtime.graph import Results
from nn_core.runtime.model import Model


class OnnxRuntime:
    """Takes and returns what a `Model` does, but runs the ONNX form in onnxruntime, on one thread.

    Parameters
    ----------
    model : a model, or the path of an ONNX file, which is then run as it is
    """

    def __init__(self, model: Model | str | os.PathLike[str]) -> None:
        # Recent releases report usage to their maker, and leave a device ID in the home folder.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        from nn_core.onnx.read import from_onnx
        from nn_core.onnx.write import onnx_bytes

        if isinstance(model, Model):
            self.model, data = model, onnx_bytes(model)
        else:
            self.model = from_onnx(data := Path(model).read_bytes(), Path(model))
            data = getattr(self.model, "original", data)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        if self.model.tensors:
            options.log_severity_level = 4  # Its warnings are about the file, and its errors are raised.
        self.session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

    def feeds(self, inputs: Data) -> dict[str, Array]:
        """The tensors that the session takes, for a model of ours."""
        nodes = list(self.model.inputs.values())
        tensors: dict[str, Array] = {}
        for node, data in zip(nodes, gather(nodes, inputs, np.float32), strict=True):
            if isinstance(data, Ragged):
                tensors |= {node.name: data.padded(), node.lengths_name: data.counts}
            else:
                tensors[node.name] = data
        return tensors

    def __call__(self, inputs: Data) -> Results:
        if self.model.tensors:
            from nn_core.onnx.foreign import ForeignModel
            from nn_core.onnx.foreign_session import ForeignSession

            assert isinstance(self.model, ForeignModel)
            return ForeignSession(self.model, self.session)(inputs)
        feeds = self.feeds(inputs)
        results = dict(
            zip(self.model.outputs, self.session.run(list(self.model.outputs), feeds), strict=True)
        )
        for name, output in self.model.outputs.items():
            if steps := output.node.steps:
                lengths = steps.kept(feeds[steps.lengths_name])
                present = np.arange(results[name].shape[1]) < lengths[:, None]
                results[name] = Ragged(results[name][present], offsets_of(lengths))
        return results
