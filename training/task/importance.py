"""How much a model relies on each variable: what it loses when that one is shuffled among the objects."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import Ragged, ops
from nn_core.agreement import rows_of
from nn_core.metrics import Doubles, Estimate
from nn_core.stats.contest import Contest
from samples.objects.inputs import Inputs


def importance(
    score: Callable[[Inputs], NDArray[Any]],
    nodes: Mapping[str, ops.Input],
    inputs: Inputs,
    signal: NDArray[np.bool_],
    weight: Doubles,
    group: NDArray[np.integer],
) -> dict[str, Estimate]:
    """By variable, the fall in AUC, the largest first. A constituent's is shuffled among all constituents."""
    rng, plain, falls = np.random.default_rng(0), score(inputs), {}
    for name, column in inputs.items():
        for place, variable in enumerate(nodes[name].variables):
            values = rows_of(column).copy()
            values[:, place] = rng.permutation(values[:, place])
            shuffled = score(
                inputs | {name: Ragged(values, column.offsets) if isinstance(column, Ragged) else values}
            )
            # A shuffled value may leave a feature undefined, which says nothing of its importance.
            scores = {"plain": plain, "shuffled": np.where(np.isnan(shuffled), plain, shuffled)}
            fall = Contest(scores, signal, ~signal, weight, group).auc_difference("plain", "shuffled")
            falls[f"{name}: {variable}" if variable in falls else variable] = fall
    return dict(sorted(falls.items(), key=lambda item: -item[1].value))
