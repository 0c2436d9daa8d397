"""The peer: a tau network or a forest as someone who wants speed would write it for onnxruntime.

It has none of the guards of our own files. Sequences come time first, as ONNX's LSTM wants them, and already
padded.
"""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from nn_core import Model, Ragged, ops
from nn_core.ops.node import Array
from nn_core.ops.scope import Scope, Tensors


@dataclass(frozen=True)
class Plain:
    """``lengths`` is false for a graph that takes one object at a time, which needs none."""

    session: onnxruntime.InferenceSession
    lengths: bool
    file: bytes

    @classmethod
    def of(cls, model: Model, lengths: bool) -> "Plain":
        tensors = Tensors({node: index for index, node in enumerate(model.nodes)})
        scope = Scope(tensors, next(iter(model.inputs.values())), nested=False)
        inputs, names, last = [], {}, {}
        for node in model.nodes:
            operands = [names[source] for source in node.sources]
            if isinstance(node, ops.Input):
                names[node] = node.name
                shape = [None] * (1 + node.sequence) + [node.width]
                inputs.append(helper.make_tensor_value_info(node.name, TensorProto.FLOAT, shape))
                if node.sequence and lengths:
                    inputs.append(helper.make_tensor_value_info(node.lengths_name, TensorProto.INT32, [None]))
            elif isinstance(node, ops.Recurrent):
                given = node.sequence_input.lengths_name if lengths else ""
                states, last[node] = node.onnx_layer(scope, operands[0], given)
                names[node] = scope.op("Squeeze", states, scope.ints([1]))
            elif isinstance(node, ops.Pool) and node.how == "sum":
                names[node] = scope.op("ReduceSum", operands[0], scope.ints([0]), keepdims=0)
            elif isinstance(node, ops.Pool):
                names[node] = scope.op("Squeeze", last[node.x], scope.ints([0]))
            elif isinstance(node, ops.Forest):
                names[node] = node.onnx_ensemble(scope, operands[0])
            else:
                names[node] = node.onnx(scope, operands)
        result = names[next(iter(model.outputs.values())).node]
        outputs = [helper.make_tensor_value_info(result, TensorProto.FLOAT, [None, None])]
        graph = scope.finished("plain", inputs, outputs)
        _drop_unused_states(graph.node, result)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        file = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        return cls(onnxruntime.InferenceSession(file, options), lengths, file)

    def batches(self, data: dict[str, Array | Ragged], size: int) -> list[dict[str, Array]]:
        """The feeds, made before the clock starts."""
        feeds = []
        for start in range(0, len(next(iter(data.values()))), size):
            feed = {}
            for name, whole in data.items():
                part = whole[start : start + size]
                if isinstance(part, Ragged):
                    if self.lengths:
                        feed[f"{name}_length"] = part.counts.astype(np.int32)
                    part = np.ascontiguousarray(part.padded().transpose(1, 0, 2))
                feed[name] = part
            feeds.append(feed)
        return feeds

    def run(self, feeds: list[dict[str, Array]]) -> list[Array]:
        return [self.session.run(None, feed)[0] for feed in feeds]


def _drop_unused_states(nodes: list, result: str) -> None:
    wanted = {result, *(name for node in nodes for name in node.input)}
    for node in nodes:
        node.output[:] = [name if name in wanted else "" for name in node.output]
