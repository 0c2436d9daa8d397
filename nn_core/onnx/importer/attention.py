"""ONNX's own operator for attention, in the spelling that the rewrites know from torch."""

import math

import numpy as np

from nn_core.onnx.importer.arithmetic import add, applied, at_least, divide, is_nan, multiply, where
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.products import matrix_product
from nn_core.onnx.importer.reductions import softmax
from nn_core.onnx.importer.shapes import along, counting, reshaped, transposed
from nn_core.onnx.importer.signals import equate
from nn_core.onnx.importer.slicing import concatenated
from nn_core.onnx.importer.tensor import BOOL, Factor, Tensor, fixed


def _by_head(x: Value, heads: int | None) -> Tensor:
    """As (objects, heads, rows, features)."""
    if x.ndim == 3 and heads:
        x = transposed(reshaped(x, (*x.shape[:2], heads, x.shape[2] // heads)), (0, 2, 1, 3))
    return Tensor.of(x)


def _for_each_query_head(x: Tensor, heads: int) -> Tensor:
    """Neighbouring heads may share their keys and values."""
    objects, own, *rest = x.dims
    return x.with_dims((objects, (*own, Factor(heads // x.shape[1])), *rest))


def _bias(call: Call, logits: Tensor) -> Tensor | None:
    mask, (queries, keys) = call[3], logits.shape[2:]
    bias = None
    if mask is not None:
        bias = where(mask, 0, -math.inf) if mask.dtype == BOOL else Tensor.of(mask)
        if isinstance(missing := keys - mask.shape[-1], int) and missing > 0:
            rest = Tensor.of(np.full(1, -math.inf)).with_dims((*bias.dims[:-1], (Factor(missing),)))
            bias = Tensor.of(concatenated([bias, rest], bias.ndim - 1))
        equate(bias.shape[-1], keys)
    if call.get("is_causal"):
        causal = where(at_least(along(counting(queries), 0, 2), counting(keys)), 0, -math.inf)
        bias = causal if bias is None else add(bias, causal)
    return bias


@converter("Attention")
def _attention(call: Call) -> Value:
    call.require(all(cached is None for cached in call.inputs[4:]), "a cache of earlier keys")
    call.require(all(call.get(f"{side}_window_size", -1) == -1 for side in ("left", "right")), "a window")
    queries = _by_head(call[0], call.get("q_num_heads"))
    heads, depth = fixed(queries.shape[1::2])
    keys, values = (
        _for_each_query_head(_by_head(x, call.get("kv_num_heads")), heads) for x in call.inputs[1:3]
    )
    logits = matrix_product(call, queries, transposed(keys, (0, 1, 3, 2)))
    logits = multiply(logits, call.get("scale", depth**-0.5))
    if cap := call.get("softcap"):
        logits = multiply(applied("tanh", divide(logits, cap)), cap)
    bias = _bias(call, logits)
    weights = softmax(logits if bias is None else add(logits, bias), [3])
    if call[3] is not None:  # A query that may see no key gets zeros.
        weights = where(is_nan(weights), 0, weights)
    mixed = matrix_product(call, weights, values)
    if call[0].ndim == 4:
        return mixed
    return reshaped(transposed(mixed, (0, 2, 1, 3)), (*call[0].shape[:2], heads * mixed.shape[3]))
