"""Recurrent layers over packed sequences."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from nn_core.encoding import LANES
from nn_core.ops import HARD_SIGMOID, RELU, SIGMOID, TANH, Recurrent
from nn_core.ops.node import Array
from training import lstm_kernels
from training.activations import activate
from training.lstm_kernels import Cell, Gradients, Tape
from training.packing import Packing


def recur(node: Recurrent, x: Tensor, own: Mapping[str, Tensor], packing: Packing) -> Tensor:
    """The state after each packed row of ``x``."""
    fused = node.cell == "lstm" and node.activation in (TANH, RELU) and node.gate in (SIGMOID, HARD_SIGMOID)
    if fused and len(x) and x.is_cpu and x.dtype == torch.float32:
        cell = Cell(node.width, node.activation == RELU, node.gate == HARD_SIGMOID)
        table = torch.cat([own["bias"].unsqueeze(0), own["weights"], own["recurrent"]])
        states: Tensor = _FusedLSTM.apply(x.contiguous(), table, packing.starts, cell)  # type: ignore[no-untyped-call]
        return states if states.shape[1] == node.width else states[:, : node.width]
    projected = torch.addmm(own["bias"], x, own["weights"])
    return _stepwise(node, projected, own["recurrent"], packing) if len(x) else projected[:, : node.width]


class _FusedLSTM(torch.autograd.Function):
    """One native call each way, where autograd would make some thirty for each step."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, starts: Array, cell: Cell) -> Tensor:
        widths = 4 * cell.size, cell.size, cell.size
        gates, memory, states = (x.new_empty(x.shape[0], width + -width % LANES) for width in widths)
        tape = Tape(gates.numpy(), memory.numpy(), states.numpy())
        lstm_kernels.forward(cell, starts, x.numpy(force=True), _padded(table).numpy(), tape)
        ctx.save_for_backward(x, table, gates, memory, states)
        ctx.starts, ctx.cell = starts, cell
        return states

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        x, table, *saved = ctx.saved_tensors
        inputs, sequences = x.shape[1], int(ctx.starts[1])
        tape = Tape(*(tensor.numpy(force=True) for tensor in saved))
        transposed = _padded(table[1 : 1 + inputs].T).numpy(), _padded(table[1 + inputs :].T).numpy()
        d_x, d_table = (
            x.new_zeros(x.shape[0], transposed[0].shape[1]),
            x.new_zeros(len(table), tape.gates.shape[1]),
        )
        d_memory = x.new_zeros(sequences, tape.memory.shape[1])
        gradients = Gradients(_padded(incoming[0]).numpy(), d_memory.numpy(), d_x.numpy(), d_table.numpy())
        # The spare vector keeps rows from lying a power of two apart, where they would evict each other.
        columns = x.new_ones(len(table), sequences + LANES).numpy()
        lstm_kernels.backward(ctx.cell, ctx.starts, x.numpy(force=True), transposed, tape, gradients, columns)
        # The gradient has taken the gates' place, so autograd must refuse a second pass.
        torch.autograd.graph.increment_version(saved[0])
        return d_x[:, :inputs], d_table[:, : table.shape[1]], None, None


def _padded(x: Tensor) -> Tensor:
    """A C-ordered copy, with rows of whole vectors."""
    return torch.constant_pad_nd(x, (0, -x.shape[1] % LANES)).contiguous()


def _stepwise(node: Recurrent, projected: Tensor, recurrent: Tensor, packing: Packing) -> Tensor:
    """Any cell on any device, with the gradient left to autograd."""
    size = node.width
    h = c = projected.new_zeros(packing.sizes[0], size)
    states = []
    for x in torch.split(projected, packing.sizes):
        h, c = h[: len(x)], c[: len(x)]
        if node.cell == "lstm":
            i, f, g, o = torch.addmm(x, h, recurrent).chunk(4, 1)
            c = activate(node.gate, f) * c + activate(node.gate, i) * activate(node.activation, g)
            h = activate(node.gate, o) * activate(node.activation, c)
        elif node.cell == "gru":
            z, r = activate(node.gate, torch.addmm(x[:, :-size], h, recurrent[:, :-size])).chunk(2, 1)
            candidate = activate(node.activation, torch.addmm(x[:, -size:], r * h, recurrent[:, -size:]))
            h = torch.lerp(candidate, h, z)
        else:
            h = activate(node.activation, torch.addmm(x, h, recurrent))
        states.append(h)
    return torch.cat(states)
