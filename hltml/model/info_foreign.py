"""What ``hltml model info`` says of a file from elsewhere."""

from collections.abc import Iterator

import numpy as np

from hltml.model.text import listed, table
from nn_core import ops
from nn_core.onnx.foreign import ForeignModel
from nn_core.onnx.named.preprocessing import Feature, Group
from nn_core.ops.sizes import Dim, product
from nn_core.rewrites.cost import typical
from nn_core.runtime.graph import Graph


def interface(model: ForeignModel) -> Iterator[str]:
    yield table("Input tensors", [(node.name, node.kind) for node in model.tensors])
    yield table("Outputs", [(name, output.kind) for name, output in model.outputs.items()])
    if left_out := model.metadata.get("foreign", {}).get("left_out"):
        yield table("Outputs left out", [(name, "needs a loop") for name in left_out])
    if found := model.preprocessing:
        yield from (_variables(group, found.origin) for group in found.groups)
        if found.output_names:
            yield table(f"Output columns, from {found.origin}", [(listed(found.output_names, 40),)])


def cost(model: ForeignModel) -> str:
    assumed = ", with free axes of 32 and half of any masked slots empty" * model.has_free_axes
    rows = [
        ("multiply-adds for one object", f"{multiply_adds(model):,}{assumed}"),
        ("file", f"{len(model.original) / 1e6:,.2f} MB"),
    ]
    return table("Cost, once rewritten (`hltml model check` measures the time)", rows)


def multiply_adds(model: Graph) -> int:
    """In layers, attention and neighbour searches."""

    def of(node: ops.Node) -> Dim:
        rows = product(node.axes)
        match node:
            case ops.Attend():
                return rows * node.keys.axes[-1] * (node.x.width + node.width)
            case ops.DotProducts():
                return rows * node.x.width
            case ops.WeightedSum():
                return product(node.x.axes) * node.width
            case ops.Nearest():
                return product(node.x.axes) * node.x.axes[-1] * node.x.width
        matrices = [value for name, value in node.arguments().items() if name in ("weights", "recurrent")]
        rows = product(node.sources[0].axes) if isinstance(node, ops.RecurrentAlong) else rows
        return rows * sum(map(np.size, matrices))

    return sum(typical(of(node)) for node in model.nodes)


def _variables(group: Group, origin: str) -> str:
    title = f"Variables of {group.name!r}, from {origin}"
    if group.sequence:
        title += f": a sequence, cut to {group.max_length}" if group.max_length else ": a sequence"
        title += f" and padded to {group.min_length}" * bool(group.min_length)
    features = dict.fromkeys(feature for filling in group.fillings for feature in filling.features)
    return table(
        title, [(f.name, "1, unless given" if f.name in group.masks else _recipe(f)) for f in features]
    )


def _recipe(f: Feature) -> str:
    steps = {
        f"less {f.median:.4g}": f.median != 0,
        f"times {f.norm_factor:.4g}": f.norm_factor != 1,
        f"kept within {f.lower_bound:g} to {f.upper_bound:g}": f.upper_bound - f.lower_bound < 2e32,
    }
    return ", ".join(step for step, applies in steps.items() if applies)
