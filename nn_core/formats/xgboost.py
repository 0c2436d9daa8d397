"""The files of XGBoost's ``save_model``, in JSON or UBJ."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nn_core.errors import LoadError
from nn_core.formats.boosted import features, model_of, reporting_damage, require_codes
from nn_core.ops import SIGMOID, Activate, Activation, Arithmetic, Constant, Node, Softmax, Tree
from nn_core.ops.ensemble import Ensemble, missing_between
from nn_core.runtime.model import Model

# From the base score to its margin, and from a margin to the prediction.
_Link = tuple[Callable[[float], float], Callable[[Node], Node]]
_IDENTITY: _Link = float, lambda x: x
_LOGIT: _Link = lambda p: math.log(p / (1 - p)), lambda x: Activate(x, SIGMOID)
_LOG: _Link = math.log, lambda x: Activate(x, Activation("exp"))
_OBJECTIVES: dict[str, _Link] = {
    **dict.fromkeys(("binary:logistic", "reg:logistic"), _LOGIT),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), (float, Softmax)),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), _LOG),
    **dict.fromkeys(
        ("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:absoluteerror"), _IDENTITY
    ),
    **dict.fromkeys(("reg:pseudohubererror", "reg:quantileerror", "binary:logitraw"), _IDENTITY),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), _IDENTITY),
    "binary:hinge": (float, lambda x: Arithmetic("greater", x, Constant.of(0))),
}


def from_document(document: Any) -> Model:
    """The output ``score`` is what ``predict`` gives, but probabilities for ``multi:softmax`` too."""
    with reporting_damage("XGBoost"):
        learner = document["learner"]
        booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
        if booster["name"] not in ("gbtree", "dart"):
            raise LoadError(f"the booster {booster['name']!r:.40} is not supported; only gbtree and dart are")
        if (objective := learner["objective"]["name"]) not in _OBJECTIVES:
            raise LoadError(f"the objective {objective!r:.40} is not supported")
        stored = booster.get("gbtree", booster)["model"]
        require_codes(
            [None] * len(each["offsets"]) if "offsets" in each else each["values"]
            for each in stored.get("cats", {}).get("enc", ())
        )

        x: Node = features(int(sizes["num_feature"]), learner.get("feature_names", ()))
        attributes = learner.get("attributes", {})
        missing = json.loads(attributes.get("scikit_learn", "{}")).get("missing")
        if isinstance(missing, int | float) and not math.isnan(missing):
            x = missing_between(x, *[float(np.float32(missing))] * 2)
        targets = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
        ensemble = Ensemble(x, targets, Activation("floor"))
        weights = booster.get("weight_drop", [1] * len(stored["trees"]))
        trees = list(zip(stored["trees"], stored["tree_info"], weights, strict=True))
        trees = trees[: _trees_in_use(stored, attributes, targets)]
        for tree, target, weight in trees:
            ensemble.add(tree_of(tree, float(weight), targets), int(target), _sets(tree))

        to_margin, to_score = _OBJECTIVES[objective]
        base = [to_margin(float(word)) for word in sizes["base_score"].strip("[]").split(",")]
        source = {"format": "XGBoost", "objective": objective, "trees": len(trees)}
        return model_of(to_score(ensemble.total(np.array(base))), source)


def _trees_in_use(stored: Any, attributes: dict[str, str], targets: int) -> int | None:
    """After early stopping, XGBClassifier and its kin stop at the best round. A Booster uses every tree."""
    if "scikit_learn" not in attributes or "best_iteration" not in attributes:
        return None
    rounds = int(attributes["best_iteration"]) + 1
    if ends := [*stored.get("iteration_indptr", ())]:
        return int(ends[min(rounds, len(ends) - 1)])
    return rounds * targets * int(stored["gbtree_model_param"].get("num_parallel_tree", 1))


def tree_of(stored: Any, weight: float = 1.0, targets: int = 1) -> Tree:
    """From one of the ``trees`` of the document, but for its sets of categories."""
    feature, left, right, missing_left = (
        np.array(stored[key], np.int64)
        for key in ("split_indices", "left_children", "right_children", "default_left")
    )
    value, leaves = np.array(stored["split_conditions"], np.float32), None
    if int(stored["tree_param"].get("size_leaf_vector", 1)) > 1:
        if "leaf_weights" in stored:  # since XGBoost 3.2, and found through a leaf's right child
            leaves = np.array(stored["leaf_weights"], np.float32).reshape(-1, targets)[right * (left < 0)]
        else:
            leaves = np.array(stored["base_weights"], np.float32).reshape(len(left), targets)
        leaves, value = weight * leaves, np.where(left < 0, 0, value)
    return Tree(feature, np.where(left < 0, weight * value, value), left, right, missing_left != 0, leaves)


def _sets(stored: Any) -> dict[int, Any]:
    spans = (stored.get(f"categories_{key}", ()) for key in ("nodes", "segments", "sizes"))
    return {
        int(node): stored["categories"][start : start + size]
        for node, start, size in zip(*spans, strict=True)
    }
