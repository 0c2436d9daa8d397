"""Models that XGBoost and LightGBM train here, against their own predictions."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import nn_core
from nn_core import LoadError
from support.boosting import LABELS, UNSEEN, X


def assert_predicts(path, expected, x=UNSEEN):
    model = nn_core.load(path)
    for scores in (model(x), nn_core.reference(model, x), nn_core.OnnxRuntime(model)(x)):
        np.testing.assert_allclose(scores["score"], expected.reshape(len(x), -1), rtol=1e-5, atol=2e-6)
    assert np.array_equal(model.one(x[7])["score"], model(x)["score"][7])


def train_xgboost(label="binary", categorical=False, **parameters):
    types = list("qqqcqq") if categorical else None
    data = xgboost.DMatrix(X, LABELS[label], feature_types=types, enable_categorical=True)
    return xgboost.train({"max_depth": 4, "nthread": 1} | parameters, data, 5)


def train_lightgbm(label="binary", x=X, categorical="auto", **parameters):
    data = lightgbm.Dataset(x, LABELS[label], categorical_feature=categorical)
    return lightgbm.train({"verbose": -1, "num_threads": 1, "min_data_per_group": 5} | parameters, data, 5)


@pytest.mark.parametrize(
    ("label", "parameters"),
    [
        *(("binary", {"objective": f"binary:{name}"}) for name in ("logistic", "logitraw", "hinge")),
        *(("real", {"objective": f"reg:{name}error"}) for name in ("squared", "absolute", "pseudohuber")),
        *(("positive", {"objective": name}) for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
        ("positive", {"objective": "survival:cox"}),
        ("binary", {"objective": "rank:ndcg"}),
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
        (
            "classes",
            {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.5},
        ),
        ("classes", {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"}),
        ("targets", {}),
        ("targets", {"multi_strategy": "multi_output_tree"}),
        ("real", {"booster": "dart", "rate_drop": 0.5}),
        ("real", {"tree_method": "exact", "gamma": 20}),  # which leaves pruned nodes in the file
        ("real", {"gamma": 1e9}),
        ("real", {"categorical": True}),
        ("real", {"categorical": True, "max_cat_to_onehot": 100}),
    ],
    ids=str,
)
def test_xgboost(tmp_path, label, parameters):
    booster = train_xgboost(label, **parameters)
    for name in ("m.json", "m.ubj"):
        booster.save_model(tmp_path / name)
        assert_predicts(tmp_path / name, booster.inplace_predict(UNSEEN))


def test_an_xgboost_classifier_stops_at_its_best_round_and_takes_features_by_name(tmp_path):
    frame, unseen = (pd.DataFrame(x, columns=list("abcdef")) for x in (X, UNSEEN))
    y = LABELS["classes"]
    classifier = xgboost.XGBClassifier(
        objective="multi:softmax", early_stopping_rounds=3, learning_rate=1, n_jobs=1
    )
    classifier.fit(frame[:200], y[:200], eval_set=[(frame[200:], y[200:])], verbose=False)
    classifier.save_model(tmp_path / "m.ubj")
    assert classifier.best_iteration + 1 < classifier.get_booster().num_boosted_rounds()
    found = nn_core.load(tmp_path / "m.ubj")(unseen[list("fedcba")])["score"]
    np.testing.assert_allclose(found, classifier.predict_proba(unseen), atol=1e-6)


def test_the_missing_value_that_an_older_xgboost_classifier_stored_is_obeyed(tmp_path):
    booster, x = train_xgboost(), np.nan_to_num(UNSEEN, nan=-999.9)
    booster.set_attr(scikit_learn='{"missing": -999.9}')
    booster.save_model(tmp_path / "m.json")
    assert_predicts(tmp_path / "m.json", booster.inplace_predict(x, missing=-999.9), x)


@pytest.mark.parametrize(
    ("label", "parameters"),
    [
        ("binary", {"objective": "binary", "sigmoid": 0.7}),
        *(("binary", {"objective": name}) for name in ("cross_entropy", "cross_entropy_lambda")),
        *(("classes", {"objective": name, "num_class": 3}) for name in ("multiclass", "multiclassova")),
        *(("real", {"objective": name}) for name in ("regression", "l1", "huber", "quantile")),
        *(("positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")),
        ("real", {"reg_sqrt": True}),
        ("real", {"zero_as_missing": True}),
        ("real", {"use_missing": False}),
        ("real", {"min_gain_to_split": 1e9}),
        ("real", {"categorical": [3]}),
        ("real", {"categorical": [3], "zero_as_missing": True}),
        ("real", {"boosting": "dart"}),
        ("classes", {"objective": "multiclass", "num_class": 3, "boosting": "rf", "feature_fraction": 0.5}),
    ],
    ids=str,
)
def test_lightgbm(tmp_path, label, parameters):
    booster, x = train_lightgbm(label, **parameters), UNSEEN.copy()
    x[10:14, 2] = np.inf, -np.inf, 3e38, -0.0
    booster.save_model(tmp_path / "m.txt")
    assert_predicts(tmp_path / "m.txt", booster.predict(x), x)


def test_a_lightgbm_file_that_went_through_windows_reads_the_same(tmp_path):
    booster = train_lightgbm()
    (tmp_path / "m.txt").write_text(booster.model_to_string(), "utf-8-sig", newline="\r\n")
    assert_predicts(tmp_path / "m.txt", booster.predict(UNSEEN))


def test_what_is_not_supported_is_named(tmp_path):
    frame = pd.DataFrame({"id": pd.Categorical(11 + 2 * LABELS["classes"])})
    recoded = xgboost.train({}, xgboost.DMatrix(frame, LABELS["real"], enable_categorical=True), 1)
    linear = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(X, LABELS["real"]), 1)
    text = train_lightgbm().model_to_string()
    for content, message in [
        (linear.save_raw("ubj"), "booster 'gblinear'"),
        (train_xgboost().save_raw("json").replace(b"reg:squarederror", b"reg:new"), "objective 'reg:new'"),
        *([(recoded.save_raw("json"), "recoding")] * (b'"cats"' in recoded.save_raw("json"))),
        (f"[{train_xgboost().get_dump(dump_format='json')[0]}]", "use save_model"),
        (train_lightgbm(linear_tree=True).model_to_string(), "linear_tree"),
        (train_lightgbm(x=frame).model_to_string(), "recoding"),
        (json.dumps(train_lightgbm().dump_model()), "use save_model"),
        (text.replace("objective=regression", "objective=new"), "objective 'new'"),
        (text[: text.index("Tree=3")], "cut short"),
    ]:
        (tmp_path / "m").write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(LoadError, match=message):
            nn_core.load(tmp_path / "m")


def test_a_damaged_file_is_refused_or_runs(tmp_path):
    booster, rng, refused = train_xgboost("real", True, max_depth=2), np.random.default_rng(0), 0
    text = (
        train_lightgbm("real", categorical=[3], num_leaves=4)
        .model_to_string()
        .partition("feature_importances")[0]
    )
    for whole in (booster.save_raw("json"), booster.save_raw("ubj"), text.encode()):
        for place in rng.integers(len(whole), size=100):
            (tmp_path / "m").write_bytes(
                whole[:place] + rng.choice([b"", b"-", b"9", b"99999"]) + whole[place + 1 :]
            )
            try:
                model = nn_core.load(tmp_path / "m")
            except LoadError:
                refused += 1
            else:
                assert len(model(np.zeros((70, model.inputs["x"].width)))["score"]) == 70
    assert refused > 100


def test_the_photon_forest_gives_the_scores_of_cmssw(reference_data):
    rows = np.loadtxt(reference_data / "onnx/cms_hlt_photon_xgb.expected.csv", delimiter=",", skiprows=1)
    found = nn_core.load(reference_data / "onnx/cms_hlt_photon_xgb.json")(rows[:, :-1])["score"]
    np.testing.assert_allclose(found[:, 0], rows[:, -1], atol=1e-5)
