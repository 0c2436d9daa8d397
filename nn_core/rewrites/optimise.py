"""The rewrites of an imported graph, in their order."""

from dataclasses import replace

from nn_core.rewrites import layers, layout, patterns
from nn_core.rewrites.convolution import pixels_side_by_side, winograd
from nn_core.rewrites.known_steps import with_known_steps
from nn_core.rewrites.padding import without_padding
from nn_core.rewrites.pairs import symmetric_pairs
from nn_core.rewrites.rules import applied
from nn_core.rewrites.tiling import tiled
from nn_core.rewrites.tokens import only_the_token
from nn_core.runtime.graph import Graph

_PATTERNS = layout.list_as_rows, *patterns.PATTERNS
_FOLDING = (
    layers.into_layer_before, layers.into_layer_after, layers.chosen_neurons, layers.two_layers_as_one,
    layers.centred_layer, layout.layer_on_own_columns,
)  # fmt: skip


def optimised(graph: Graph) -> Graph:
    inputs, roots = tuple(graph.inputs.values()), [output.node for output in graph.outputs.values()]
    # Folding would hide the patterns, and a moved layer would hide what padded slots hold.
    roots = applied(applied(roots, _PATTERNS), _FOLDING)
    roots = applied(without_padding(roots), [only_the_token, layers.layer_before_gather, *_FOLDING])
    roots = applied(roots, [winograd, pixels_side_by_side, layout.one_regrouping, symmetric_pairs])
    roots = tiled(with_known_steps(roots, inputs))
    outputs = {
        name: replace(out, node=root) for (name, out), root in zip(graph.outputs.items(), roots, strict=True)
    }
    return Graph(outputs, graph.metadata, inputs)
