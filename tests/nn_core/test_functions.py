"""Our own float32 functions, against SciPy's and NumPy's in float64."""

import numpy as np
import pytest
from scipy import special

from nn_core import Model, ops
from support import graphs

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-40]
X = np.concatenate([np.linspace(-30, 30, 20001), np.geomspace(1e-38, 1e38, 5000), SPECIAL]).astype(np.float32)


def run(function, x):
    model = Model({"y": ops.Activate(graphs.source("x", 1), ops.Activation(function))})
    return model(x[:, None])["y"][:, 0]


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        ("sigmoid", special.expit),
        ("tanh", np.tanh),
        ("exp", lambda x: np.exp(x).astype(np.float32)),
        ("log", np.log),
        ("sqrt", np.sqrt),
        ("sign", np.sign),
        ("elu", lambda x: np.where(x > 0, x, np.expm1(x))),
        ("expm1", lambda x: np.expm1(x).astype(np.float32)),
        ("log1p", np.log1p),
        ("softplus", lambda x: np.logaddexp(x, 0)),
        ("erf", special.erf),
        ("atan", np.arctan),
        ("floor", np.floor),
        ("ceil", np.ceil),
        ("round", np.rint),
    ],
)
def test_functions_are_right_to_a_few_roundings(function, exact):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(function, X), exact(X.astype(float)), rtol=8e-7, atol=1e-34)


@pytest.mark.parametrize(
    ("function", "exact"), [("gelu", lambda x: x * special.ndtr(x)), ("sin", np.sin), ("cos", np.cos)]
)
def test_functions_with_zeros_are_right_to_a_few_roundings_of_one(function, exact):
    x = X[np.abs(X) < 4e6]
    np.testing.assert_allclose(run(function, x), exact(x.astype(float)), rtol=2e-7, atol=4e-7)
    assert np.isnan(run(function, np.array([np.nan])))


def test_bounded_functions_stay_within_their_bounds():
    assert np.nanmax(np.abs(run("tanh", X))) == 1
    assert np.nanmin(run("sigmoid", X)) >= 0
    assert np.nanmax(run("sigmoid", X)) == 1


def test_the_hard_sigmoid_has_a_slope_of_a_fifth():
    np.testing.assert_allclose(
        run("hard_sigmoid", np.array([-3, -1, 0, 2, 3.0])), [0, 0.3, 0.5, 0.9, 1], atol=1e-7
    )
