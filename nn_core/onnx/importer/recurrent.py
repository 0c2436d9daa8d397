"""LSTM, GRU and RNN, in one direction or both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.alignment import aligned
from nn_core.onnx.importer.arithmetic import maximum, subtract
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.indexing import gathered, take
from nn_core.onnx.importer.products import with_features
from nn_core.onnx.importer.shapes import counting, transposed, unsqueezed
from nn_core.onnx.importer.signals import MixesObjects
from nn_core.onnx.importer.slicing import concatenated, sliced, split
from nn_core.onnx.importer.tensor import Factor, Tensor, made
from nn_core.ops.recurrent import ONNX_BLOCKS, ONNX_FUNCTIONS

_DEFAULTS = {"lstm": ["Sigmoid", "Tanh", "Tanh"], "gru": ["Sigmoid", "Tanh"], "rnn": ["Tanh"]}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ALPHAS = {"linear": 1.0, "hard_sigmoid": 0.2, "leaky_relu": 0.01, "elu": 1.0}
_BETAS = {"linear": 0.0, "hard_sigmoid": 0.5}


class _Scaled(NamedTuple):
    """An activation of the file as one of ours, with the scale and the offset that its argument needs."""

    activation: ops.Activation
    scale: float = 1.0
    offset: float = 0.0


def _activations(call: Call, names: list[str]) -> Iterator[_Scaled]:
    functions = {name.lower(): function for function, name in ONNX_FUNCTIONS.items()}
    alphas, betas = (iter(call.get(name, ())) for name in ("activation_alpha", "activation_beta"))
    for name in names:
        call.require(name.lower() in functions, f"the activation {name}")
        function = functions[name.lower()]
        alpha = next(alphas, _ALPHAS[function]) if function in _ALPHAS else 1.0
        beta = next(betas, _BETAS[function]) if function in _BETAS else 0.0
        if function not in _BETAS:
            yield _Scaled(ops.Activation(function, alpha))
        else:
            ours = float(np.float32(_ALPHAS[function]))
            scale, offset = float(np.float32(alpha)) / ours, (beta - _BETAS[function]) / ours
            yield _Scaled(ops.Activation(function), scale, offset)


def _cell(call: Call, direction: int, activations: list[_Scaled]) -> dict[str, Any]:
    """The arguments of our layer."""
    cell, size = call.operator.lower(), call[2].shape[-1]
    gate, last = activations[0], activations[-1]
    if last != _Scaled(last.activation) or (cell == "lstm" and activations[1] != last):
        raise LoadError("these activations are not supported")
    order = np.arange(call[2].shape[1]).reshape(-1, size)[np.argsort(ONNX_BLOCKS[cell])].ravel()
    weights, recurrent = (call.array(index)[direction, order].T.astype(np.float64) for index in (1, 2))
    biases, candidate_bias = np.zeros((2, len(order))), None
    if call[3] is not None:
        biases += call.array(3)[direction].reshape(2, -1)[:, order]
    if call.get("linear_before_reset"):
        candidate_bias, biases[1, 2 * size :] = biases[1, 2 * size :].copy(), 0
    gates = np.arange(len(order)) // size != (0 if cell == "rnn" else 2)
    scales = np.where(gates, gate.scale, 1)
    return {
        "cell": cell, "weights": weights * scales, "recurrent": recurrent * scales,
        "bias": biases.sum(axis=0) * scales + gates * gate.offset, "activation": last.activation,
        "gate": gate.activation, "candidate_bias": candidate_bias,
    }  # fmt: skip


def _states(call: Call, x: Tensor, firsts: list[Value], cell: dict[str, Any], reverse: bool) -> Tensor:
    """Of one direction, as (steps, sequences, state)."""
    lengths = Tensor.of(call[4] if call[4] is not None else np.array([x.shape[0]], object))
    initial = Tensor.of(concatenated(firsts, 1))
    x, initial, lengths = aligned([x, initial, lengths], ["tbx", "bs", "b"])
    if any(factor.is_batch for factor in x.dims[0] + x.dims[2]):
        raise MixesObjects
    rows = [factor for factor in x.dims[1] if any(factor in t.stored for t in (x, initial, lengths))]
    source = with_features(call, x, [*zip(rows), x.dims[0]], x.dims[2])
    given = initial.arranged(rows, initial.dims[1]), lengths.arranged(rows, ())
    node = made(ops.RecurrentAlong(source, *given, reverse=reverse, **cell))
    state = (Factor(node.width),)
    return Tensor(node, (*rows, *x.dims[0]), state, (*x.dims[:2], state))


def _last(call: Call, states: Tensor, reverse: bool) -> Value:
    if reverse or call[4] is None:
        return take(states, np.array(0 if reverse else -1), 0)
    return gathered(states, [maximum(subtract(call[4], 1), 0), counting(states.shape[1])])


@converter("LSTM", "GRU", "RNN")
def _recurrent(call: Call) -> list[Value]:
    call.require(call[7] is None or not call.array(7).any(), "a peephole")
    call.require(call.get("clip") is None, "clipping")
    call.require(not call.get("input_forget"), "a coupled forget gate")
    steps_first = (1, 0, 2) if call.get("layout") else (0, 1, 2)
    x, size = Tensor.of(transposed(call[0], steps_first)), call[2].shape[-1]
    directions, names = _DIRECTIONS[call.get("direction", "forward")], _DEFAULTS[call.operator.lower()]
    activations = list(_activations(call, call.get("activations", names * len(directions))))
    given = [call[5], call[6]] if call.operator == "LSTM" else [call[5]]
    zeros = Tensor.of(np.zeros(1, np.float32)).with_dims([x.dims[1], (Factor(size),)])
    steps, finals = [], []
    for number, reverse in enumerate(directions):
        firsts = [
            zeros if h is None else take(transposed(h, steps_first), np.array(number), 0) for h in given
        ]
        cell = _cell(call, number, activations[number * len(names) : (number + 1) * len(names)])
        states = _states(call, x, firsts, cell, reverse)
        steps.append(unsqueezed(sliced(states, 2, 0, size), 1))
        finals.append(split(unsqueezed(_last(call, states, reverse), 0), 2, [size] * len(given)))
    every_step = transposed(concatenated(steps, 1), (2, 0, 1, 3) if call.get("layout") else (0, 1, 2, 3))
    return [
        every_step,
        *(transposed(concatenated(parts, 0), steps_first) for parts in zip(*finals, strict=True)),
    ]
