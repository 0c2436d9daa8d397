"""ONNX's own tests with one or two faults put into each. As a program, it loads and runs them."""

import random
import resource
import sys
import time
from collections import Counter

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from nn_core import Error
from nn_core.onnx.foreign import imported
from support.backend_cases import cases

NASTY = 0, 1, 2, -1, -2, 7, -7, 1000, 2**20, 2**24, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)
MOST_SECONDS, MOST_BYTES = 20, 24 << 30  # The largest workspace is 16 GiB, of which little is touched.


def _with_nasty_entry(rng, values):
    values = np.array(values)
    if values.size:
        values.reshape(-1)[rng.randrange(values.size)] = np.array(rng.choice(NASTY)).astype(values.dtype)
    return values


def _spoil(rng, tensor):
    values = _with_nasty_entry(rng, numpy_helper.to_array(tensor))
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def _attribute(rng, graph, feed):
    attribute = rng.choice([each for node in graph.node for each in node.attribute])
    if attribute.type == AttributeProto.INT:
        attribute.i = rng.choice(NASTY)
    elif attribute.type == AttributeProto.INTS and rng.random() < 0.8:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(NASTY)
    elif attribute.type == AttributeProto.TENSOR:
        _spoil(rng, attribute.t)
    else:
        attribute.ints.append(1)
        attribute.type = rng.choice([AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.GRAPH])


def _constant(rng, graph, feed):
    _spoil(rng, rng.choice(graph.initializer))


def _constants_shape(rng, graph, feed):
    dims = rng.choice(graph.initializer).dims
    dims.insert(rng.randint(0, len(dims)), rng.choice(NASTY))


def _inputs_shape(rng, graph, feed):
    name = rng.choice(sorted(feed))
    dims = next(info for info in graph.input if info.name == name).type.tensor_type.shape.dim
    axis, size = rng.randrange(len(dims)), rng.choice(NASTY)
    if rng.random() < 0.5:
        dims[axis].dim_param, size = "free", rng.choice([0, 1, 2, 100])
    else:
        dims[axis].dim_value = size
    if 0 <= size <= 100:
        feed[name] = np.resize(feed[name], (*feed[name].shape[:axis], size, *feed[name].shape[axis + 1 :]))


def _given_values(rng, graph, feed):
    name = rng.choice(sorted(feed))
    feed[name] = _with_nasty_entry(rng, feed[name])


def _wiring(rng, graph, feed):
    inputs = rng.choice(graph.node).input
    names = [name for node in graph.node for name in (*node.input, *node.output)]
    inputs[rng.randrange(len(inputs))] = rng.choice(["", *names])


FAULTS = [_attribute, _constant, _inputs_shape] * 2 + [_constants_shape, _given_values, _wiring]


def mutated(seed, by_operator):
    rng = random.Random(seed)
    case = rng.choice(rng.choice(by_operator))
    data, feed = case.file()
    proto, left = onnx.load_from_string(data), rng.choice([1, 1, 2])
    while left:
        try:
            rng.choice(FAULTS)(rng, proto.graph, feed)
            left -= 1
        except (IndexError, ValueError):  # The file has no such part.
            pass
    return case.name, proto.SerializeToString(), feed


def outcomes(seeds):
    """How many files ran, and how many were refused. Any other end raises."""
    by_operator, found = {}, Counter()
    for case in cases():
        # The many functions of one value share their path.
        if case.has_our_types and (len(case.inputs) > 1 or case.proto.graph.node[0].attribute):
            by_operator.setdefault(case.operator, []).append(case)
    for seed in seeds:
        name, data, feed = mutated(seed, list(by_operator.values()))
        print(seed, name, file=sys.stderr, flush=True)
        start = time.process_time()
        try:
            imported(data)(feed)
            found["ran"] += 1
        except Error:
            found["refused"] += 1
        assert time.process_time() - start < MOST_SECONDS
    return found


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    counts = outcomes(range(int(sys.argv[1])))
    print(counts["ran"], counts["refused"])
