"""Graphs with axes, built by hand, and a check that a rewritten one computes the same."""

from collections import Counter

import numpy as np

import nn_core
from nn_core import ops
from nn_core.ops.sizes import Length, value_of
from nn_core.rewrites.simplify import filled
from support import graphs

N = Length("n").size


def tensor(name, *shape):
    return ops.TensorInput(name, kind=ops.TensorType(shape))


def calculated(operator, a, b):
    """Either operand may be a number or a row."""
    a, b = (x if isinstance(x, ops.Node) else filled(x, other) for x, other in ((a, b), (b, a)))
    return ops.Arithmetic(operator, a, b)


def function(name, x):
    return ops.Activate(x, ops.Activation(name))


def layer(x, width, activation=ops.LINEAR, seed=0):
    return graphs.dense(np.random.default_rng([seed, x.width, width]), x, width, activation)


def along_rows(x):
    """Over pairs: the value of the first."""
    return ops.Spread(x, (*x.axes, *x.axes), (0, None))


def along_columns(x):
    return ops.Spread(x, (*x.axes, *x.axes), (None, 0))


def model(root):
    return nn_core.Model({"y": nn_core.Output(root, kind=ops.TensorType((*root.axes, root.width)))})


def random_feed(root, objects=3, length=21):
    rng = np.random.default_rng(1)
    return {
        name: rng.normal(
            size=(objects, *(value_of(size, {N.length: length}) for size in node.kind.shape))
        ).astype("f")
        for name, node in model(root).inputs.items()
    }


def kinds(root):
    return Counter(type(node).__name__ for node in ops.ordered([root]))


def assert_same(before, after, feed=None, tolerance=2e-5):
    """The rewritten graph, on the core and in its reference, against the reference of the graph as it was."""
    feed = random_feed(before) if feed is None else feed
    expected = nn_core.reference(model(before), feed)
    graphs.assert_close(nn_core.reference(model(after), feed), expected, tolerance)
    graphs.assert_close(model(after)(feed), expected, tolerance)
