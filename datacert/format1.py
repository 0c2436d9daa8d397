"""The graph of a model of format 1, given the signals of today as far as its contents allow."""

import numpy as np

from datacert.scores import apply
from datacert.spec import FORMAT_1_LOCAL, Spec
from nn_core import Model, Output, ops

WIDEST_WINDOW = 64
"""In bins. The file does not say how far drift moves wider ones together."""


def upgraded(model: Model, spec: Spec) -> tuple[dict[str, Output], Spec]:
    """Its shape and novelty keep their values. The local test gets its tolerance from the stored drift."""
    outputs = {name: model.outputs[name] for name in ("run_score", "run_plane")}
    if not spec.names:
        return outputs, spec
    stored = model.metadata[Spec.KEY]["histograms"]
    for column, (histogram, old) in enumerate(zip(spec.histograms, stored, strict=True)):
        counts, rebuilt = model.inputs[f"h{column}"], model.outputs[f"h{column}_reconstruction"]
        noise = apply("divide", ops.Constant.of(old["noise"]), ops.Sum(counts, (counts.width,)))
        allowed = apply("multiply", apply("add", noise, old["drift"]), old["limits"][0])
        shifts = histogram.binning.window_shifts
        sizes = [len(histogram.binning.window(size)) for size in range(len(shifts))]
        weights = np.where(np.array(sizes) <= WIDEST_WINDOW, np.power(sizes, -0.5), 0)
        drift = np.full(counts.width, old["drift"] * old["limits"][0])
        pull = ops.Select(ops.WindowPulls(counts, rebuilt.node, drift, shifts, weights), (1,))
        local = apply("multiply", pull, apply("greater_equal", pull, FORMAT_1_LOCAL))
        shape = apply("divide", model.outputs[f"h{column}_error"].node, allowed)
        outputs |= {
            f"h{column}_signals": Output(ops.Concat((shape, local))),
            f"h{column}_reconstruction": rebuilt,
        }

    # The stored novelty is the logarithm of a distance. Past its limit, the distance itself counts.
    logarithm, limits = model.outputs["novelty"].node, np.array([old["limits"][1] for old in stored])
    distance = apply("subtract", ops.Activate(apply("minimum", logarithm, 60), ops.Activation("exp")), 1)
    novelty = apply(
        "maximum", apply("divide", logarithm, limits), apply("divide", distance, np.expm1(limits))
    )
    outputs |= {"novelty": Output(novelty), "pca": model.outputs["pca"], "run_distance": outputs["run_score"]}
    ends = [(column.low or 0.0, column.high or 0.0) for column in model.inputs["moments"].columns]
    return outputs, spec.model_copy(update={"ranges": tuple((a, (a + b) / 2, b) for a, b in ends)})
