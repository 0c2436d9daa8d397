"""The graph from each histogram's signals to the flags and to the verdict on one lumisection."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from datacert.features import LEAST_PILEUP, feature_slices
from datacert.spec import Monitored, Period
from nn_core import Output, ops
from nn_core.ops.rewrite import rewritten

HALF_GOOD = 10.0
"""The score at which a group's goodness is one half. Healthy groups, near 1, cost next to nothing."""
HIGHEST = 1e8
"""A score whose fourth power float32 still holds."""

VERDICT = ("good", "score", "flag_scores")
"""The outputs of `verdict`."""

SQRT, LOG = ops.Activation("sqrt"), ops.Activation("log")


def apply(operator: str, a: ops.Node, b: ops.Node | ArrayLike) -> ops.Node:
    """`ops.Arithmetic`, whose second operand may be plain numbers."""
    if not isinstance(b, ops.Node):
        b = ops.Constant(np.atleast_1d(np.asarray(b, np.float32)))
    return ops.Arithmetic(operator, a, b)


def largest(x: ops.Node, groups: Sequence[Sequence[int]]) -> ops.Node:
    """A column for each group of columns: their maximum, by a knock-out."""
    x, sizes = ops.Select(x, tuple(column for group in groups for column in group)), list(map(len, groups))
    while max(sizes) > 1:
        ends = np.cumsum(sizes).tolist()
        pairs = [
            (i, min(i + 1, end - 1))
            for end, size in zip(ends, sizes, strict=True)
            for i in range(end - size, end, 2)
        ]
        left, right = zip(*pairs, strict=True)
        x, sizes = (
            apply("maximum", ops.Select(x, left), ops.Select(x, right)),
            [(size + 1) // 2 for size in sizes],
        )
    return x


def flag_scores(flags: Mapping[str, Sequence[Sequence[int]]], worst: ops.Node) -> ops.Node:
    """A column for each flag, from each histogram's worst signal.

    A group takes the worst signal s of its histograms, and has the goodness f = 1 / (1 + (s / 10)^4). A flag
    is the fuzzy AND of its groups, exp(sum(f - 1)): one bad group pulls it down, and so do several doubtful
    ones. It is reported as the score which, if every group had it, would give that value. The fuzzy AND
    cannot fall below 1/e for one bad group, so the score also goes on rising with the worst.
    """
    sizes = tuple(map(len, flags.values()))
    groups = apply("minimum", largest(worst, [group for flag in flags.values() for group in flag]), HIGHEST)
    if max(sizes) == 1:
        return groups
    odds = apply("divide", groups, HALF_GOOD)
    for _ in range(2):
        odds = apply("multiply", odds, odds)
    whole = apply("add", odds, 1)
    goodness = apply("divide", ops.Constant.of(1), whole)
    power = apply("divide", ops.Sum(apply("divide", odds, whole), sizes), ops.Sum(goodness, sizes))
    fuzzy = apply("multiply", ops.Activate(ops.Activate(power, SQRT), SQRT), HALF_GOOD)
    members = [range(end - size, end) for end, size in zip(np.cumsum(sizes).tolist(), sizes, strict=True)]
    return apply("maximum", fuzzy, apply("divide", largest(groups, members), np.power(sizes, 0.25)))


def verdict(period: Period, outputs: Mapping[str, Output]) -> dict[str, Output]:
    """The outputs that judge a lumisection from its counts alone, as a framework without hltml can.

    They hold the limits on shape and novelty, the fuzzy AND and the threshold. `score` is NaN, and `good`
    is 0, for a lumisection that cannot be scored.
    """
    inputs = {
        node.name: node
        for node in ops.ordered(out.node for out in outputs.values())
        if isinstance(node, ops.Input)
    }
    counts = [inputs[f"h{column}"] for column in range(len(period.names))]
    entries = ops.Concat(tuple(ops.Sum(x, (x.width,)) for x in counts))
    novelty = outputs["novelty"].node
    novelty = rewritten([novelty], {inputs["moments"]: _features(period, counts, entries)})[novelty]

    limits, count = period.limits(), len(counts)
    signals = ops.Concat((*(outputs[f"h{column}_signals"].node for column in range(count)), novelty))
    scales = np.concatenate(
        [np.hstack([limits["shape"], limits["local"]]).ravel(), limits["novelty"].ravel()]
    )
    ratios = apply("multiply", signals, 1 / scales)
    worst = largest(ratios, [(2 * i, 2 * i + 1, 2 * count + i) for i in range(count)])
    filled = apply("greater_equal", entries, [histogram.min_entries for histogram in period.histograms])
    worst = apply("multiply", worst, apply("divide", filled, filled))
    flags = apply("divide", flag_scores(period.flags, worst), period.threshold)
    score = largest(flags, [range(flags.width)])
    return {
        "good": Output(apply("greater_equal", ops.Constant.of(1), score)),
        "score": Output(score),
        "flag_scores": Output(flags, tuple(period.flags)),
    }


def _features(period: Period, counts: Sequence[ops.Node], entries: ops.Node) -> ops.Node:
    """What `datacert.features.observe` gives, but for the skews, which the novelty does not use."""
    extra = []
    if period.luminosity:
        known = ops.Input(
            "luminosity", (ops.Variable("recorded", "1/ub", 1e5, 5e5), ops.Variable("pileup", "", 20, 60))
        )
        recorded, pileup = ops.Select(known, (0,)), ops.Select(known, (1,))
        exposure = ops.Concat((ops.Constant.of(1), recorded))
        entries = apply(
            "divide", entries, ops.Select(exposure, tuple(int(h.counted) for h in period.histograms))
        )
        extra = [pileup, ops.Activate(apply("maximum", pileup, LEAST_PILEUP), LOG)]
    log_rates, parts = ops.Activate(entries, LOG), []
    for column, (histogram, own) in enumerate(zip(period.histograms, feature_slices(period), strict=True)):
        usual_means = [middle for _, middle, _ in period.ranges[own][1::3]]
        parts += [ops.Select(log_rates, (column,)), _moments(histogram, counts[column], usual_means)]
    return ops.Concat((*parts, *extra))


def _moments(histogram: Monitored, counts: ops.Node, usual_means: Sequence[float]) -> ops.Node:
    """Mean, log RMS and 0 along each axis. They are taken about the usual mean, for float32's sake."""
    y, x = np.divmod(np.arange(counts.width), histogram.binning.x.bins)
    axes = len(usual_means)
    offsets = np.column_stack([x, y][:axes]) + 0.5 - usual_means
    powers = np.hstack([offsets, offsets**2 + 1 / 12]).astype(np.float32)
    raw = ops.Dense(ops.UnitArea(counts), powers, np.zeros(2 * axes, np.float32))
    mean, square = ops.Select(raw, tuple(range(axes))), ops.Select(raw, tuple(range(axes, 2 * axes)))
    log_variance = ops.Activate(apply("subtract", square, apply("multiply", mean, mean)), LOG)
    layout = np.zeros((2 * axes, 3 * axes), np.float32)
    for axis in range(axes):
        layout[axis, 3 * axis], layout[axes + axis, 3 * axis + 1] = 1, 0.5
    return ops.Dense(
        ops.Concat((mean, log_variance)), layout, np.kron(usual_means, [1, 0, 0]).astype(np.float32)
    )
