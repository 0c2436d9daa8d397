"""A task's features as part of the graph, scaled so that a network can learn from them."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Model, ops
from nn_core.agreement import rows_of
from nn_core.expressions.graph import Compiler, PairCompiler
from nn_core.ops.evaluation import Evaluation
from nn_core.stats.values import Domain
from samples.objects.inputs import Inputs
from training.examples import thinned
from training.task.card import Feature

log = logging.getLogger(__name__)

_MOST_UNDEFINED = 0.05
_OBJECTS_FOR_PAIRS = 200


def compiled(inputs: Mapping[str, ops.Input], texts: Mapping[str, Sequence[str]]) -> dict[str, ops.Node]:
    """By the name of the objects or of a sequence, a column for each of its features."""
    compiler, sequences = Compiler(inputs.values()), {n: node for n, node in inputs.items() if node.sequence}
    return {name: compiler.columns(own, sequences.get(name)) for name, own in texts.items() if own}


def measured(
    inputs: Mapping[str, ops.Input], texts: Mapping[str, Sequence[str]], sample: Inputs
) -> dict[str, tuple[Feature, ...]]:
    """Fit the scaling, and refuse a feature that is often undefined: its objects could not be scored."""
    results = Model(compiled(inputs, texts), inputs=tuple(inputs.values()))(sample)
    count = len(next(iter(sample.values())))
    features = {}
    for name, result in results.items():
        owner = np.repeat(np.arange(count), getattr(result, "counts", 1))
        for text, values in zip(texts[name], rows_of(result).T, strict=True):
            if (lost := len(np.unique(owner[~np.isfinite(values)])) / count) > _MOST_UNDEFINED:
                raise InputError(
                    f"{text} is NaN or infinite for {lost:.0%} of the objects, which could then not be"
                    " scored. Keep it finite, as in log(max(x, 1e-3)) or where(isfinite(x), x, 0), or select"
                    " with `where`."
                )
        features[name] = tuple(map(feature_of, texts[name], rows_of(result).T))
    return features


def compiled_pairs(
    inputs: Mapping[str, ops.Input], texts: Mapping[str, Sequence[str]]
) -> dict[str, ops.Node]:
    """By sequence, a column for each feature of its pairs."""
    return {name: PairCompiler(inputs.values(), inputs[name]).pairs(own) for name, own in texts.items()}


def measured_pairs(
    inputs: Mapping[str, ops.Input], texts: Mapping[str, Sequence[str]], sample: Inputs
) -> dict[str, tuple[Feature, ...]]:
    """Fit their scaling. A few objects have pairs enough."""
    features, everyone = {}, Evaluation({inputs[name]: column for name, column in sample.items()})
    for name, node in compiled_pairs(inputs, texts).items():
        rows = thinned(np.flatnonzero(everyone.lengths(inputs[name]) > 1), _OBJECTS_FOR_PAIRS)
        with np.errstate(all="ignore"):
            squares = [everyone.subset(row).value(node) for row in rows[:, None]]
        values = np.vstack([np.empty((0, node.width)), *squares]).astype(np.float32)
        features[name] = tuple(map(feature_of, texts[name], values.T))
    return features


def scaled_pairs(x: ops.Node, steps: ops.Input, features: Sequence[Feature]) -> ops.Node:
    """As `scaled`. What is undefined, as log(deltaR) is between a constituent and itself, becomes 0."""
    x, zero = scaled(x, features), ops.Pairs(ops.Repeat(ops.Constant.of(0), steps))
    return ops.Where(ops.Arithmetic("equal", ops.Arithmetic("subtract", x, x), zero), x, zero)


def feature_of(text: str, values: NDArray[np.float32], warn: bool = True) -> Feature:
    """The median and half the central 68%, which neither tails nor sentinels move."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not len(finite) or finite.min() == finite.max():
        if warn:
            log.warning("%s never varies in training, so the model will ignore it.", text)
        return Feature(text=text, centre=float(finite[0]) if len(finite) else 0.0, width=0)
    ordinary = finite[Domain().measured(finite)]
    ordinary = ordinary if len(ordinary) and ordinary.min() < ordinary.max() else finite
    low, centre, high = np.quantile(ordinary, [0.16, 0.5, 0.84])
    # Where most values are alike, as with a flag, the others set the scale.
    width = (high - low) / 2 or np.median(np.abs(ordinary[ordinary != centre] - centre))
    return Feature(text=text, centre=float(np.float32(centre)), width=float(np.float32(max(width, 1e-30))))


def scaled(x: ops.Node, features: Sequence[Feature]) -> ops.Node:
    """Standardised, and then logarithmic in the tails, so that no outlier swamps the rest and none is cut."""
    recipes = (ops.Column(k, offset=-f.centre, scale=f.width and 1 / f.width) for k, f in enumerate(features))
    standard = ops.Transform(x, tuple(recipes))
    # 2 log(1 + |z| / 2), whose slope at 0 is 1
    sizes = (
        ops.Column(k, True, 0.5, shift=1, function="log10", scale=2 * math.log(10)) for k in range(x.width)
    )
    sign = ops.Activate(standard, ops.Activation("sign"))
    return ops.Arithmetic("multiply", sign, ops.Transform(standard, tuple(sizes)))
