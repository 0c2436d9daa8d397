"""A sequence's `where`. Training learns from the constituents that pass; the model selects them itself."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nn_core import Model, Output, Ragged, ops
from nn_core.expressions.graph import Compiler
from nn_core.ops.rewrite import rewritten
from nn_core.ragged import offsets_of
from samples.objects.inputs import Inputs


def tests_of(inputs: Mapping[str, ops.Input], cuts: Mapping[str, str]) -> dict[str, ops.Node]:
    """By sequence, the value of its cut for each constituent."""
    compiler = Compiler(inputs.values())
    return {name: compiler.columns([cut], inputs[name]) for name, cut in cuts.items() if name in inputs}


def passing(tests: Mapping[str, ops.Node], given: Inputs) -> dict[str, NDArray[np.bool_]]:
    """By sequence, whether each constituent passes its test."""
    if not tests:
        return {}
    model = Model(tests)
    results = model({name: given[name] for name in model.inputs})
    return {name: np.abs(result.values[:, 0]) > 0 for name, result in results.items()}


def selected(given: Inputs, passes: Mapping[str, NDArray[np.bool_]]) -> Inputs:
    """Without the constituents that fail."""
    return {
        name: Ragged(column.values[passes[name]], offsets_of(passes[name])[column.offsets])
        if isinstance(column, Ragged) and name in passes
        else column
        for name, column in given.items()
    }


def with_cuts(
    outputs: Mapping[str, Output], inputs: Mapping[str, ops.Input], cuts: Mapping[str, str]
) -> tuple[dict[str, Output], tuple[ops.Input, ...]]:
    """From a graph of the constituents that pass, the outputs and the inputs of one that takes all."""
    whole = {name: replace(x, limit=0, sort_by=None) if name in cuts else x for name, x in inputs.items()}
    changes: dict[ops.Node, ops.Node] = {
        inputs[name]: ops.Filtered(name, whole[name], test, inputs[name].limit, inputs[name].sort_by)
        for name, test in tests_of(whole, cuts).items()
    }
    new = rewritten([output.node for output in outputs.values()], changes)
    return {
        name: replace(out, node=ops.Unfiltered(new[out.node]) if out.node.steps in changes else new[out.node])
        for name, out in outputs.items()
    }, tuple(whole.values())
