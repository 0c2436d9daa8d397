"""The operators of ONNX-ML against onnxruntime: as exporters write them, and in the cases that none does."""

import itertools

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, ensemble, feature_selection, impute, linear_model, svm
from sklearn import preprocessing as steps
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import nn_core
from nn_core import LoadError
from support import graphs
from support.boosting import LABELS, UNSEEN, X

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NAMES = ["b", "c", "light"]
TARGETS = LABELS | {
    "names": np.array(NAMES)[LABELS["classes"]],
    "ids": np.array([4, 5, 21])[LABELS["classes"]],
}
SMALL = {"n_estimators": 5, "max_depth": 5, "random_state": 0}


def assert_as_onnxruntime(tmp_path, proto, x, atol=5e-6):
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    model, session = (
        nn_core.load(tmp_path / "m.onnx"),
        onnxruntime.InferenceSession(tmp_path / "m.onnx", options),
    )
    feed = {proto.graph.input[0].name: x}
    for results in (model(feed), nn_core.reference(model, feed)):
        for found, expected in zip(results.values(), session.run(None, feed), strict=True):
            if isinstance(expected, list):
                expected = np.float32([[*row.values()] for row in expected])
            elif expected.dtype == object:
                expected = np.searchsorted(NAMES, expected)
            assert found.shape == expected.shape
            np.testing.assert_allclose(found, expected, rtol=2e-5, atol=atol)
    if proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        return
    one = model({name: values[:1] for name, values in feed.items()})
    for name, values in model(feed).items():
        np.testing.assert_array_equal(one[name], values[:1])


@pytest.mark.parametrize(
    ("estimator", "target", "takes_nan"),
    [
        *((ensemble.RandomForestClassifier(**SMALL), y, True) for y in ("binary", "names", "ids")),
        (ensemble.ExtraTreesRegressor(**SMALL), "targets", False),
        *((ensemble.GradientBoostingClassifier(**SMALL), y, False) for y in ("binary", "classes")),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), "binary", True),
        (ensemble.AdaBoostClassifier(n_estimators=3), "binary", False),
        (ensemble.AdaBoostRegressor(n_estimators=3, random_state=0), "real", False),
        (ensemble.BaggingClassifier(n_estimators=3, random_state=0), "binary", False),
        *(
            (make_pipeline(steps.StandardScaler(), MLPClassifier((9,), max_iter=3, random_state=0)), y, False)
            for y in ("binary", "names", "ids")
        ),
        *((linear_model.LogisticRegression(), y, False) for y in ("binary", "ids")),
        (svm.LinearSVC(), "binary", False),
        *(
            (make_pipeline(steps.Normalizer(norm), linear_model.Ridge()), "real", False)
            for norm in ("l1", "l2", "max")
        ),
        (
            make_pipeline(
                impute.SimpleImputer(), steps.MinMaxScaler(), steps.RobustScaler(),
                feature_selection.SelectKBest(feature_selection.f_regression, k=4), steps.Binarizer(),
                linear_model.LinearRegression(),
            ),
            "real",
            True,
        ),
        (
            make_pipeline(
                compose.make_column_transformer(
                    (steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [3]),
                    remainder=steps.StandardScaler(),
                ),
                linear_model.Ridge(),
            ),
            "targets",
            False,
        ),
    ],
    ids=lambda value: type(value[-1] if hasattr(value, "steps") else value).__name__,
)  # fmt: skip
def test_scikit_learn(tmp_path, estimator, target, takes_nan):
    x, unseen = (values if takes_nan else np.nan_to_num(values) for values in (X[:400], UNSEEN[5:]))
    assert_as_onnxruntime(tmp_path, skl2onnx.to_onnx(estimator.fit(x, TARGETS[target][:400]), x[:1]), unseen)


@pytest.mark.parametrize("target", ["binary", "classes", "real"])
def test_xgboost_and_lightgbm(tmp_path, target):
    kind, types = "Regressor" if target == "real" else "Classifier", [("x", FloatTensorType([None, 6]))]
    first = getattr(xgboost, f"XGB{kind}")(**SMALL, n_jobs=1).fit(X, LABELS[target])
    assert_as_onnxruntime(tmp_path, onnxmltools.convert_xgboost(first, initial_types=types), UNSEEN)
    second = getattr(lightgbm, f"LGBM{kind}")(**SMALL, n_jobs=1, verbose=-1, min_data_per_group=5)
    second.fit(X, LABELS[target], categorical_feature=[3])
    assert_as_onnxruntime(tmp_path, onnxmltools.convert_lightgbm(second, initial_types=types), UNSEEN[5:])


def single(operator, version=3, shape=(None, 2), **attributes):
    outputs = ["label", "y"] if "Classifier" in operator else ["y"]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], outputs, domain="ai.onnx.ml", **attributes)],
        "graph",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


