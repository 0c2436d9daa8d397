"""The text files of LightGBM's ``save_model``."""

import json
import re
from collections.abc import Callable

import numpy as np

from nn_core.errors import LoadError, within
from nn_core.formats.boosted import features, model_of, reporting_damage, require_codes
from nn_core.formats.source import MAX_ELEMENTS, MAX_PARAMETERS
from nn_core.ops import SIGMOID, Activate, Activation, Arithmetic, Concat, Node, Softmax, Tree
from nn_core.ops.ensemble import Ensemble, inclusive, missing_between, swapped
from nn_core.ops.node import Array
from nn_core.runtime.model import Model

_ZERO = float(np.float32(1e-35))  # LightGBM takes anything smaller for 0.
# A node's decision_type: two flags, and then what counts as missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING = 0, 1
_OBJECTIVES: dict[str, Callable[[Node], Node]] = {
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), lambda x: Activate(x, SIGMOID)),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), lambda x: Activate(x, Activation("exp"))),
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), lambda x: x),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), lambda x: x),
    "multiclass": Softmax,
    "cross_entropy_lambda": lambda x: Activate(x, Activation("softplus")),
}


def from_text(text: str) -> Model:
    """The output ``score`` is what the booster's ``predict`` gives."""
    within(text.count("\n"), MAX_ELEMENTS, "lines")
    within(text.count(" "), MAX_PARAMETERS, "values")
    body, ended, rest = text.partition("end of trees")
    if not ended:
        raise LoadError("the LightGBM model is cut short: it lacks the line 'end of trees'")
    with reporting_damage("LightGBM"):
        header, *trees = map(_fields, re.split(r"\nTree=", body))
        if len(trees) != len(header.get("tree_sizes", "0 " * len(trees)).split()):
            raise LoadError(
                f"the LightGBM model is damaged: it holds {len(trees)} trees, but lists more or fewer"
            )
        objective, *options = header.get("objective", "custom").split()
        if objective not in _OBJECTIVES:
            raise LoadError(f"the objective {objective!r:.40} is not supported")
        require_codes(json.loads(rest.partition("pandas_categorical:")[2].strip() or "null") or ())

        names, targets = header["feature_names"].split(), int(header["num_tree_per_iteration"])
        unnamed = all(name == f"Column_{n}" for n, name in enumerate(names))
        x = features(int(header["max_feature_idx"]) + 1, () if unnamed else names)
        zeros = any((_numbers(tree, "decision_type", int) >> 2 == _ZERO_MISSING).any() for tree in trees)
        columns = Concat((x, missing_between(x, -_ZERO, _ZERO))) if zeros else x
        ensemble = Ensemble(columns, targets, Activation("integer"))
        factor = targets / len(trees) if "average_output" in header else 1.0
        factor *= float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
        for index, fields in enumerate(trees):
            tree, sets = _tree(fields, factor, x.width)
            ensemble.add(tree, index % targets, sets)

        score = ensemble.total(np.zeros(1))
        if "sqrt" in options:
            score = Arithmetic("multiply", score, Activate(score, Activation("abs")))
        source = {"format": "LightGBM", "objective": objective, "trees": len(trees)}
        return model_of(_OBJECTIVES[objective](score), source)


def _fields(section: str) -> dict[str, str]:
    return dict(line.strip().partition("=")[::2] for line in section.splitlines())


def _numbers(fields: dict[str, str], key: str, kind: type = float) -> Array:
    return np.array(fields.get(key, "").split(), kind)


def _tree(fields: dict[str, str], factor: float, width: int) -> tuple[Tree, dict[int, Array]]:
    """The file lists the splits and the leaves apart, and a child of -1 - n is leaf n."""
    if fields.get("is_linear", "0") != "0":
        raise LoadError("linear trees (linear_tree) are not supported")
    cuts, leaves = _numbers(fields, "threshold"), factor * _numbers(fields, "leaf_value")
    keys = "split_feature", "decision_type", "left_child", "right_child"
    feature, kind, *children = np.array([_numbers(fields, key, int) for key in keys])
    if not len(feature) + 1 == len(cuts) + 1 == len(leaves) == int(fields["num_leaves"]):
        raise ValueError("a tree lacks some of its nodes")
    if not ((feature >= 0) & (feature < width)).all():
        raise ValueError("a node cuts on a feature that there is not")
    categorical, missing = kind & _CATEGORICAL != 0, kind >> 2
    # Where no missing value was seen in training, NaN counts as 0. It is in no set of categories.
    missing_left = np.where(missing == _NOTHING_MISSING, cuts >= 0, kind & _DEFAULT_LEFT != 0) & ~categorical

    def with_leaves(splits: Array, filler: float = 0) -> Array:
        return np.concatenate([splits, np.full(len(leaves), filler, splits.dtype)])

    left, right = (with_leaves(np.where(child < 0, len(cuts) - 1 - child, child), -1) for child in children)
    feature = feature + width * ((missing == _ZERO_MISSING) & ~categorical)
    tree = Tree(with_leaves(feature), np.concatenate([cuts, leaves]), left, right, with_leaves(missing_left))

    # A categorical node's threshold is the number of its set, which is stored as bits and goes left.
    bounds, words, sets = _numbers(fields, "cat_boundaries", int), _numbers(fields, "cat_threshold", int), {}
    for node in np.flatnonzero(categorical).tolist():
        bits = words[bounds[int(cuts[node])] : bounds[int(cuts[node]) + 1]].astype("<u4").view(np.uint8)
        sets[node] = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
    return swapped(inclusive(tree), with_leaves(categorical)), sets
