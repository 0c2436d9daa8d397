"""How weaver, salt and Keras spell things: the result is onnxruntime's, and the cheap form is found."""

import io
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import nn_core
from nn_core import InputError, LoadError, ops
from nn_core.onnx.foreign import imported
from support import graphs
from support.onnx_text import assert_as_onnxruntime, kinds, loaded, normal, parsed
from support.torch_models.network import Wrapped


def traced(function, layers, axes, **example):
    file, tensors = io.BytesIO(), tuple(map(torch.from_numpy, example.values()))
    named = {name: {axis: size or f"n_{name}" for axis, size in axes.items()} for name in example}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": list(example), "dynamic_axes": named}
        torch.onnx.export(Wrapped(function, layers).eval(), tensors, file, dynamo=False, **options)
    return imported(file.getvalue())


def padded_jets(objects, slots):
    present = np.arange(slots) < np.arange(objects)[:, None] % slots + 1
    return {"x": normal(objects, 6, slots), "present": present[:, None].astype("f")}


def layer_rows(model):
    return [str(node.axes) for node in model.nodes if isinstance(node, ops.Dense)]


def pair_bias_from_a_triangle(objects, axes, offset=0):
    """As weaver's Particle Transformer. Its pair feature is not symmetric, so a swap of sides would show."""
    torch.manual_seed(0)
    pairs = nn.Sequential(nn.Conv1d(6, 48, 1), nn.GELU(), nn.Conv1d(48, 2, 1))
    each = nn.Linear(6, 32)

    def forward(x, present):
        jets, slots = x.size(0), x.size(2)
        i, j = torch.ones(slots, slots).tril(offset).nonzero().T
        listed, bias = pairs(x[:, :, i] - 2 * x[:, :, j].abs()), x.new_zeros(jets, 2, slots, slots)
        bias[:, :, i, j] = listed
        bias[:, :, j, i] = listed
        y = each(x.transpose(1, 2)).view(jets, slots, 2, 16).transpose(1, 2)
        weights = (y @ y.transpose(2, 3) + bias).masked_fill(present[:, None] == 0, -torch.inf).softmax(3)
        return (weights @ y * present[..., None]).sum(2)

    return traced(forward, [pairs, each], axes, **padded_jets(objects, 20))


@pytest.mark.parametrize(("axes", "slots", "offset"), [({0: "jets", 2: "n"}, 13, -1), ({0: "jets"}, 20, 0)])
def test_pairs_from_a_triangle_are_computed_for_live_particles_alone(axes, slots, offset):
    model = pair_bias_from_a_triangle(2, axes, offset)
    assert_as_onnxruntime(model, **padded_jets(slots, slots))
    assert len(layer_rows(model)) == 3 and all("kept" in rows for rows in layer_rows(model))


def test_a_free_length_is_found_from_the_number_of_pairs_that_tracing_wrote_in():
    model = pair_bias_from_a_triangle(1, {0: "jets", 2: "n"})
    assert_as_onnxruntime(model, **{name: x[7:8] for name, x in padded_jets(8, 20).items()})
    with pytest.raises(InputError, match="20"):
        model(padded_jets(1, 21))


@pytest.mark.parametrize("objects", [1, 2])
def test_upart_fills_in_four_vectors_and_takes_pairs_from_a_repeated_tensor(objects):
    torch.manual_seed(0)
    pairs = nn.Sequential(nn.Conv1d(2, 64, 1), nn.GELU(), nn.Conv1d(64, 1, 1))

    def vectors(x):
        filled = torch.zeros(x.size(0), x.size(1), 2)
        filled[:, :, 1], filled[:, :, 0] = x[:, :, 0] * x[:, :, 1].cos(), x[:, :, 2]
        return filled

    def forward(charged, neutral):
        x = torch.cat([vectors(charged), vectors(neutral)], 1).transpose(1, 2)
        (jets, _, slots), live = x.shape, torch.cat([charged[:, :, 0], neutral[:, :, 0]], 1) != 0
        i, j = torch.ones(slots, slots).tril(-1).nonzero().t()
        repeated, grid = x.unsqueeze(3).repeat(1, 1, 1, slots), torch.zeros(jets, 1, slots, slots)
        listed = pairs(repeated[:, :, i, j] - 2 * repeated[:, :, j, i].abs())
        grid[:, :, i, j] = listed
        grid[:, :, j, i] = listed
        return ((grid[:, 0] * live[:, None]).sum(2).tanh() * live).sum(1, keepdim=True)

    example = {"charged": normal(objects, 26, 3), "neutral": normal(objects, 25, 3)}
    model = traced(forward, [pairs], {0: "jets", 1: None}, **example)
    charged, neutral = normal(objects, 6, 3), normal(objects, 45 if objects == 1 else 4, 3)
    charged[:, 4:] = neutral[:, 3:] = 0
    assert_as_onnxruntime(model, charged=charged, neutral=neutral)
    assert all("kept" in rows for rows in layer_rows(model))


