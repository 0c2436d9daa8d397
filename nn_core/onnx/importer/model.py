"""From a foreign ONNX file to a graph."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from onnx import FunctionProto, ModelProto

from nn_core import ops
from nn_core.errors import LoadError, within
from nn_core.onnx.importer.attempt import Assumptions, Attempt, attempting
from nn_core.onnx.importer.limits import COMPUTED_PER_BYTE, MAX_NODES, MAX_TENSORS, Budget
from nn_core.onnx.importer.operators import (
    all_nodes,
    following,
    local_functions,
    needed,
    put_in_order,
    unsupported,
)
from nn_core.onnx.importer.shapes import ObjectNumber
from nn_core.onnx.importer.signals import MixesObjects, MustEqual, NotFeatures, Refused, Undecided
from nn_core.onnx.importer.signature import (
    first_assumptions,
    given_inputs,
    input_nodes,
    input_tensor,
    output_of,
)
from nn_core.onnx.importer.walk import Walk, opset_of, refusing_nonsense
from nn_core.runtime.graph import Graph

FIRST_OPSET, LAST_OPSET = 7, 29
_MAX_ATTEMPTS = 64
_LOOPS = "Loop", "Scan"


def graph_of(proto: ModelProto, outputs: Sequence[str] | None = None) -> Graph:
    """The graph as the file has it, before any rewrite.

    Exporters write a loop for bookkeeping beside the network, such as the grouping of tracks into vertices.
    Unless it is asked for, an output that needs a loop that we cannot run is left out.
    """
    with refusing_nonsense():
        _check_limits(proto)
        put_in_order(proto.graph)
        names = _chosen_outputs(proto, outputs)
        left_out = _beyond_our_operators(proto, names, bool(outputs))
        budget = Budget()
        while True:
            usable = [name for name in names if name not in left_out]
            try:
                graph = _with_assumptions_found(proto, usable, budget)
                break
            except Refused as refusal:
                left_out |= _left_out(proto, usable, refusal.gives, str(refusal), bool(outputs))
        for name in left_out:
            logging.getLogger("nn_core").warning("The output %r is left out: it needs a loop.", name)
        return Graph(graph.outputs, {"foreign": {"left_out": left_out}}, tuple(graph.inputs.values()))


def _check_limits(proto: ModelProto) -> None:
    bodies = [proto.graph, *proto.functions]
    within(sum(1 for body in bodies for _ in all_nodes(body.node)), MAX_NODES, "nodes")
    within(max(len(given_inputs(proto.graph)), len(proto.graph.output)), MAX_TENSORS, "inputs or outputs")
    opset = opset_of(proto.opset_import, FIRST_OPSET)
    if not FIRST_OPSET <= opset <= LAST_OPSET:
        raise LoadError(f"its opset is {opset}; export it again with one from {FIRST_OPSET} to {LAST_OPSET}")


def _chosen_outputs(proto: ModelProto, wanted: Sequence[str] | None) -> list[str]:
    names = [output.name for output in proto.graph.output]
    if not names:
        raise LoadError("it is an ONNX file with no outputs")
    if unknown := [name for name in wanted or () if name not in names]:
        raise LoadError(f"it has no output {unknown[0]!r}; it has {names}")
    return list(wanted or names)


def _left_out(
    proto: ModelProto, outputs: list[str], missing: Iterable[str], fault: str, chosen: bool
) -> dict[str, str]:
    """The outputs that are lost with some values, if all need a loop and none was chosen by name."""
    nodes = proto.graph.node
    loops = (node for node in nodes if any(inner.op_type in _LOOPS for inner in all_nodes([node])))
    looping = following(nodes, (name for node in loops for name in node.output))
    lost = following(nodes, missing).intersection(outputs)
    others = [name for name in outputs if name not in lost]
    if chosen or not (lost and others and lost <= looping):
        hint = f". These outputs do not need that, and can be asked for by name: {others}"
        raise LoadError(fault + hint * bool(others)) from None
    return dict.fromkeys(sorted(lost), fault)


def _beyond_our_operators(proto: ModelProto, outputs: list[str], chosen: bool) -> dict[str, str]:
    nodes, functions = needed(proto.graph.node, outputs), local_functions(proto)
    operators = ", ".join(name[:80] for name in unsupported(nodes, functions))
    if not operators:
        return {}
    # Any call of a local function counts, if one of them is at fault.
    are_harmless = not unsupported((node for each in functions.values() for node in each.node), functions)
    empty = {key: FunctionProto() for key in functions if are_harmless}
    missing = (name for node in nodes if unsupported([node], empty) for name in node.output)
    return _left_out(
        proto, outputs, missing, f"it uses operators that are not supported: {operators}", chosen
    )


def _with_assumptions_found(proto: ModelProto, outputs: list[str], budget: Budget) -> Graph:
    first = assumed = first_assumptions(given_inputs(proto.graph))
    tried_one, size = False, proto.ByteSize()
    for _ in range(_MAX_ATTEMPTS):
        budget.values += COMPUTED_PER_BYTE * size
        tried_one |= assumed.batch == "one"
        attempt = Attempt(assumed, budget)
        try:
            return _converted(proto, outputs, attempt)
        except NotFeatures as signal:
            assumed = replace(assumed, not_features=assumed.not_features | {signal.size})
        except MustEqual as signal:
            if solved := assumed.with_zero(signal.difference, attempt.counts):
                assumed = solved
            elif assumed.batch == "one":
                assumed = Assumptions("written")
            else:
                raise LoadError(": ".join([*getattr(signal, "__notes__", [])[:1], str(signal)])) from None
        except MixesObjects:
            assumed = Assumptions("written")
        except Undecided:
            # torch asks whether an axis has length 1 before it squeezes it, which may be the batch.
            if tried_one or first.batch != "free":
                raise
            assumed = Assumptions("one")
    raise LoadError(f"its sizes are not settled after {_MAX_ATTEMPTS} attempts, which is the limit")


def _converted(proto: ModelProto, names: list[str], attempt: Attempt) -> Graph:
    assumed = attempt.assumed
    with attempting(attempt):
        inputs = input_nodes(given_inputs(proto.graph), assumed)
        tensors = {node.name: input_tensor(node, assumed) for node in inputs}
        features = frozenset(f.size for t in tensors.values() if len(t.stored) > 1 for f in t.columns)
        walk = Walk(opset_of(proto.opset_import, FIRST_OPSET), features, local_functions(proto))
        values = walk.graph(proto.graph, tensors, names)
        infos = {info.name: info for info in proto.graph.output}
        batched = any(node.kind.batched for node in inputs)
        outputs = {n: output_of(infos[n], x, assumed, batched) for n, x in zip(names, values, strict=True)}
    kinds = {type(node) for node in ops.ordered(out.node for out in outputs.values())}
    if ObjectNumber in kinds:
        raise MixesObjects
    if ops.Forest in kinds and any(node.kind.dtype == "float64" for node in inputs):
        raise LoadError("rounding could move its float64 inputs across a cut; export the trees for float32")
    if attempt.squeezes_batch:  # The objects are independent, and the file gives a single one no axis.
        return _converted(proto, names, Attempt(replace(assumed, batch="one"), attempt.budget))
    if margins := tuple(attempt.margins):
        outputs = {
            name: replace(out, node=ops.CheckSizes(out.node, margins)) for name, out in outputs.items()
        }
    return Graph(outputs, {}, inputs)
