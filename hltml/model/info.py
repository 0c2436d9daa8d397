"""``hltml model info``: what a model takes, does and gives, and where it came from."""

from collections import Counter
from collections.abc import Iterator, Mapping
from textwrap import shorten

import numpy as np

from hltml.model.files import load
from hltml.model.text import listed, table
from nn_core import Model, ops
from nn_core.ops.sizes import Dim, lengths_in
from samples.io.sources import FileSpec
from tauid import working_points
from tauid.card import Card


def info(model: FileSpec) -> str:
    """Describe a model: its inputs with their units, outputs, layers, working points and provenance."""
    loaded = load(model)
    if loaded.tensors:
        from hltml.model.info_foreign import cost, interface
        from nn_core.onnx.foreign import ForeignModel

        if isinstance(loaded, ForeignModel):
            return "\n\n".join([*interface(loaded), _layers(loaded), cost(loaded)])
    outputs = [
        (
            name,
            out.node.width,
            f"each of {out.node.steps.name}" if out.node.steps else "",
            listed(out.labels, 8),
        )
        for name, out in loaded.outputs.items()
    ]
    filtered = {node.x: node for node in loaded.selections if isinstance(node, ops.Filtered)}
    inputs = (_input(node, filtered.get(node, node)) for node in loaded.inputs.values())
    sections = [*inputs, table("Outputs", outputs), _layers(loaded)]
    if Card.describes(loaded) and (efficiencies := Card.of(loaded).efficiencies):
        rows = [(prongs, *(f"{100 * e:g}%" for e in targets)) for prongs, targets in efficiencies.items()]
        sections.append(
            table("Working points (signal efficiency)", [("class", *working_points.NAMES), *rows])
        )
    for name, value in loaded.metadata.items():
        sections.append(table(f"Metadata {name!r}", _flattened(value, "")))
    return "\n\n".join(sections)


def _input(node: ops.Input, used: "ops.Input | ops.Filtered") -> str:
    title = f"Input {node.name!r}: {node.width} variables"
    if node.sequence:
        title += f" for each of {f'up to {used.limit}' if used.limit else 'any number of'} steps"
        order = f"by falling {node.sort_by!r}" if node.sort_by else "in the order given"
        title += f", {order}" if isinstance(used, ops.Input) else f" that it chooses itself, {used.rule}"
    stem = node.variables[0].removesuffix("0")
    if node.width > 3 and node.columns == tuple(ops.Variable(f"{stem}{i}") for i in range(node.width)):
        return table(title, [(node.variables[0], "...", node.variables[-1])])
    rows = [
        (c.name, c.unit, "" if c.low is None or c.high is None else f"trained on {c.low:.4g} to {c.high:.4g}")
        for c in node.columns
    ]
    return table(title, rows)


def _layers(model: Model) -> str:
    """Layers in order, with those that are alike counted together."""
    found = Counter(filter(None, map(_layer, model.nodes)))
    rows = [(count, kind, shape, f"{count * size:,}") for (kind, shape, size), count in found.items()]
    total = sum(count * size for (_, _, size), count in found.items())
    others = Counter(type(n).__name__ for n in model.nodes if not (_layer(n) or isinstance(n, ops.Input)))
    text = table(f"Layers: {total:,} parameters", [("count", "kind", "shape", "parameters"), *rows])
    return text + (f"\n  and {', '.join(f'{n} {kind}' for kind, n in others.items())}" if others else "")


def _layer(node: ops.Node) -> tuple[str, str, int] | None:
    arrays = (value for name, value in node.arguments().items() if name != "known")  # It is no parameter.
    size = sum(value.size for value in arrays if isinstance(value, np.ndarray))
    shape = f"{node.sources[0].width} -> {node.width}" if node.sources else ""
    shape += f", each of {node.steps.name}" if node.steps else ""
    shape += f", each of {' x '.join(map(_size, node.axes))}" if node.axes else ""
    match node:
        case ops.Dense():
            return f"dense, {node.activation.function}", shape, size
        case ops.Recurrent():
            gates = "" if node.cell == "rnn" else f", {node.gate.function} gates"
            return f"{node.cell}, {node.activation.function}{gates}", shape, size
        case ops.Attention():
            return f"attention, {node.heads} heads", shape, size
        case ops.LayerNorm():
            return "layer norm", shape, size
        case ops.Forest():
            return f"forest, {len(node.roots)} trees", shape, node.value.size
        case ops.Table():
            return "table", " x ".join(map(str, node.values.shape)), node.values.size
    if not any(source.axes for source in node.sources):
        return None
    match node:  # These work along an axis. To name them imports them, which other models are spared.
        case ops.RecurrentAlong():
            return node.cell, shape, size
        case ops.Nearest():
            return f"{node.k} nearest neighbours", f"in {node.x.width} dimensions", 0
        case ops.Attend():
            return f"attention, {node.heads} heads", shape, size
    return None


def _size(size: Dim) -> str:
    """A length that the model counts, such as that of the slots which are no padding, has no public name."""
    if any(length.rule == "counted" for length in lengths_in([size])):
        return "n"
    return f"({size})" if " " in str(size) else str(size)


def _flattened(value: object, key: str) -> Iterator[tuple[str, object]]:
    """Nested settings under the dotted keys that ``--set`` takes."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flattened(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        yield (
            key,
            listed(
                [next(iter(item.values()), "") if isinstance(item, Mapping) else item for item in value], 4
            ),
        )
    else:
        yield key, listed(value) if isinstance(value, list) else shorten(str(value), 200, placeholder="...")