def test_an_index_into_all_objects_rows_stays_within_its_own_object():
    def forward(x, place):
        return x[torch.arange(x.size(0)), place[:, 0]]

    model = traced(forward, [], {0: "jets"}, x=normal(2, 5, 3), place=np.array([[4], [0]]))
    assert_as_onnxruntime(model, x=normal(3, 5, 3), place=np.array([[4], [0], [2]]))
    assert all(node.kind.batched for node in model.tensors)
    with pytest.raises(InputError, match="index"):
        model({"x": normal(2, 5, 3), "place": np.array([[5], [0]])})


@pytest.mark.parametrize("in_front", [True, False])
def test_the_last_block_runs_for_the_class_token_alone_and_the_others_without_padding(in_front):
    torch.manual_seed(0)
    front, token, layers = nn.Linear(6, 32), nn.Embedding(1, 32), [nn.Linear(32, 32) for _ in range(2)]

    def forward(x, present):
        own, real = token.weight[None].expand(x.size(0), 1, 32), present > 0
        x = torch.cat([own, front(x.transpose(1, 2))][:: 1 if in_front else -1], 1)
        real = torch.cat([torch.ones_like(own[..., :1]) > 0, real][:: 1 if in_front else -1], 2)
        for layer in layers:
            x = layer((x @ x.transpose(1, 2) / 8).masked_fill(~real, -torch.inf).softmax(2) @ x).tanh()
        return x[:, 0 if in_front else -1]

    model = traced(forward, [front, token, *layers], {0: "jets", 2: "n"}, **padded_jets(2, 20))
    assert_as_onnxruntime(model, **padded_jets(9, 9))
    assert ["kept" in rows for rows in layer_rows(model)] == [True, True, False]
    assert layer_rows(model)[-1] == "(1,)"


def test_what_dead_slots_hold_changes_no_bit_even_if_it_is_nan():
    model, feed = pair_bias_from_a_triangle(2, {0: "jets"}), padded_jets(20, 20)
    for filling in (np.nan, np.inf, -999):
        spoilt = feed | {"x": np.where(feed["present"], feed["x"], np.float32(filling))}
        graphs.assert_same_bits(model(spoilt), model(feed))


@pytest.mark.parametrize(("centred", "norm"), [("Identity(h)", "RMSNorm"), ("Sub(h, mean)", "LayerNorm")])
def test_a_normalisation_of_each_head_is_one_operation_with_its_gain(centred, norm):
    text = f"""(float[jets, n, 24] x) => (float[jets, n, 24] y) {{
      h = Reshape(x, heads) mean = ReduceMean(h, last) d = {centred}
      squares = Mul(d, d) variance = ReduceMean(squares, last) total = Add(variance, epsilon)
      root = Sqrt(total) unit = Div(d, root) gained = Mul(unit, gain) y = Reshape(gained, whole)
    }}"""
    model = loaded(text, heads=[0, 0, 3, 8], whole=[0, 0, 24], last=[-1], epsilon=np.float32(1e-5), gain=(8,))
    assert_as_onnxruntime(model, x=normal(3, 5, 24))
    assert kinds(model) == {"TensorInput", "Rearrange", norm}


def test_keras_layer_normalisation_and_silu():
    text = """(float[jets, 9] x) => (float[jets, 9] y) {
      mean = ReduceMean(x, last) d = Sub(x, mean) squares = Mul(d, d) variance = ReduceMean(squares, last)
      total = Add(variance, epsilon) root = Sqrt(total) r = Reciprocal(root) s = Mul(r, gain)
      product = Mul(x, s) shift = Mul(mean, s) offset = Sub(bias, shift) z = Add(product, offset)
      gate = Sigmoid(z) y = Mul(z, gate)
    }"""
    model = loaded(text, last=[-1], epsilon=np.float32(1e-6), gain=(9,), bias=(9,))
    assert_as_onnxruntime(model, x=normal(3, 9))
    assert kinds(model) == {"TensorInput", "LayerNorm", "Activate"}


def test_keras_attention_has_the_keys_first():
    text = """(float[jets, n, 2, 8] q, float[jets, m, 2, 8] k, float[jets, 1, n, m] bias) => (float[] y) {
      products = Einsum<equation = "aecd,abcd->acbe">(k, q) logits = Add(products, bias)
      weights = Softmax(logits) y = Einsum<equation = "acbe,aecd->abcd">(weights, k)
    }"""
    model = loaded(text)
    assert_as_onnxruntime(model, q=normal(3, 5, 2, 8), k=normal(3, 7, 2, 8), bias=normal(3, 1, 5, 7))
    assert "Attend" in kinds(model)


