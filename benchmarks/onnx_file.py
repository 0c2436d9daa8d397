"""Our ONNX files in onnxruntime, one object a call, against their bare networks on the same objects."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

import nn_core
from benchmarks.harness import Row, agree, latency
from benchmarks.plain_onnx import Plain
from benchmarks.tau import MODEL, inputs_of, mixed_candidates
from flavtag import Tagger
from nn_core import Model, Ragged, ops
from nn_core.ops.node import Array
from nn_core.ops.rewrite import rewritten
from samples.bundled import bundled
from samples.io.reader import find_source
from samples.jets.reader import TREES, read_events
from tauid import Identifier
from tauid.graph import Parts

OBJECTS = 300
Inputs = Mapping[str, Array | Ragged]


def rows() -> Iterator[Row]:
    identifier = Identifier.load(MODEL)
    candidates = inputs_of(identifier, mixed_candidates()[:OBJECTS])
    logit = Parts.of(identifier.model).networks["mp"].logit
    # The file may take 2.5 times as long as the network.
    yield _compared("tau_model.onnx", ops.Activate(logit, ops.SIGMOID), candidates, 1 / 2.5)
    for name in ("flav_tracks.onnx", "flav_lcfi.onnx"):
        tagger = Tagger.load(bundled(name))
        chunk = find_source(str(bundled("jets_marlin.root")), TREES).chunks()[0].head(OBJECTS // 2)
        jets = tagger.network_inputs(read_events(chunk, neutrals=tagger.settings.neutrals))
        yield _compared(name, _network(tagger.model), jets)


def _network(tagger: Model) -> ops.Node:
    """A tagger's logits, or the three nets of one number of vertices."""
    if routes := [node for node in tagger.nodes if isinstance(node, ops.Route)]:
        return routes[0].branches[-1]
    layers = (node for node in tagger.nodes if isinstance(node, ops.Dense))
    return max(layers, key=lambda layer: len(ops.ordered([layer])))


def _bare(network: ops.Node, data: Inputs) -> tuple[Model, Inputs]:
    """The layers alone, and their inputs: sorted, truncated and transformed beforehand."""
    fronts = {
        f"x{place}": node
        for place, node in enumerate(ops.ordered([network]))
        if isinstance(node, ops.Transform) and not any(isinstance(n, ops.Dense) for n in ops.ordered([node]))
    }
    front = Model(fronts)
    changes = {
        node: ops.Input(name, tuple(ops.Variable(f"c{i}") for i in range(node.width)), bool(node.steps))
        for name, node in fronts.items()
    }
    return Model({"y": rewritten([network], changes)[network]}), front(
        {name: data[name] for name in front.inputs}
    )


def _compared(name: str, network: ops.Node, data: Inputs, target: float | None = None) -> Row:
    # The bare network cannot take an empty list.
    filled = np.all(
        [np.ones(len(x)) if isinstance(x, np.ndarray) else x.counts for x in data.values()], axis=0
    )
    data = {key: x[filled] for key, x in data.items()}
    runtime, (bare, transformed) = nn_core.OnnxRuntime(bundled(name)), _bare(network, data)
    feeds = [runtime.feeds({key: x[i : i + 1] for key, x in data.items()}) for i in range(filled.sum())]
    plain = Plain.of(bare, lengths=False)
    plain_feeds = plain.batches({key: transformed[key] for key in bare.inputs}, 1)
    agree([runtime.session.run(None, feed)[0] for feed in feeds], next(iter(runtime.model(data).values())))
    agree(plain.run(plain_feeds), bare({key: transformed[key] for key in bare.inputs})["y"], 1e-4)
    contenders = (runtime.session, feeds), (plain.session, plain_feeds)
    turns = [[latency(partial(s.run, None), calls, rounds=2)[0] for s, calls in contenders] for _ in range(7)]
    ours, theirs = 1e6 * np.median(turns, axis=0)
    note = f"{ours / theirs:.2f} times as long"
    return Row(f"{name} in onnxruntime, one", ours, "µs", "its bare network", theirs, target, note)