VALUES = [-np.inf, -1, 0, 0.1, 1, 2, np.inf, np.nan]
GRID = np.float32([*itertools.product(VALUES, repeat=2)])
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def random_trees(prefix, targets, low=-0.3, seed=0):
    """Of every mode, with node numbers that are not their places."""
    rng, nodes, leaves = np.random.default_rng(seed), [], []
    for number in (7, 3, 4):
        for node, left in enumerate(graphs.tree(rng, 2, 5, 0.2).left):
            mode, children = ("LEAF", (0, 0)) if left < 0 else (rng.choice(MODES), (2 * left, 2 * left + 2))
            nodes.append(
                (number, 2 * node, rng.integers(2), rng.choice(VALUES), mode, *children, rng.integers(2))
            )
            leaves += [(number, 2 * node, target, rng.uniform(low, 0.3)) for target in targets if left < 0]
    names = ["treeids", "nodeids", "featureids", "values", "modes", "truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = (*zip(*nodes, strict=True), *zip(*leaves, strict=True))
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize(("targets", "aggregate"), [(1, "SUM"), (3, "AVERAGE")])
def test_every_mode_and_transform(tmp_path, transform, targets, aggregate):
    trees = random_trees("target", range(targets), 0, seed=len(transform))
    options = {"aggregate_function": aggregate, "post_transform": transform, "base_values": [0.02] * targets}
    assert_as_onnxruntime(
        tmp_path,
        single("TreeEnsembleRegressor", **trees, n_targets=targets, **options),
        GRID,
        1e-4 if transform == "PROBIT" else 5e-6,
    )


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("weighted", [[0], [1], [0, 1]], ids=str)
def test_the_special_cases_of_two_classes(tmp_path, transform, weighted):
    for low, bases in itertools.product((-0.3, 0), range(2 if weighted == [1] else 3)):
        options = {
            "classlabels_int64s": [5, 7],
            "post_transform": transform,
            "base_values": [0.1, 0.03][:bases] or None,
        }
        proto = single("TreeEnsembleClassifier", **random_trees("class", weighted, low), **options)
        assert_as_onnxruntime(tmp_path, proto, GRID)
    line = {"coefficients": [0.3, -1.0], "intercepts": [0.123], "classlabels_ints": [5, 7]}
    assert_as_onnxruntime(
        tmp_path, single("LinearClassifier", **line, post_transform=transform), np.nan_to_num(UNSEEN[:, :2])
    )


def test_the_newer_operator_with_sets_and_shared_leaves(tmp_path):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    proto = single(
        "TreeEnsemble", 5, n_targets=2, tree_roots=[0, 3], aggregate_function=0,
        nodes_modes=tensor([6, 3, 6, 0], np.uint8), nodes_featureids=[0, 1, 1, 1],
        nodes_splits=tensor([0, 0.1, 0, 1]), membership_values=tensor([1, 2, np.nan, 2, np.nan]),
        nodes_truenodeids=[1, 0, 1, 3], nodes_trueleafs=[0, 1, 1, 1], nodes_falsenodeids=[2, 1, 2, 4],
        nodes_falseleafs=[0, 1, 1, 1], nodes_missing_value_tracks_true=[1, 0, 0, 1],
        leaf_targetids=[0, 1, 0, 1, 1], leaf_weights=tensor([1, -2, 3, 0.5, -0.25]),
    )  # fmt: skip
    assert_as_onnxruntime(tmp_path, proto, GRID)


def test_a_batch_of_a_fixed_size(tmp_path):
    trees = random_trees("target", range(3))
    assert_as_onnxruntime(
        tmp_path, single("TreeEnsembleRegressor", shape=GRID.shape, **trees, n_targets=3), GRID
    )


def test_numbers_are_encoded_as_numbers(tmp_path):
    table = {"keys_floats": [0.1, 2.0], "values_int64s": [13, -11], "default_int64": 3}
    assert_as_onnxruntime(tmp_path, single("LabelEncoder", **table), GRID)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"aggregate_function": "MAX"}, "aggregate function MAX is not supported"),
        ({"post_transform": "NEW", "n_targets": 2}, "post_transform 'NEW'"),
        ({"nodes_truenodeids": 0}, "do not form trees"),
        ({"nodes_truenodeids": 999}, "points to one that there is not"),
        ({"nodes_featureids": 2}, "beyond the 2 that there are"),
        ({"target_ids": 1}, "beyond the 1 that there are"),
        ({"nodes_values": [0.0]}, "differ in length"),
        ({"n_targets": 10**9}, "the limit is 1,000"),
    ],
)
def test_a_faulty_ensemble_is_refused(tmp_path, change, message):
    trees = random_trees("target", [0])
    change = {k: [v] * len(trees[k]) if k in trees and isinstance(v, int) else v for k, v in change.items()}
    (tmp_path / "m.onnx").write_bytes(single("TreeEnsembleRegressor", **trees | change).SerializeToString())
    with pytest.raises(LoadError, match=message):
        nn_core.load(tmp_path / "m.onnx")


def test_the_forests_of_cms(reference_data):
    rows = np.loadtxt(
        reference_data / "onnx/cms_hlt_photon_xgb.expected.csv", "f4", delimiter=",", skiprows=1
    )
    found = nn_core.load(reference_data / "onnx/cms_hlt_photon_xgb.onnx")({"x": rows[:, :-1]})
    np.testing.assert_allclose(found["probabilities"][:, 1], rows[:, -1], atol=1e-5)
    path = reference_data / "onnx/cms_l1_track_gbdt.onnx"  # whose batch is fixed at 1
    x = np.random.default_rng(0).uniform(0, 10, (100, 8)).round().astype("f4")
    session = onnxruntime.InferenceSession(path)
    expected = zip(*(session.run(None, {"feature_input": row[None]}) for row in x), strict=True)
    for found, theirs in zip(nn_core.load(path)({"feature_input": x}).values(), expected, strict=True):
        np.testing.assert_allclose(found, np.concatenate(theirs), atol=1e-6)
