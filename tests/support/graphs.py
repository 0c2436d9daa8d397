"""Random graphs and inputs, drawn from a NumPy generator."""

import dataclasses

import numpy as np

from nn_core import Model, Ragged, ops
from nn_core.ops.rewrite import rewritten
from nn_core.ragged import offsets_of

WIDTHS = (1, 2, 3, 7, 8, 9, 14, 15, 16, 17, 20, 24, 31, 32, 33, 44, 48, 63, 64, 65, 100)
CELL_FUNCTIONS = ("linear", "relu", "sigmoid", "hard_sigmoid", "tanh", "elu", "leaky_relu")
GATE_FUNCTIONS = ("sigmoid", "hard_sigmoid", "tanh")


def source(name, width, **options):
    return ops.Input(name, tuple(ops.Variable(f"{name}{i}") for i in range(width)), **options)


def weights(rng, *shape):
    return (rng.normal(size=shape) / np.sqrt(shape[0] + 1)).astype(np.float32)


def activation(rng, functions=(*CELL_FUNCTIONS, "swish", "abs")):
    return ops.Activation(str(rng.choice(functions)), float(rng.choice([1.0, 0.25])))


def dense(rng, x, width=None, function=None):
    width = width or int(rng.choice(WIDTHS))
    return ops.Dense(x, weights(rng, x.width, width), weights(rng, width), function or activation(rng))


def recurrent(rng, x, cell=None, size=None, functions=None):
    cell, size = cell or str(rng.choice(["lstm", "lstm", "gru", "rnn"])), size or int(rng.choice(WIDTHS[:16]))
    columns = size * {"lstm": 4, "gru": 3, "rnn": 1}[cell]
    mixed = activation(rng, CELL_FUNCTIONS), activation(rng, GATE_FUNCTIONS[: 2 + (cell == "lstm")])
    functions = functions or [(ops.TANH, ops.SIGMOID), (ops.RELU, ops.HARD_SIGMOID), mixed][rng.integers(3)]
    parameters = weights(rng, x.width, columns), weights(rng, size, columns) / 2, weights(rng, columns)
    return ops.Recurrent(x, cell, *parameters, *functions)


def tree(rng, features, depth, stop=0.0):
    """``stop`` is the chance that a node is a leaf before the full depth."""
    levels, left = [0], []
    for level in levels:
        splits = level < depth and (level == 0 or rng.random() >= stop)
        left.append(len(levels) if splits else -1)
        levels += [level + 1] * (2 if splits else 0)
    left = np.array(left)
    values = rng.normal(size=len(left)) * np.where(left < 0, 0.1, 1)
    return ops.Tree(rng.integers(features, size=len(left)), values, left, left + 1)


def forest(rng, x):
    trees = [tree(rng, x.width, rng.integers(9), 0.3) for _ in range(rng.integers(1, 20))]
    if len(trees) % 3 == 0:
        trees = [dataclasses.replace(t, leaves=np.outer(t.value, np.arange(1, 19) / 9)) for t in trees]
        return ops.Select(ops.Forest.of(x, trees, 0.5), (17,))
    return ops.Forest.of(x, trees, 0.5)


def transform(rng, x):
    recipes = [
        {"absolute": True, "shift": 0.1, "function": "log10"},
        {"low": 0.5, "high": 2.0, "factor": 3.0, "function": "log10", "offset": -0.5, "scale": 2.0},
        {"factor": 0.3, "function": "tanh"},
        {"high": 0.5},
        {},
    ]
    count = rng.choice(WIDTHS[:12])
    return ops.Transform(
        x, [ops.Column(int(rng.integers(x.width)), **rng.choice(recipes)) for _ in range(count)]
    )


