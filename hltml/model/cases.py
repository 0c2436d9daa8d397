"""Made-up inputs, on the edges where runtimes go wrong."""

from collections.abc import Iterator, Mapping

import numpy as np

import nn_core
from nn_core import Model, Ragged, ops
from nn_core.checking.ranges import usual_ranges
from nn_core.ops.node import Array
from nn_core.ragged import offsets_of

Inputs = dict[str, Array | Ragged]

_ORDINARY, _FEW = 200, 24
# Of a sequence that the model does not limit.
_USUAL_STEPS, _MANY_STEPS = 12, 100


def size(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))


def chosen(inputs: Inputs, objects: slice | Array) -> Inputs:
    return {name: data[objects] for name, data in inputs.items()}


class Maker:
    """Draws objects whose values lie where the model expects them. The draws are the same in every run."""

    def __init__(self, model: Model) -> None:
        self._model, self._ranges, self._rng = model, usual_ranges(model), np.random.default_rng(0)

    def __call__(self, count: int, steps: Mapping[str, int] | None = None) -> Inputs:
        """``steps`` fixes the length of some sequences."""
        inputs: Inputs = {}
        for name, node in self._model.inputs.items():
            lengths = self._rng.integers(1, node.limit or _USUAL_STEPS, count, endpoint=True).clip(
                max=_MANY_STEPS
            )
            offsets = offsets_of(np.full(count, steps[name]) if steps and name in steps else lengths)
            rows = offsets[-1] if node.sequence else count
            values = np.column_stack([one.draw(self._rng, rows) for one in self._ranges[name]]).astype(
                np.float32
            )
            inputs[name] = Ragged(values, offsets) if node.sequence else values
        return inputs

    def broken(self, count: int) -> Inputs:
        """Every other object has a NaN somewhere."""
        inputs = self(count)
        for index, name in zip(range(0, count, 2), self._rng.choice(list(inputs), count), strict=False):
            data = inputs[name]
            row = data.values[data.offsets[index]] if isinstance(data, Ragged) else data[index]
            row[self._rng.integers(len(row))] = np.nan
        return inputs


def edge_cases(model: Model) -> Iterator[tuple[str, Inputs]]:
    """Named batches. The first is an ordinary one."""
    make = Maker(model)
    ordinary = make(_ORDINARY)
    yield "ordinary values", ordinary
    yield "a batch of one", chosen(ordinary, slice(1))
    yield "an empty batch", chosen(ordinary, slice(0))
    sequences = {name: node for name, node in model.inputs.items() if node.sequence}
    for name in sequences:
        yield f"no {name}", make(_FEW, {name: 0})
    if sequences:
        # Beyond the limit, so that the sorting and truncation are tried too.
        longest = {
            name: min(node.limit + 5, 1000) if node.limit else _MANY_STEPS for name, node in sequences.items()
        }
        yield "longest sequences", make(_FEW, longest)
    yield "NaN in the inputs", make.broken(2 * _FEW)

    selectors = {str(i): node.selector for i, node in enumerate(model.nodes) if isinstance(node, ops.Route)}
    if selectors:
        taken = nn_core.reference(Model(selectors, inputs=tuple(model.inputs.values())), ordinary)
        _, classes = np.unique(
            np.nan_to_num(np.hstack(list(taken.values())), nan=-1), axis=0, return_inverse=True
        )
        for index in range(min(classes.max() + 1, _FEW)):
            yield "one class, the others empty", chosen(ordinary, np.flatnonzero(classes == index)[:_FEW])