def test_tensorflows_slices_and_indices_keep_the_objects_apart():
    text = """(float[jets, 6, 4] x, int32[jets, 3, 1] places) => (float[jets, 3, 4] y) {
      all = Slice(x, zero, end, zero) shape = Shape(x) count = Gather(shape, first)
      long = Range(first, count, step) short = Cast<to = 6>(long) column = Reshape(short, tall)
      jet = Tile(column, times) both = Concat<axis = 2>(jet, places) wide = Cast<to = 7>(both)
      y = GatherND(all, wide)
    }"""
    model = loaded(text, zero=[0], end=[10**9], first=0, step=1, tall=[-1, 1, 1], times=[1, 3, 1])
    assert_as_onnxruntime(model, x=normal(2, 6, 4), places=np.arange(6, dtype="i4").reshape(2, 3, 1))
    assert all(node.kind.batched for node in model.tensors)


def test_dynamo_assigns_through_a_mask_by_its_sum():
    text = """(float[n] x) => (float[n] y) {
      mask = Greater(x, zero) places = NonZero(mask) index = Transpose(places)
      ones = Cast<to = 7>(mask) count = ReduceSum(ones) new = Expand(seven, count)
      y = ScatterND(x, index, new)
    }"""
    model = loaded(text, zero=np.float32(0), seven=np.float32(7))
    assert model({"x": [-1, 2, -3, 4]})["y"].tolist() == [-1, 7, -3, 7]


def test_float64_goes_in_and_out_but_float16_is_refused():
    text = "(double[jets, 3] x) => (double[jets, 2] y) { y = MatMul(x, w) }"
    x, w = 1e9 * normal(4, 3).astype(float), normal(3, 2).astype(float)
    found = loaded(text, w=w)({"x": x})["y"]
    np.testing.assert_allclose(found, x @ w, rtol=1e-5, strict=True)
    with pytest.raises(LoadError, match="float16"):
        loaded(text.replace("double", "float16"), w=w.astype("f2"))


MASKED_STEPS = """(float[jets, n, 3] x) => (float[jets, 4] y) {{
  steps = Transpose<perm = [1, 0, 2]>(x) shape = Shape(x) n = Gather(shape, one)
  front = Gather<axis = 1>(x, zero) h0 = MatMul(front, w) always = Less(zero, one) any = Less(zero, n)
  count, last, every = Loop({start}, zero, h0) <body = b (int64 t, bool c, int64 i, float[] h)
      => (bool d, int64 j, float[] next, float[] same) {{
    j = Add(i, one) d = {condition} row = Gather(steps, i) a = MatMul(row, w) b = MatMul(h, u) sum = Add(a, b)
    new = Tanh(sum) top = ReduceMax(row, axes) live = Greater(top, cut) next = Where(live, new, h)
    same = Identity(next) }}>
  total = ReduceSum<keepdims = 0>(every, first) y = Add(last, total)
}}"""


def masked_steps(start, condition):
    text = MASKED_STEPS.format(start=start, condition=condition)
    return loaded(text, zero=0, one=1, axes=[1], first=[0], cut=np.float32(0.5), w=(3, 4), u=(4, 4))


@pytest.mark.parametrize(("start", "condition"), [(", any", "Less(j, n)"), ("n, always", "Identity(c)")])
def test_a_loop_along_a_free_axis_as_tensorflow_and_torch_write_it(start, condition):
    model = masked_steps(start, condition)
    for length in (1, 7, 90):
        x = normal(3, length, 3)
        assert_as_onnxruntime(model, x=x)
        graphs.assert_close(nn_core.reference(model, {"x": x}), model({"x": x}))


def test_a_loop_that_the_values_end_is_refused():
    with pytest.raises(LoadError, match="number of turns"):
        masked_steps("n, always", "Less(i, one)")


def test_nodes_in_any_order():
    proto = parsed("(float[n, 3] x) => (float[n, 3] y) { y = Add(a, b) b = Tanh(a) a = Relu(x) }")
    assert_as_onnxruntime(imported(proto.SerializeToString()), x=normal(2, 3))


def test_first_axes_of_one_name_may_differ_where_they_are_no_batch():
    text = """(float[batch, 3] nodes, int64[batch] ends, float[batch, 3] edges) => (float[?, 3] y) {
      found = Gather(nodes, ends) y = Mul(found, edges) }"""
    assert_as_onnxruntime(loaded(text), nodes=normal(4, 3), ends=np.arange(9) % 4, edges=normal(9, 3))
