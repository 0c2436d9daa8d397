"""The operators of ONNX-ML with which scikit-learn's pipelines are written, apart from trees."""

from collections.abc import Callable

import numpy as np

from nn_core import ops
from nn_core.encoding import MAX_INTEGER
from nn_core.errors import LoadError
from nn_core.onnx.importer.arithmetic import (
    add,
    applied,
    divide,
    equal,
    greater,
    multiply,
    subtract,
    typed,
    where,
)
from nn_core.onnx.importer.call import Call, Value, converter
from nn_core.onnx.importer.indexing import gathered, take
from nn_core.onnx.importer.products import with_features
from nn_core.onnx.importer.reductions import ranked, reduced, softmax
from nn_core.onnx.importer.shapes import reshaped
from nn_core.onnx.importer.slicing import concatenated
from nn_core.onnx.importer.tensor import INTEGER, Factor, Tensor, made
from nn_core.ops.node import Array
from nn_core.ops.sizes import product

TRANSFORMS = "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"


def _floats(call: Call, name: str, default: object = None) -> Array:
    return np.array(call.get(name, default), np.float32)


def of_rows(call: Call, make: Callable[[ops.Node], ops.Node]) -> Tensor:
    """Apply a function to the rows of the first input. A vector is one row."""
    x = call.tensor(0)
    call.require(x.ndim in (1, 2), f"an input of rank {x.ndim}")
    objects, features = ((), *x.dims)[-2:]
    rows = tuple(factor for factor in objects if factor in x.stored)
    node = make(with_features(call, x, [*zip(rows)], features))
    columns = (Factor(node.width),)
    return Tensor(node, rows, columns, (objects, columns))


def side_by_side(*parts: Value) -> Tensor:
    return Tensor.of(concatenated(list(parts), 1))


def transformed(scores: Tensor, transform: str) -> Tensor:
    """A ``post_transform`` of rows of scores."""
    match transform:
        case "NONE":
            return scores
        case "LOGISTIC":
            return applied("sigmoid", scores)
        case "SOFTMAX":
            return softmax(scores, [1])
        case "SOFTMAX_ZERO":
            powers = applied("exp", subtract(scores, reduced(scores, [1], "max")))
            powers = where(greater(applied("abs", scores), 1e-7), powers, 0)
            return divide(powers, reduced(powers, [1], "sum"))
        case "PROBIT":  # Winitzki's formula for the inverse of erf, by which ONNX's reference defines it.
            x = subtract(multiply(scores, 2), 1)
            log = applied("log", multiply(subtract(1, x), add(1, x)))
            middle = add(multiply(log, 0.5), 2 / (3.14159 * 0.147))
            root = applied("sqrt", subtract(multiply(middle, middle), multiply(log, 1 / 0.147)))
            return multiply(applied("sign", x), applied("sqrt", multiply(subtract(root, middle), 2)))
    raise LoadError(f"the post_transform {transform!r:.40} is not supported")


def with_opposite(call: Call, score: Tensor, transform: str, is_chance: bool) -> Tensor:
    """The scores of two classes, from that of the second."""
    call.require(transform != "PROBIT", "PROBIT with one score for two classes")
    if transform == "LOGISTIC":
        return applied("sigmoid", multiply(score, np.array([-1, 1], np.float32)))
    return side_by_side(subtract(float(is_chance), score), score)


def class_labels(call: Call) -> Array:
    """Classes that have names go by their number in the list."""
    given = call.get("classlabels_int64s", call.get("classlabels_ints"))
    labels = np.array(given or range(len(call.get("classlabels_strings", ()))), np.int64)
    call.require(len(labels) > 1, "a classifier of fewer than two classes")
    call.require(np.abs(labels).max() < MAX_INTEGER, f"a class label beyond {MAX_INTEGER:,}")
    return labels


def labelled(places: Tensor, labels: Array) -> Value:
    """From a column of places among the labels."""
    places = typed(Tensor.of(reshaped(places, places.shape[:1])), INTEGER)
    if np.array_equal(labels, range(len(labels))):
        return places
    return (
        typed(where(places, *labels[::-1].tolist()), INTEGER)
        if len(labels) == 2
        else gathered(labels, [places])
    )


def likeliest(scores: Tensor, labels: Array) -> Value:
    return labelled(ranked(scores, 1, 1, True)[1], labels)


def _linear(call: Call, outputs: int) -> Tensor:
    weights = _floats(call, "coefficients").reshape(outputs, -1).T
    return of_rows(call, lambda x: made(ops.Dense(x, weights, _floats(call, "intercepts", [0] * outputs))))


