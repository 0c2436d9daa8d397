"""The operations that a model is made of. Each defines its reference, its ONNX form and its kernel calls."""

from typing import TYPE_CHECKING

from nn_core.ops import registry
from nn_core.ops.activation import HARD_SIGMOID, LINEAR, RELU, SIGMOID, TANH, Activate, Activation
from nn_core.ops.arithmetic import Arithmetic, Where
from nn_core.ops.attention import Attention
from nn_core.ops.columns import Concat, Constant, Select
from nn_core.ops.dense import Dense
from nn_core.ops.forest import Forest, Tree
from nn_core.ops.inputs import Input, TensorInput, TensorType, Variable
from nn_core.ops.node import Node, ordered
from nn_core.ops.recurrent import Recurrent
from nn_core.ops.route import Route
from nn_core.ops.rowwise import LayerNorm, Softmax, Sum
from nn_core.ops.sequence import Finite, Pool, Repeat
from nn_core.ops.table import Interpolate, Table
from nn_core.ops.transform import Column, Transform

if TYPE_CHECKING:
    from nn_core.ops.axes import Join, Range, Rearrange, Reshape, Slice, Spread
    from nn_core.ops.checks import CheckIntegers, CheckSizes
    from nn_core.ops.filtering import Filtered, Unfiltered
    from nn_core.ops.histogram import SquaredDistance, UnitArea
    from nn_core.ops.indexing import Gather, Nearest, Positions, Scatter, TopK
    from nn_core.ops.loop import Carried, Loop
    from nn_core.ops.padding import Padded, Unpadded
    from nn_core.ops.pairs import PairAttention, Pairs
    from nn_core.ops.products import Attend, DotProducts, WeightedSum
    from nn_core.ops.pulls import WindowPulls
    from nn_core.ops.recurrent_along import RecurrentAlong
    from nn_core.ops.reduce import Reduce, ReduceColumns, SoftmaxAlong
    from nn_core.ops.rms_norm import RMSNorm
    from nn_core.ops.tiled import Tiled
    from nn_core.ops.winograd import Winograd

__all__ = [
    "HARD_SIGMOID", "LINEAR", "RELU", "SIGMOID", "TANH", "Activate", "Activation", "Arithmetic", "Attend",
    "Attention", "Carried", "CheckIntegers", "CheckSizes", "Column", "Concat", "Constant", "Dense",
    "DotProducts", "Filtered", "Finite", "Forest", "Gather", "Input", "Interpolate", "Join", "LayerNorm",
    "Loop", "Nearest", "Node", "Padded", "PairAttention", "Pairs", "Pool", "Positions", "RMSNorm", "Range",
    "Rearrange", "Recurrent", "RecurrentAlong", "Reduce", "ReduceColumns", "Repeat", "Reshape", "Route",
    "Scatter", "Select", "Slice", "Softmax", "SoftmaxAlong", "Spread", "SquaredDistance", "Sum", "Table",
    "TensorInput", "TensorType", "Tiled", "TopK", "Transform", "Tree", "Unfiltered", "UnitArea", "Unpadded",
    "Variable", "WeightedSum", "Where", "WindowPulls", "Winograd", "ordered",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        if name in __all__ and (kind := registry.named(name)):
            globals()[name] = kind
            return kind
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
