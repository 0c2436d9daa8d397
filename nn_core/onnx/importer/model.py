"""From a foreign ONNX file to a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto, inliner

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.onnx.importer.shapes import ObjectNumber
from nn_core.onnx.importer.signals import MixesObjects, MustEqual, NotFeatures
from nn_core.onnx.importer.signature import (
    Assumptions,
    first_assumptions,
    input_node,
    input_tensor,
    output_of,
)
from nn_core.onnx.importer.walk import Undecided, Walk, all_nodes, needed, unsupported
from nn_core.runtime.graph import Graph

FIRST_OPSET = 7
MAX_NODES = 100_000
_MAX_ATTEMPTS = 64
_LOOPS = {"Loop", "Scan"}


def available_outputs(proto: ModelProto, wanted: Sequence[str] | None) -> tuple[list[str], dict[str, str]]:
    """The outputs to compute, and why each of the others cannot be had.

    Exporters write a loop for bookkeeping beside the network, such as the grouping of tracks into vertices.
    Unless it is asked for, an output that needs one is left out. Any other unsupported operator is refused.
    """
    names = [output.name for output in proto.graph.output]
    if not names:
        raise LoadError("it is an ONNX file with no outputs")
    if unknown := [name for name in wanted or () if name not in names]:
        raise LoadError(f"it has no output {unknown[0]!r}; it has {names}")
    lacking = {name: unsupported(needed(proto.graph, [name])) for name in wanted or names}
    usable = [name for name, operators in lacking.items() if not operators]
    looping = {name: ", ".join(operators) for name, operators in lacking.items() if _LOOPS & set(operators)}
    if len(usable) + (0 if wanted or not usable else len(looping)) < len(lacking):
        operators = ", ".join(sorted({operator for found in lacking.values() for operator in found}))
        others = f". These outputs do without them, and can be asked for by name: {usable}" * bool(usable)
        raise LoadError(f"it uses operators that are not supported: {operators}{others}")
    return usable, looping


def graph_of(proto: ModelProto, outputs: Sequence[str] | None = None) -> Graph:
    """The graph as the file has it, before any rewrite."""
    if sum(1 for _ in all_nodes(proto.graph.node)) > MAX_NODES:
        raise LoadError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
    opset = max(
        (entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")),
        default=FIRST_OPSET,
    )
    if opset < FIRST_OPSET:
        raise LoadError(f"its opset is {opset}; export it again with opset {FIRST_OPSET} or later")
    if proto.functions:
        proto = inliner.inline_local_functions(proto)
    names, left_out = available_outputs(proto, outputs)
    for name, operators in left_out.items():
        logging.getLogger("nn_core").warning("The output %r is left out: it needs %s.", name, operators)
    weights = {tensor.name for tensor in proto.graph.initializer}
    given = [info for info in proto.graph.input if info.name not in weights]
    assumed = first_assumptions(given)
    for _ in range(_MAX_ATTEMPTS):
        try:
            nodes = [input_node(info, assumed) for info in given]
            tensors = {node.name: input_tensor(node, assumed) for node in nodes}
            features = frozenset(f.size for t in tensors.values() if len(t.stored) > 1 for f in t.columns)
            values = Walk(opset, features).graph(proto.graph, names, dict(tensors))
            batched = any(node.kind.batched for node in nodes)
            results = {
                name: output_of(value, assumed, batched) for name, value in zip(names, values, strict=True)
            }
            if any(
                isinstance(node, ObjectNumber) for node in ops.ordered(out.node for out in results.values())
            ):
                raise MixesObjects
            return Graph(results, {"foreign": {"left_out": left_out}}, tuple(nodes))
        except NotFeatures as found:
            assumed = replace(assumed, not_features=assumed.not_features | {found.size})
        except MustEqual as found:
            if (solved := assumed.with_zero(found.difference)) is None:
                raise LoadError(": ".join([*getattr(found, "__notes__", [])[:1], str(found)])) from None
            assumed = solved
        except MixesObjects as found:
            if assumed.batch == "written":
                assert isinstance(found, Undecided)
                raise LoadError(
                    "it uses an If whose condition depends on the inputs, which is not supported"
                ) from None
            assumed = Assumptions("written")
    raise LoadError(
        f"more than {_MAX_ATTEMPTS} of its free axes turn out to be tied together, which is the limit"
    )
