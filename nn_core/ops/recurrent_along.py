"""A recurrent layer along an axis, with what ONNX's layers have beyond `Recurrent`."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import BLOCK, LANES, Status
from nn_core.ops.activation import SIGMOID, TANH, Activation
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.recurrent import advanced, cell_arguments, checked_state
from nn_core.ops.sizes import product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot


@dataclass(frozen=True, eq=False, repr=False)
class RecurrentAlong(OnAxes):
    """The state after each row of the last axis. That of an LSTM is its output and then its memory.

    Parameters
    ----------
    initial, lengths : for each sequence, its first state and how many of its rows count. The rest give zeros.
    cell, weights, recurrent, bias, activation, gate : as in `Recurrent`
    candidate_bias : makes a GRU's reset gate act after the recurrent weights and this bias, as in torch
    reverse : whether it starts from a sequence's last row
    known : one sequence's rows of x, with its states beside them. A sequence that starts with the same rows
        has the same states, which are then not computed. It must be the one that the kernels would give.
    """

    initial: Node
    lengths: Node
    cell: str
    weights: Array
    recurrent: Array
    bias: Array
    activation: Activation = TANH
    gate: Activation = SIGMOID
    candidate_bias: Array | None = None
    reverse: bool = False
    known: Array | None = None
    takes_views = False

    def check(self) -> Shape:
        super().check()
        size = checked_state(self)
        width = size * (1 + (self.cell == "lstm"))
        fits = self.x.axes and self.initial.axes == self.lengths.axes == self.x.axes[:-1]
        self.require(
            fits and (self.initial.width, self.lengths.width) == (width, 1), "its sources do not fit"
        )
        if self.candidate_bias is not None:
            self.require(self.cell == "gru", "only a GRU has a candidate's bias")
            self.require_shape("candidate_bias", size)
        known = self.known is None or self.known.shape == (self.x.axes[-1], self.x.width + width)
        self.require(known, "its known sequence does not fit")
        return width, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        initial, lengths = operands[1], operands[2][:, 0]
        steps, size = batch.size(self.x.axes[-1]), len(self.recurrent)
        batch.require(((lengths >= 0) & (lengths <= steps)).all(), Status.BAD_INDEX)
        sums = (operands[0] @ self.weights + self.bias).reshape(len(lengths), steps, len(self.bias))
        states = np.zeros((len(lengths), steps, self.width))
        for own, first, length, out in zip(sums, initial, lengths.astype(int), states, strict=True):
            h, c = first[:size], first[-size:]
            for t in range(length)[:: -1 if self.reverse else 1]:
                h, c = advanced(self, own[t], h, c, self.candidate_bias)
                out[t] = np.concatenate([h, c])[: self.width]
        return states.reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, size, steps = stage.slot(self), len(self.recurrent), self.x.axes[-1]
        widths = self.x.width, len(self.bias) + LANES, size, size, 6
        work = (Slot(width, (BLOCK,)) for width in widths)
        known = np.zeros((0, 0)) if self.known is None else self.known
        stage.call(
            "recur_along", out, *operands, *work, product(stage.rows(self.initial)), steps, self.reverse,
            known, len(known), *cell_arguments(stage, self, self.candidate_bias),
        )  # fmt: skip
        return out
