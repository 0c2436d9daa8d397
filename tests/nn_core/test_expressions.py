import numpy as np
import pytest

import nn_core
from nn_core import InputError, Model, Ragged, ops
from nn_core.expressions import evaluate, parse
from nn_core.expressions.graph import Compiler

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-3, 3, (2, 200)).astype(np.float32).astype(float)
N = RNG.integers(0, 64, 200)
COLUMNS = {
    "x": X,
    "y": Y,
    "n": N,
    "Jet.PT": X + 4,
    "lambda": Y,
    "odd name": X,
    "eta": Y,
    "phi": X,
    "Jet_phi": Y,
}
WRAPPED = np.angle(np.exp(1j * (X - Y)))

MEANINGS = {
    "1 + 2 * x - y / 4": 1 + 2 * X - Y / 4,
    "x - y - 1": X - Y - 1,
    "-x ** 2": -(X**2),
    "x^3 + 2 ** -1 + Jet.PT^-2": X**3 + 0.5 + (X + 4) ** -2,
    "2 ** 3 ** 2 + pow(Jet.PT, 0.3)": 512 + (X + 4) ** 0.3,
    "1e-1f * `odd name` + .5 * lambda": 0.1 * X + 0.5 * Y,
    "TMath::Abs(x) + np.log10(Jet.PT) + std::fabs(y)": np.abs(X) + np.log10(X + 4) + np.abs(Y),
    "x > 0 && y < 1 || n == 3": (X > 0) & (Y < 1) | (N == 3),
    "x > 0 & y < 1": (X > 0) & (Y < 1),
    "(x > 0) | ~(y < 1)": (X > 0) | (Y >= 1),
    "not x > 0 and n != 3": (X <= 0) & (N != 3),
    "!n": N == 0,
    "\N{MINUS SIGN}1 < x ≤ 2": (X > -1) & (X <= 2),
    "n & 10": N & 10,
    "(n & 6) == 6": N & 6 == 6,
    "x > 0 && n & 4 && y < 1": (X > 0) & (N & 4 > 0) & (Y < 1),
    "x > 0 or not n & 4": (X > 0) | (N & 4 == 0),
    "x > 0 | y > 0 && n > 9": ((X > 0) | (Y > 0)) & (N > 9),
    "(n >> 2 & 3) + (n >> 1) + (n & 1 << 4) + (n << 1)": (N >> 2 & 3) + (N >> 1) + (N & 16) + 2 * N,
    "(n & 0x1A) + (n & 0b101)": (N & 26) + (N & 5),
    "n % 5 + floor(x)": N % 5 + np.floor(X),
    "deltaPhi(x, y)": WRAPPED,
    "deltaR(1, x, x, y)": np.hypot(1 - X, WRAPPED),
    "deltaR(eta, 1, phi, y)": np.hypot(Y - 1, WRAPPED),
    "deltaR(eta, phi, 1, y)": np.hypot(Y - 1, WRAPPED),
    "deltaR(phi, Jet_phi, eta, 1)": np.hypot(Y - 1, WRAPPED),
    "reco::deltaR(1, x, x, y)": np.hypot(1 - X, WRAPPED),
    "atan2(y, x) + atan2(y, 0)": np.arctan2(Y, X) + np.arctan2(Y, 0),
    "cosh(x) + sinh(y) + asinh(x) + tanh(x)": np.cosh(X) + np.sinh(Y) + np.arcsinh(X) + np.tanh(X),
    "sin(pi * x) + cos(y) + tan(x / 3)": np.sin(np.pi * X) + np.cos(Y) + np.tan(X / 3),
    "where(x > 0, log(x), -1)": np.where(X > 0, np.log(np.abs(X)), -1),
    "clip(x, -1, 2) + max(x, y) + min(x, y)": np.clip(X, -1, 2) + X + Y,
    "isfinite(sqrt(x))": X >= 0,
    "7": np.full(200, 7),
}


@pytest.mark.parametrize("text", MEANINGS)
def test_an_expression_means_what_numpy_does(text):
    columns = lambda name: COLUMNS[name.branch]  # noqa: E731
    np.testing.assert_allclose(evaluate(text, columns), MEANINGS[text], rtol=1e-12, atol=1e-12)


def test_all_engines_give_the_same_from_the_graph():
    names = [str(parse(f"`{name}`")) for name in COLUMNS]
    source = ops.Input("in", tuple(map(ops.Variable, names)))
    model, rows = (
        Model({"out": Compiler([source]).columns(MEANINGS)}),
        np.column_stack(list(COLUMNS.values())),
    )
    for engine in (model, nn_core.OnnxRuntime(model)):
        np.testing.assert_allclose(
            engine(rows)["out"], np.column_stack(list(MEANINGS.values())), rtol=1e-5, atol=1e-5
        )


def test_constituents_see_their_object_and_the_object_their_sums():
    jet, tracks = ops.Input("jet", (ops.Variable("e"),)), ops.Input("tracks", (ops.Variable("pt"),), True)
    compiler = Compiler([jet, tracks])
    outputs = {
        "jet": compiler.columns(
            ["sum(pt) / e", "mean(pt)", "max(pt)", "min(pt)", "count(pt)", "sum(pt > 1)"]
        ),
        "tracks": compiler.columns(["pt / e", "pt / sum(pt)"], tracks),
    }
    found = Model(outputs)({"jet": [[8], [1]], "tracks": Ragged([[1], [3]], [0, 2, 2])})
    assert found["jet"].tolist() == [[0.5, 2, 3, 1, 2, 1], [0] * 6]
    assert found["tracks"].values.tolist() == [[0.125, 0.25], [0.375, 0.75]]
    with pytest.raises(InputError, match=r"'pt / e'.*each of the tracks"):
        compiler.columns(["pt / e"])


def test_nan_passes_no_cut():
    for text in ("x > 0", "x <= 0", "x == 0", "x != 0", "!x", "x && 1"):
        assert evaluate(text, {"x": [np.nan]}) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found the end"),
        ("x = 5", "write == to compare"),
        ("x > 0 ? x : 0", "write where"),
        ("log(x", r"expected '\)'"),
        ("x y", "expected an operator"),
        ("1,5 * x", "expected an operator"),
        ("lgo(x)", "did you mean log"),
        ("hypot(x)", "takes 2"),
        ("n & 2 == 2", "ambiguous"),
        ("n == 2 | 4", "ambiguous"),
        ("x > 0 & n & 4", "ambiguous"),
        ("!n & 4", "ambiguous"),
        ("n == 0 || 4", "bare number"),
        ("abs(x < 2.5)", "close its bracket earlier"),
        ("1 << n", "shifted by a whole number"),
        ("x[-1]", "an index is a whole number"),
        ("__import__('os').getcwd()", "cannot read"),
        ("(" * 50 + "x" + ")" * 50, "nested more than"),
        ("x" + " + x" * 300, "longer than the limit"),
    ],
)
def test_what_is_no_expression_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_the_longest_expression_that_is_allowed_works():
    text, source = "x" + " + x" * 199, ops.Input("in", (ops.Variable("x"),))
    assert evaluate(text, {"x": 1}) == Model({"y": Compiler([source]).columns([text])})([[1]])["y"] == 200
