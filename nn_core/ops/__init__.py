"""The operations that a model is made of. Each defines its reference, its ONNX form and its kernel calls."""

from nn_core.ops.activation import HARD_SIGMOID, LINEAR, RELU, SIGMOID, TANH, Activate, Activation
from nn_core.ops.arithmetic import Arithmetic
from nn_core.ops.attention import Attention
from nn_core.ops.columns import Concat, Constant, Select
from nn_core.ops.dense import Dense
from nn_core.ops.forest import Forest, Tree
from nn_core.ops.histogram import SquaredDistance, UnitArea
from nn_core.ops.inputs import Input, Variable
from nn_core.ops.node import Node, ordered
from nn_core.ops.pulls import WindowPulls
from nn_core.ops.recurrent import Recurrent
from nn_core.ops.route import Route
from nn_core.ops.rowwise import LayerNorm, Softmax, Sum
from nn_core.ops.sequence import Finite, Pool, Repeat
from nn_core.ops.table import Interpolate, Table
from nn_core.ops.transform import Column, Transform

__all__ = [
    "HARD_SIGMOID", "LINEAR", "RELU", "SIGMOID", "TANH", "Activate", "Activation", "Arithmetic", "Attention",
    "Column", "Concat", "Constant", "Dense", "Finite", "Forest", "Input", "Interpolate", "LayerNorm", "Node",
    "Pool", "Recurrent", "Repeat", "Route", "Select", "Softmax", "SquaredDistance", "Sum", "Table",
    "Transform", "Tree", "UnitArea", "Variable", "WindowPulls", "ordered",
]  # fmt: skip
