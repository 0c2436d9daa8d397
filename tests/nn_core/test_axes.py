"""Random chains of operations on axes, whose values come to lie in memory in all sorts of ways."""

import numpy as np
import pytest

import nn_core
from nn_core import ops
from nn_core.ops.sizes import product
from support import graphs
from support.axes import N, calculated, function, layer, model, random_feed, tensor


def step(rng, x, earlier):
    rank, axis = len(x.axes), int(rng.integers(max(len(x.axes), 1)))
    order, own = tuple(rng.permutation(rank).tolist()), tuple(range(rank))
    fitting = [other for other in earlier if other.axes == x.axes and other.width in (1, x.width)]
    other, added = fitting[rng.integers(len(fitting))], [earlier[0].kind.shape[0], 2, 5, 17][rng.integers(4)]
    choices = [
        lambda: calculated(str(rng.choice(["add", "multiply", "maximum"])), x, other),
        lambda: ops.Where(calculated("greater", other, 0.123), x, function("abs", other)),
        lambda: function("tanh", x),
        lambda: layer(x, int(rng.choice([1, 1, 3, 20])), ops.RELU, int(rng.integers(99))),
        lambda: ops.Select(x, rng.integers(x.width, size=rng.choice([1, 1, 2, 18])).tolist()),
        lambda: ops.Concat((other, x)),
        lambda: ops.ReduceColumns(x, "mean"),
    ]
    if rank < 3:
        choices += [
            lambda: ops.Spread(x, (*x.axes[:axis], added, *x.axes[axis:]), (*own[:axis], None, *own[axis:])),
            lambda: ops.Spread(x, (*x.axes, added), (*own, None)),
            lambda: ops.Rearrange(x, (x.width,), (*own, rank), rank + 1),
        ]
    if rank:
        choices += [
            lambda: ops.Spread(x, tuple(x.axes[place] for place in order), order),
            lambda: ops.Reshape(x, (product(x.axes),)),
            lambda: ops.Join((x, function("abs", x)), axis),
            lambda: ops.Slice(x, axis, x.axes[axis] - 1, x.axes[axis], -1),
            lambda: ops.Reduce(x, axis, str(rng.choice(["mean", "max"]))),
            lambda: ops.SoftmaxAlong(x, axis),
            lambda: ops.TopK(x, 1, indices=False),
            lambda: ops.Gather(x, ops.Constant(np.array([[0.0], [-1], [0], [-1], [-1]])), axis),
        ]
    if rank and isinstance(x.axes[-1], int) and x.axes[-1] * x.width < 100:
        choices += [lambda: ops.Rearrange(x, (x.width,), (*own[:-1], rank, rank - 1), rank - 1)]
    return choices[rng.integers(len(choices))]()


def chain(seed):
    rng = np.random.default_rng(seed)
    nodes = [tensor("x", *[(N, 1), (N, 3), (6, 1), (4, 9, 2), (N, 5, 1), (7,)][seed % 6])]
    for _ in range(8):
        nodes.append(step(rng, nodes[-1], nodes))
    return nodes[-1]


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_the_core_gives_the_references_values(first):
    for seed in range(first, first + 50):
        root = chain(seed)
        feed = random_feed(root, length=1 + seed % 19)
        graphs.assert_close(model(root)(feed), nn_core.reference(model(root), feed), 1e-4)