def layer(rng, x):
    """Any operation that keeps the rows of its source."""
    operator = str(rng.choice(["add", "subtract", "multiply", "maximum", "minimum", "prelu"]))
    choices = [
        lambda: dense(rng, x),
        lambda: dense(rng, x),
        lambda: transform(rng, x),
        lambda: ops.Activate(x, activation(rng)),
        lambda: ops.Softmax(x),
        lambda: ops.LayerNorm(x, weights(rng, x.width), weights(rng, x.width), 0.1),
        lambda: ops.Select(x, rng.integers(x.width, size=rng.choice(WIDTHS)).tolist()),
        lambda: ops.Select(x, list(range(x.width // 2, x.width))),
        lambda: ops.Concat((dense(rng, x), x, dense(rng, x))),
        lambda: ops.Arithmetic(operator, x, dense(rng, x, int(rng.choice([1, x.width])))),
        lambda: ops.Arithmetic("divide", x, ops.Activate(dense(rng, x, 1, ops.TANH), ops.Activation("exp"))),
        lambda: ops.UnitArea(ops.Activate(x, ops.SIGMOID)),
        lambda: ops.SquaredDistance(ops.Softmax(x), dense(rng, x, x.width, ops.TANH)),
        lambda: ops.Sum(ops.Softmax(ops.Concat((x, x))), (1, 2 * x.width - 1)),
    ]
    if x.steps:
        heads = int(rng.integers(1, 4))
        choices += [lambda: recurrent(rng, x)] * 6
        choices += [
            lambda: ops.Attention(dense(rng, x, 3 * heads * int(rng.choice([1, 5, 8, 20]))), heads)
        ] * 2
    return choices[rng.integers(len(choices))]()


def layers(rng, x, most=2):
    for _ in range(rng.integers(most + 1)):
        x = layer(rng, x)
    return x


def flattened(rng, x):
    first, second = np.linspace(-1, 1, rng.integers(1, 4)), np.linspace(-2, 1, rng.integers(1, 20))
    count = rng.choice(WIDTHS)
    cuts = np.cumsum(rng.uniform(0.5, 1.5, (len(first), len(second), count)), axis=2) * 4 / count - 2
    knots = ops.Table(dense(rng, x, 2), first, second, cuts)
    return ops.Interpolate(dense(rng, x, 1), knots, np.linspace(0, 1, count))


def model(rng):
    """A model with two sequences, nested routes, and an output that has steps."""
    scalar, category = source("s", rng.choice(WIDTHS)), source("c", 2)
    tracks = source("t", rng.choice(WIDTHS[:12]), sequence=True, limit=int(rng.integers(1, 9)), sort_by="t0")
    clusters = source("u", rng.choice(WIDTHS[:12]), sequence=True, limit=int(rng.choice([0, 0, 3])))

    def network():
        x = layers(rng, scalar)
        steps = layers(rng, ops.Concat((tracks, ops.Repeat(x, tracks)))), layers(rng, clusters)
        pooled = [ops.Pool(each, str(rng.choice(["last", "sum", "mean", "max"]))) for each in steps]
        return dense(rng, layers(rng, ops.Concat((x, *pooled, ops.Finite(steps[0]), ops.Finite(x)))), 1)

    shared = network()
    inner = ops.Route(ops.Select(category, (1,)), (forest(rng, scalar), ops.Constant.of(-10)))
    routed = ops.Route(ops.Select(category, (0,)), (shared, inner, flattened(rng, scalar), shared))
    passed = ops.Arithmetic("greater_equal", category, ops.Constant.of(1))
    outputs = {"routed": routed, "plain": network(), "steps": layers(rng, clusters), "passed": passed}
    return Model(outputs, inputs=(scalar, category, tracks, clusters))


def filtered_model(rng):
    """`model`, on those steps of each sequence whose last column exceeds a column of the object."""
    plain, changes = model(rng), {}
    for x in (plain.inputs[name] for name in "tu"):
        whole = dataclasses.replace(x, limit=0, sort_by=None)
        cut = ops.Repeat(ops.Select(plain.inputs["s"], (0,)), whole)
        passes = ops.Arithmetic("greater", ops.Select(whole, (x.width - 1,)), cut)
        key = ops.Activate(ops.Select(whole, (0,)), ops.RELU)  # with many ties
        changes[x] = ops.Filtered(x.name, whole, passes, key, x.limit)
    new = rewritten([output.node for output in plain.outputs.values()], changes)
    outputs = {name: new[output.node] for name, output in plain.outputs.items()}
    return Model(outputs | {"steps": ops.Unfiltered(outputs["steps"])})


def small_model(rng):
    """Routed networks that are small enough to run with many objects across the lanes."""
    x, category = source("s", rng.choice(WIDTHS[:15])), source("c", 2)

    def small(x, width=None):
        function = (ops.LINEAR, ops.RELU, ops.SIGMOID)[rng.integers(3)]
        return dense(rng, x, width or int(rng.choice(WIDTHS[:15])), function)

    def network(x):
        steps = [
            lambda: transform(rng, x),
            lambda: ops.Activate(x, ops.TANH),
            lambda: ops.Softmax(x),
            lambda: ops.Select(x, rng.integers(x.width, size=rng.choice(WIDTHS[:8])).tolist()),
            lambda: ops.Select(x, list(range(x.width // 2, x.width))),
            lambda: ops.Concat((small(x, 3), ops.Constant.of(2), x)),
            lambda: ops.Arithmetic("multiply", x, small(x, int(rng.choice([1, x.width])))),
            lambda: ops.Arithmetic("add", ops.Constant(weights(rng, x.width)), x),
            lambda: ops.UnitArea(ops.Activate(x, ops.SIGMOID)),
            lambda: ops.SquaredDistance(ops.Softmax(x), small(x, x.width)),
        ]
        for step in rng.integers(len(steps), size=3):
            x = steps[step]()
            x = small(x) if rng.random() < 0.5 else x
        return x

    width = int(rng.choice([1, 3, 20]))
    routed = ops.Route(ops.Select(category, (1,)), [small(network(x), width) for _ in range(2)])
    return Model(
        {"routed": routed, "plain": network(small(x)), "after": small(routed, 1)}, inputs=(x, category)
    )


def tangled_model(rng):
    """Operations that may work in place, on values that several others read, whole or in part."""
    x = source("s", rng.choice([1, 3, 16, 17, 33]))
    made = [x, dense(rng, x, x.width, ops.TANH)]

    def any_value():
        return made[-rng.integers(1, min(len(made), 3) + 1)]

    def operand():
        columns = [range(x.width), range(x.width)[::-1], [0]][rng.integers(3)]
        return ops.Select(any_value(), list(columns)) if rng.random() < 0.5 else any_value()

    def choice(value):
        return ops.Where(ops.Select(value, [0]), value, operand())

    steps = [
        lambda: ops.Activate(any_value(), ops.TANH),
        lambda: ops.UnitArea(ops.Activate(any_value(), ops.SIGMOID)),
        lambda: ops.Arithmetic("subtract", any_value(), operand()),
        lambda: ops.Arithmetic("multiply", operand(), any_value()),
        lambda: choice(ops.Activate(any_value(), ops.RELU)),
        lambda: ops.LayerNorm(any_value(), weights(rng, x.width), weights(rng, x.width), 0.1),
    ]
    for step in rng.integers(rng.choice([4, len(steps)]), size=8):  # The last two never go across the lanes.
        made.append(steps[step]())
    return Model({"early": made[rng.integers(len(made))], "last": dense(rng, made[-1], 3)})


def inputs(rng, model, objects, longest=12):
    data = {}
    for name, node in model.inputs.items():
        if name == "c":
            data[name] = rng.integers([5, 2], size=(objects, 2)).astype(np.float32)
        elif node.sequence:
            offsets = offsets_of(rng.integers(longest + 1, size=objects))
            data[name] = Ragged(rng.normal(size=(offsets[-1], node.width)).astype(np.float32), offsets)
        else:
            data[name] = rng.normal(size=(objects, node.width)).astype(np.float32)
    return data


def values(result):
    return result.values if isinstance(result, Ragged) else result


def assert_close(results, expected, tolerance=1e-5):
    """Each value is held to its own size: a large one in the batch excuses no other."""
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        np.testing.assert_allclose(
            values(results[name]), values(wanted), rtol=tolerance, atol=tolerance, err_msg=name
        )


def assert_same_bits(results, expected):
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        np.testing.assert_array_equal(values(results[name]), values(wanted), err_msg=name, strict=True)
