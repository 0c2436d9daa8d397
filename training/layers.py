"""The torch form of each operation that can lie between a graph's weights and its output."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from nn_core import Error, ops
from training.activations import activate
from training.module import TorchModule
from training.packing import Packing
from training.recurrence import recur

_ARITHMETIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add, "subtract": torch.sub, "multiply": torch.mul, "divide": torch.div,
    "maximum": torch.maximum, "minimum": torch.minimum,
    "prelu": lambda a, b: torch.where(a < 0, a * b, a),
    "greater": torch.gt, "greater_equal": torch.ge, "equal": torch.eq,
}  # fmt: skip


def apply(
    node: ops.Node, x: list[Tensor], own: Mapping[str, Tensor], packings: Mapping[ops.Node, Packing]
) -> Tensor:
    """The value of a node, from those of its sources and from its own parameters."""
    match node:
        case ops.Dense():
            return activate(node.activation, torch.addmm(own["bias"], x[0], own["weights"]))
        case ops.Activate():
            return activate(node.activation, x[0])
        case ops.Recurrent():
            return recur(node, x[0], own, packings[node.sequence_input])
        case ops.Pool():
            pooled: Tensor = getattr(packings[node.x.sequence_input], node.how)(x[0])
            return pooled
        case ops.Repeat():
            return packings[node.sequence_input].repeat(x[0])
        case ops.Attention():
            return _attend(node, packings[node.sequence_input], *x)
        case ops.Pairs():
            return _pairs(node, x[0], packings[node.x.sequence_input])
        case ops.Padded(length=int(length)) if not node.fill.any():
            return packings[node.x.sequence_input].padded(x[0], length)
        case TorchModule():
            return node.forward(x, own)
        case ops.LayerNorm():
            return functional.layer_norm(x[0], (node.width,), own["gain"], own["bias"], node.epsilon)
        case ops.Softmax():
            return x[0].softmax(1)
        case ops.Concat():
            return torch.cat(x, 1)
        case ops.Select():
            return _select(x[0], node.columns)
        case ops.Sum():
            return torch.stack([run.sum(1) for run in torch.split(x[0], list(node.sizes), 1)], 1)
        case ops.UnitArea():
            return x[0] / x[0].sum(1, keepdim=True)
        case ops.SquaredDistance():
            return (x[0] - x[1]).square().sum(1, keepdim=True)
        case ops.Arithmetic() if not node.compares or node.axes:
            return _ARITHMETIC[node.operator](x[0], x[1]).to(x[0].dtype)
        case ops.Where() if node.axes:
            return torch.where(x[0] != 0, x[1], x[2])
        case ops.Transform():
            return _transform(node, x[0])
    name = node.operator if isinstance(node, ops.Arithmetic) else type(node).__name__
    raise Error(f"{name} has no gradient: train the graph up to it, and add it afterwards")


def _select(x: Tensor, columns: tuple[int, ...]) -> Tensor:
    first = columns[0]
    if columns == tuple(range(first, first + len(columns))):
        return x.narrow(1, first, len(columns))
    return x.index_select(1, torch.tensor(columns, device=x.device))


def _transform(node: ops.Transform, x: Tensor) -> Tensor:
    x = _select(x, tuple(column.source for column in node.columns))
    for field, step in _RECIPE:
        given = [getattr(column, field) for column in node.columns]
        if any(value != getattr(ops.Column, field) for value in given):
            x = step(x, x.new_tensor([_FUNCTIONS.index(v) for v in given] if field == "function" else given))
    return x


def _function(x: Tensor, codes: Tensor) -> Tensor:
    log, tanh = codes == _FUNCTIONS.index("log10"), codes == _FUNCTIONS.index("tanh")
    # The inner `where` keeps the other columns' negative values from putting NaN into the gradient.
    return torch.where(log, torch.where(log, x, 1).log10(), torch.where(tanh, x.tanh(), x))


_FUNCTIONS = ("identity", "log10", "tanh")
# The fields of a `Column`, in the order in which they act.
_RECIPE: tuple[tuple[str, Callable[[Tensor, Tensor], Tensor]], ...] = (
    ("absolute", lambda x, chosen: torch.where(chosen > 0, x.abs(), x)),
    ("factor", torch.mul), ("low", torch.clamp_min), ("high", torch.clamp_max), ("shift", torch.add),
    ("function", _function), ("offset", torch.add), ("scale", torch.mul),
)  # fmt: skip


def dropped(x: Tensor, share: float) -> Tensor:
    """Dropout. On a CPU, torch's own spends as long on its random numbers as a wide layer on its product."""
    if not x.is_cpu:
        return functional.dropout(x, share)
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.int16)[: x.numel()].view_as(x)
    lost = int(share * 2**16)
    return x * torch.ge(draws, lost - 2**15).view(torch.uint8).to(x.dtype).mul_(1 / (1 - lost / 2**16))


def _pairs(node: ops.Pairs, x: Tensor, packing: Packing) -> Tensor:
    """The rows of each bucket's squares, one bucket after another."""
    squares = (
        rows.unsqueeze(1 if node.other else 2).expand(-1, rows.shape[1], rows.shape[1], -1)
        for rows in packing.buckets.filled(x)
    )
    return torch.cat([x[:0], *(square.reshape(-1, node.width) for square in squares)])


def _attend(node: ops.Attention, packing: Packing, x: Tensor, bias: Tensor | None = None) -> Tensor:
    if not len(x):
        return x[:, : node.width]
    buckets = packing.buckets
    masks = [mask[:, None, None, :] for mask in buckets.masks]
    if bias is not None:
        squares = bias.split_with_sizes([mask.numel() * mask.shape[1] for mask in buckets.masks])
        masks = [
            square.view(len(mask), mask.shape[3], -1, node.heads).movedim(3, 1).masked_fill(~mask, -torch.inf)
            for square, mask in zip(squares, masks, strict=True)
        ]
    results = []
    for rows, mask in zip(buckets.filled(x), masks, strict=True):
        queries, keys, values = (
            part.transpose(1, 2) for part in rows.view(*rows.shape[:2], 3, node.heads, -1).unbind(2)
        )
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
        results.append(mixed.transpose(1, 2).reshape(-1, node.width))
    return torch.cat(results).index_select(0, buckets.slots)
