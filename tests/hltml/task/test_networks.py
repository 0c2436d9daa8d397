"""Pair features, a deep set's rounds and pooling, and a user's own torch module."""

import pickle
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import hltml
import nn_core
from nn_core import InputError, Ragged, ops
from nn_core.expressions.graph import PairCompiler
from nn_core.ops.evaluation import Evaluation
from support.ntuples import raw, task, toy
from training.initial import initialised
from training.task.networks import trunk
from training.task.settings import Architecture

FRESH = ak.flatten(toy(900, 1))
TAU = ak.to_numpy(FRESH.genPartFlav == 5)
OWN = Path(__file__).parents[3] / "examples" / "own_network.py"
APART = "log(deltaR(TauProd_eta, other(TauProd_eta), TauProd_phi, other(TauProd_phi)))"


def trained(folder, tmp_path, **changes):
    file = task(tmp_path / "t.yaml", files=str(folder / "nano.root"), **changes)
    return hltml.train(file, tmp_path / "m.onnx")


def test_other_is_the_second_of_a_pair():
    steps = ops.Input("s", (ops.Variable("x"),), sequence=True, limit=3)
    node = PairCompiler([steps], steps).pairs(["10 * x + other(x + 1) - sum(x)"])
    found = Evaluation({steps: Ragged(np.array([[1.0], [2.0]]), np.array([0, 2]))}).value(node)
    assert found[:, 0].tolist() == [9, 10, 19, 20]


@pytest.mark.parametrize("folds", [None, 2])
def test_what_only_pairs_show_is_learnt_and_deployed(folder, tmp_path, folds):
    """Jets are wider than taus, and no other feature holds an angle."""
    classes = {"tau": {"where": "Tau_genPartFlav == 5"}, "jet": {"where": "Tau_genPartFlav == 0"}}
    products = {"features": ["log(TauProd_pt / Tau_pt)"], "pairs": [APART]}
    training = {"epochs": 1 if folds else 25, "batch_size": 64, "learning_rate": 0.02, "threads": 1}
    model = trained(folder, tmp_path, classes=classes, products=products, folds=folds, training=training)
    assert hltml.model_check(tmp_path / "m.onnx", folder / "fresh.root", objects=50).agree
    if not folds:
        alike = FRESH[ak.num(FRESH.products) == 3]
        assert roc_auc_score(alike.genPartFlav == 5, model(raw(alike))["probabilities"][:, 0]) > 0.85


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_deep_set_s_constituents_see_each_other_after_a_round_and_never_their_order(rounds):
    x = ops.Input("s", (ops.Variable("x"),), sequence=True)
    last, states = trunk("deepset", {"s": x}, Architecture(width=8, rounds=rounds, head=(8,)))
    nodes = ops.Pool(states["s"], "last"), last
    model = nn_core.Model({"y": initialised(ops.Concat(nodes), 0)})
    found = model({"s": Ragged(np.float32([[1], [2], [3], [2], [2], [1]]), np.array([0, 2, 4, 6]))})["y"]
    assert np.array_equal(found[0, :8], found[1, :8]) == (rounds == 0)
    np.testing.assert_allclose(found[0, 8:], found[2, 8:], atol=1e-6)


@pytest.mark.parametrize(("pooling", "factor"), [("mean", 1), ("sum", 2)])
def test_a_sequence_given_twice_over_doubles_only_a_sum(pooling, factor):
    x = ops.Input("s", (ops.Variable("x"),), sequence=True)
    summary, _ = trunk("deepset", {"s": x}, Architecture(width=8, pooling=pooling, head=()))
    model = nn_core.Model({"y": initialised(summary, 0)})
    once, twice = model({"s": Ragged(np.float32([[1], [-2]] * 3), np.array([0, 2, 6]))})["y"]
    assert once[:8].any()
    np.testing.assert_allclose(twice[:16], once[:16] * np.repeat([factor, 1], 8), rtol=1e-6)


def test_a_module_of_your_own_is_trained_and_takes_raw_branches(folder, tmp_path):
    shutil.copy(OWN, tmp_path)
    (tmp_path / "mine.py").write_text("from own_network import Tagger as Mine")
    model = trained(folder, tmp_path, network={"module": "mine.py:Mine"}, working_points={"loose": 0.9})
    found = pickle.loads(pickle.dumps(model))(raw(FRESH))["probabilities"]
    assert roc_auc_score(TAU, found[:, 0]) > 0.95
    theirs = nn_core.OnnxRuntime(tmp_path / "m.onnx")(raw(FRESH))["probabilities"]
    np.testing.assert_allclose(found, theirs, atol=1e-5)
    assert hltml.model_check(tmp_path / "m.onnx").agree
    assert b"mine.py" not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Tagger", "class Other", "could not be made"),
        ("inputs[name])", "inputs['tracks'])", r"own.py, line \d+: Tagger failed. KeyError: 'tracks'"),
        ("WIDTH, outputs", "WIDTH, 1", r"expected \(3, 3\)"),
        ("torch.cat(parts, 1)", "torch.cat(parts, 1).cumsum(0)", "cannot be deployed. LoadError"),
    ],
)
def test_a_module_that_cannot_work_is_refused(folder, tmp_path, old, new, message):
    (tmp_path / "own.py").write_text(OWN.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        trained(folder, tmp_path, network={"module": "own.py:Tagger"})


@pytest.mark.parametrize(
    ("products", "message"),
    [
        ({"features": ["other(TauProd_pt)"]}, "list of pairs"),
        ({"pairs": ["sum(other(TauProd_pt))"]}, "belongs to a pair"),
        ({"pairs": [APART], "limit": None}, "needs a limit"),
    ],
)
def test_pairs_that_cannot_work_are_refused(folder, tmp_path, products, message):
    with pytest.raises(InputError, match=message):
        trained(folder, tmp_path, products=products)
