import numpy as np
import pytest

import nn_core
from nn_core import InputError, Model, ops
from training.boosting import Rows, boost
from training.settings import Boosting

X = ops.Input("x", (ops.Variable("a"), ops.Variable("b")))
QUICK = Boosting(depths=(2,), leaf_weights=(10,), learning_rate=0.3, patience=5)


def gaussians(n, seed):
    """Unit normals at a = -1 and +1, whose true logit is 2a."""
    rng = np.random.default_rng(seed)
    label = rng.integers(0, 2, n)
    values = rng.normal(size=(n, 2)) + np.outer(2 * label - 1, [1, 0])
    return Rows(values.astype(np.float32), label, np.ones(n))


def logit(boosted, values):
    return nn_core.reference(Model({"y": boosted.forest(X)}), values)["y"][:, 0]


def test_the_forest_gives_the_margins_of_xgboost_also_on_its_cuts():
    boosted = boost(gaussians(3000, 0), gaussians(1000, 1), QUICK)
    cuts = boosted.forest(X).value
    values = np.concatenate([np.c_[c, c] for c in (cuts, np.nextafter(cuts, np.float32(-9)))])
    expected = boosted.booster.inplace_predict(values, predict_type="margin")
    assert logit(boosted, values) == pytest.approx(expected, abs=1e-5)


def test_negative_weights_subtract():
    # Extra signal at the background's position, cancelled by as much of negative weight.
    def diluted(n, seed):
        plain = gaussians(n, seed)
        extra = np.random.default_rng(seed + 9).normal([-1, 0], size=(n // 2, 2)).astype(np.float32)
        signs = np.resize([1.0, -1.0], n // 2)
        return Rows(np.r_[plain.values, extra], np.r_[plain.label, signs**2], np.r_[plain.weight, signs])

    boosted = boost(diluted(40_000, 2), diluted(10_000, 3), QUICK)
    assert logit(boosted, np.array([[-0.5, 0], [0.5, 0]])) == pytest.approx([-1, 1], abs=0.3)


def test_the_search_finds_the_depth_that_an_interaction_needs():
    def chequered(seed):
        values = np.random.default_rng(seed).normal(size=(2000, 2)).astype(np.float32)
        return Rows(values, values.prod(axis=1) > 0, np.ones(2000))

    settings = QUICK.model_copy(update={"depths": (1, 3), "trees": 30, "tuning_rows": 1000})
    assert boost(chequered(4), chequered(5), settings).depth == 3


def test_noise_stops_the_boosting_early():
    train, validation = gaussians(2000, 6), gaussians(2000, 7)
    noise = [Rows(rows.values[:, 1:], rows.label, rows.weight) for rows in (train, validation)]
    assert boost(*noise, QUICK).trees < 10


def test_a_sample_without_usable_rows_is_refused():
    broken = Rows(np.full((50, 2), np.nan), np.ones(50), np.ones(50))
    with pytest.raises(InputError, match="training sample has 0 usable rows"):
        boost(broken, gaussians(50, 8))