@converter("LinearRegressor")
def _linear_regressor(call: Call) -> Value:
    targets, transform = call.get("targets", 1), call.get("post_transform", "NONE")
    return transformed(_linear(call, targets), transform if targets > 1 or transform == "PROBIT" else "NONE")


@converter("LinearClassifier")
def _linear_classifier(call: Call) -> list[Value]:
    labels, transform = class_labels(call), call.get("post_transform", "NONE")
    scores = _linear(call, len(call.get("intercepts", labels)))
    if scores.shape[1] == len(labels):
        return [likeliest(scores, labels), transformed(scores, transform)]
    call.require(
        (scores.shape[1], len(labels)) == (1, 2), "a number of intercepts other than that of classes"
    )
    return [labelled(greater(scores, 0), labels), with_opposite(call, scores, transform, True)]


@converter("ZipMap")
def _zip_map(call: Call) -> Value:
    """An array with a column for each class, where onnxruntime gives a dictionary for each object."""
    return call.tensor(0)


@converter("Scaler")
def _scaler(call: Call) -> Value:
    return multiply(subtract(call[0], _floats(call, "offset", 0)), _floats(call, "scale", 1))


@converter("Normalizer")
def _normalizer(call: Call) -> Value:
    x, last = call.tensor(0), [call[0].ndim - 1]
    norm = {
        "MAX": lambda: reduced(x, last, "max"),
        "L1": lambda: reduced(applied("abs", x), last, "sum"),
        "L2": lambda: applied("sqrt", reduced(multiply(x, x), last, "sum")),
    }[call.get("norm", "MAX")]()
    return where(equal(norm, 0), x, divide(x, norm))


@converter("Binarizer")
def _binarizer(call: Call) -> Value:
    x = call.tensor(0)
    return typed(where(equal(x, x), greater(x, call.get("threshold", 0.0)), x), x.dtype)


@converter("Imputer")
def _imputer(call: Call) -> Value:
    x, kind = call.tensor(0), "float" if call.get("imputed_value_floats") else "int64"
    absent, imputed = call.get(f"replaced_value_{kind}", 0), _floats(call, f"imputed_value_{kind}s")
    found = where(equal(x, x), x, imputed) if np.isnan(absent) else where(equal(x, absent), imputed, x)
    return typed(found, x.dtype)


def _matches(x: Tensor, keys: Array) -> Tensor:
    """With one more dimension, which says whether a value is each key."""
    return equal(x.with_dims((*x.dims, ())), keys)


@converter("OneHotEncoder")
def _one_hot_encoder(call: Call) -> Value:
    """A category that is not known gives zeros or, where the file forbids it, NaN."""
    call.require(call.get("cats_int64s"), "a category of text")
    hot = _matches(applied("integer", call.tensor(0)), _floats(call, "cats_int64s"))
    return hot if call.get("zeros", 1) else divide(hot, reduced(hot, [hot.ndim - 1], "sum"))


@converter("LabelEncoder")
def _label_encoder(call: Call) -> Value:
    """From numbers to numbers."""
    names = [
        next((n for n in call.attributes if n.startswith(f"{part}_")), "") for part in ("keys", "values")
    ]
    keys, values = (np.asarray(call.get(name, "")) for name in names)
    call.require({keys.dtype.kind, values.dtype.kind} <= {*"if"}, "encoding text")
    call.require(not np.isnan(keys).any() and np.isfinite(values).all(), "encoding NaN")
    usual = call.get("default_int64", -1) if values.dtype.kind == "i" else call.get("default_float", -0.0)
    hits, last = _matches(call.tensor(0), keys), [call[0].ndim]
    found = reduced(multiply(hits, values), last, "sum")
    found = where(reduced(hits, last, "max"), found, call.get("default_tensor", usual))
    dtype = np.dtype(np.float32) if names[1] == "values_floats" else values.dtype
    return reshaped(typed(found, dtype), call[0].shape)


@converter("ArrayFeatureExtractor")
def _array_feature_extractor(call: Call) -> Value:
    x, places = call[0], reshaped(call[1], (product(call[1].shape),))
    found = take(x, places, x.ndim - 1)
    return reshaped(found, (1, *found.shape) if x.ndim == 1 else found.shape)


@converter("FeatureVectorizer")
def _feature_vectorizer(call: Call) -> Value:
    widths = [x.shape[1:] for x in call.inputs]
    call.require(widths == [(n,) for n in call.get("inputdimensions")], "padding or cutting an input")
    return typed(side_by_side(*call.inputs), np.dtype(np.float32))
