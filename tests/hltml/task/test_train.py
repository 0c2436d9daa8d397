import os
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from sklearn.metrics import roc_auc_score

import hltml
import nn_core
from nn_core import InputError
from samples.bundled import bundled
from support.ntuples import branches, nano, raw, task, toy

FRESH = ak.flatten(toy(900, 1))
TAU = ak.to_numpy(FRESH.genPartFlav == 5)
EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = {"width": 8, "depth": 1, "heads": 2, "head": [16]}


def trained(folder, tmp_path, **changes):
    return hltml.train(
        task(tmp_path / "t.yaml", **{"files": str(folder / "nano.root")} | changes), tmp_path / "m.onnx"
    )


def test_the_model_takes_raw_branches_and_passes_the_model_check(cli, folder):
    probabilities = nn_core.OnnxRuntime(folder / "model.onnx")(raw(FRESH))["probabilities"]
    for column, code in enumerate((5, 0, 1)):
        assert roc_auc_score(ak.to_numpy(FRESH.genPartFlav == code), probabilities[:, column]) > 0.95
    assert cli("model", "check", folder / "model.onnx", folder / "fresh.root").code == 0
    assert str(folder).encode() not in (folder / "model.onnx").read_bytes()


def test_the_working_points_hold_on_independent_events(folder):
    loose, tight = nn_core.load(folder / "model.onnx")(raw(FRESH))["pass"].T
    assert loose[TAU].mean() == pytest.approx(0.9, abs=0.07)
    assert tight[~TAU].mean() == pytest.approx(0.05, abs=0.04)


@pytest.mark.parametrize("kind", ["mlp", "deepset", "rnn", "bdt"])
def test_each_kind_of_network_learns(folder, tmp_path, kind):
    model = trained(folder, tmp_path, network={"kind": kind, **SMALL})
    assert roc_auc_score(TAU, model(raw(FRESH))["probabilities"][:, 0]) > 0.93
    assert hltml.model_check(tmp_path / "m.onnx", folder / "fresh.root").agree


def test_a_link_table_gives_the_same_network(folder, tmp_path):
    nano(tmp_path / "nano.root", "link")
    model = hltml.train(task(tmp_path / "t.yaml", products={"index": "Links_tauIdx"}), tmp_path / "m.onnx")
    first = nn_core.load(folder / "model.onnx")
    np.testing.assert_array_equal(model(raw(FRESH))["probabilities"], first(raw(FRESH))["probabilities"])


def test_targets_and_the_classes_of_constituents_are_learnt_too(folder, tmp_path):
    kinds = {"hard": "TauProd_pt > Tau_pt / 2", "soft": "TauProd_pt <= Tau_pt / 2"}
    scale = "where(Tau_genPartFlav == 1, -999, Tau_genPt / Tau_pt)"
    found = trained(
        folder,
        tmp_path,
        targets={"scale": scale},
        products={"classes": kinds},
        network={"kind": "deepset", "width": 16, "head": [32]},
    )(raw(FRESH))
    known = ak.to_numpy(FRESH.genPartFlav != 1)
    assert (
        np.median(np.abs(found["targets"][:, 0] - FRESH.genPt / FRESH.pt)[known]) < 0.06
    )  # the spread is 0.15
    hard = ak.flatten(ak.sort(FRESH.products.pt, ascending=False)[:, :5] > FRESH.pt / 2)
    assert roc_auc_score(hard, found["products_probabilities"].values[:, 0]) > 0.95
    assert hltml.model_check(tmp_path / "m.onnx").agree


@pytest.mark.parametrize(("reweight", "expected"), [("null", [0.12, 0.88]), ("x", [0.5, 0.5])])
def test_reweighting_takes_away_what_the_spectrum_tells(tmp_path, reweight, expected):
    """For unit Gaussians at 1 and -1, the logit is 2 x."""
    y = np.arange(20_000) % 2
    with uproot.recreate(tmp_path / "flat.root") as file:
        file["t"] = {"x": np.random.default_rng(0).normal(2 * y - 1), "y": y}
    (tmp_path / "t.yaml").write_text(
        f"files: flat.root\nfeatures: [x]\nreweight: {reweight}\n"
        "classes: {a: {where: y}, b: {where: not y}}\n"
        "network: bdt\nbdt: {depths: [2], leaf_weights: [10], trees: 20, learning_rate: 0.3}"
    )
    model = hltml.train(tmp_path / "t.yaml", tmp_path / "m.onnx")
    assert model([[-1], [1]])["probabilities"][:, 0] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("shift", "warns"), [(0, False), (0.5, True)])
def test_spectra_that_no_weights_can_match_are_named(tmp_path, caplog, shift, warns):
    y, rng = np.arange(6000) % 2, np.random.default_rng(0)
    with uproot.recreate(tmp_path / "flat.root") as file:
        file["t"] = {"x": rng.random(6000) ** (1 + y) + shift * y, "y": y}
    (tmp_path / "t.yaml").write_text(
        "files: flat.root\nfeatures: [x]\nreweight: x\nclasses: {a: {where: y}, b: {where: not y}}\n"
        "training.epochs: 1"
    )
    hltml.train(tmp_path / "t.yaml", tmp_path / "m.onnx")
    assert ("cannot give b the distribution of a in x" in caplog.text) == warns


@pytest.mark.parametrize(
    ("feature", "named"),
    [("abs(Tau_eta)", False), ("Tau_genPartFlav == 1", True), ("Tau_pt * Tau_genPartFlav", True)],
)
def test_a_label_among_the_features_is_named(folder, tmp_path, caplog, feature, named):
    # The signal's value lies between those of the rest.
    classes = {"e": {"where": "Tau_genPartFlav == 1"}, "rest": {"where": "Tau_genPartFlav != 1"}}
    trained(folder, tmp_path, features=[feature], sequences={}, classes=classes, network="bdt")
    assert ("Tau_genPartFlav alone tells e from rest" in caplog.text) == named
    assert caplog.text.count("alone tells") == named


def test_a_working_point_beyond_the_sample_is_named(folder, tmp_path, caplog):
    trained(folder, tmp_path, network="bdt", working_points={"half": 0.5, "rare": {"mistag": 0.001}})
    assert "rare may be far from its 0.1%" in caplog.text
    assert "needs 4,000" in caplog.text
    assert "half" not in caplog.text


def test_entries_alone_regress_without_classes(tmp_path):
    x = np.random.default_rng(0).uniform(1, 5, 2000)
    with uproot.recreate(tmp_path / "flat.root") as file:
        file["t"] = {"x": x, "y": 100 * x**2}
    (tmp_path / "t.yaml").write_text(
        "files: flat.root\nfeatures: [max(x, 0)]\ntargets: {y: y}\ntraining.epochs: 15"
    )
    assert hltml.train(tmp_path / "t.yaml", tmp_path / "m.onnx")([[3]])["targets"] == pytest.approx(
        900, rel=0.06
    )


def test_each_event_is_scored_by_the_fold_that_did_not_see_it(folder, tmp_path):
    # The label's meaning turns with the event's parity, its fold: the other fold's BDT is always wrong.
    event = branches()["event"]
    noise = ak.unflatten(np.float32(np.random.default_rng(0).normal(size=ak.count(toy().pt))), ak.num(toy()))
    nano(tmp_path / "nano.root", change={"Tau_x": noise, "Tau_y": (noise > 0) == (event % 2 == 0)})
    classes = {"yes": {"where": "Tau_y"}, "no": {"where": "!Tau_y"}}
    file = task(
        tmp_path / "t.yaml", features=["Tau_x"], sequences={}, classes=classes, network="bdt", folds=2
    )
    hltml.train(file, tmp_path / "m.onnx")
    hltml.score(tmp_path / "nano.root", tmp_path / "m.onnx", tmp_path / "s.root", overrides=["keep.y=Tau_y"])
    with uproot.open(f"{tmp_path}/s.root:scores") as scores:
        assert roc_auc_score(scores["y"].array(), scores["p_yes"].array()) < 0.02


def test_training_starts_from_an_earlier_model(folder, tmp_path):
    still = {"epochs": 1, "learning_rate": 1e-9, "weight_decay": 0}
    start = {"start_from": str(folder / "model.onnx"), "training": still}
    model, first = trained(folder, tmp_path, **start), nn_core.load(folder / "model.onnx")
    np.testing.assert_allclose(
        model(raw(FRESH))["probabilities"], first(raw(FRESH))["probabilities"], atol=1e-5
    )
    with pytest.raises(InputError, match="same `network`"):
        trained(folder, tmp_path, **start, network="deepset")
    with pytest.raises(InputError, match="other features"):
        trained(folder, tmp_path, **start, features=["Tau_pt"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": ["log(Tau_eta)"]}, r"log\(Tau_eta\) is NaN or infinite for [45]\d%"),
        ({"features": ["Tau_pt +"]}, "expected a name or a number"),
        ({"features": ["TauProd_pt"]}, "a value for each of the products"),
        ({"feature": ["Tau_pt"]}, "did you mean features"),
        ({"products": {"index": None}}, "index: TauProd_tauIdx"),
        ({"products": {"shared": True}}, "has no index"),
        ({"classes": {"a": "Tau_pt > 0", "b": "Tau_pt > 30"}}, "in both of the classes a and b"),
        ({"products": {"sort_by": "Tau_pt"}}, "cannot be sorted by Tau_pt"),
        (
            {"classes": {"a": {"where": "Tau_pt > 30"}, "b": {"where": "Tau_pt < 40"}}},
            "both of the classes a and b",
        ),
        ({"classes": {"a": {"where": "Tau_pt > 0"}, "b": {"where": "Tau_pt < 0"}}}, "class b has 0 objects"),
        ({"signal": "muon"}, "no class 'muon'"),
        ({"files": "absent.root"}, "no such file"),
        ({"folds": {"count": 7}}, "does not take each value"),
    ],
)
def test_a_task_that_cannot_work_is_refused_and_leaves_nothing(folder, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        trained(folder, tmp_path, **changes)
    assert [path.name for path in tmp_path.iterdir()] == ["t.yaml"]


def test_the_flavour_example_passes_the_model_check_as_onnx_and_as_a_library(cli, tmp_path):
    model, library = tmp_path / "m.onnx", tmp_path / "lib"
    trained = hltml.train(EXAMPLES / "jet_flavour.yaml", model, overrides=["training.epochs=1"])
    assert trained.outputs["probabilities"].labels == ("b", "c", "light")
    assert any(isinstance(node, nn_core.ops.Attention) for node in trained.nodes)
    assert cli("model", "compile", model, "-o", library, "--name", "jets").code == 0
    options = "--objects", "200", "--library", next(library.glob("libjets.[sd]*"))
    assert cli("model", "check", model, bundled("jets_sgv.root"), *options).code == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"products": {"classes": {"e": "abs(TauProd_pdgId) == 11", "pi": "abs(TauProd_pdgId) == 211"}}},
        {"products": {"pairs": ["TauProd_pt / other(TauProd_pt)"]}},
        {"network": {"module": f"{EXAMPLES / 'own_network.py'}:Tagger"}},
        {"network": "bdt", "folds": {"count": 2}},
    ],
)
def test_the_model_selects_its_constituents_itself(cli, folder, tmp_path, changes):
    """It equals the model of a file that holds only those which pass, given only those."""

    def passes(taus):
        return (taus.products.pt > taus.pt / 4) & (taus.products.pdgId > 0)

    skim = tmp_path / "skim"
    skim.mkdir()
    flat, kept = branches(), ak.flatten(passes(toy())[:, ::-1], axis=2)
    nano(skim / "nano.root", change={k: x[kept] for k, x in flat.items() if k.startswith("TauProd")})
    changes |= {"training": {"epochs": 1, "threads": 1}}
    cut = changes.get("products", {}) | {"where": "TauProd_pt > Tau_pt / 4 && TauProd_pdgId > 0"}
    model, expected = trained(folder, tmp_path, **changes | {"products": cut}), trained(skim, skim, **changes)

    def given(taus):
        return raw(taus) | {"Tau": raw(taus)["Tau"] | {"event % 2": np.arange(len(taus)) % 2}}

    found = model(given(FRESH))
    wanted = expected(given(ak.with_field(FRESH, FRESH.products[passes(FRESH)], "products")))
    np.testing.assert_array_equal(found["probabilities"], wanted["probabilities"])
    if steps := found.get("products_probabilities"):
        assert np.array_equal(steps.counts, ak.num(FRESH.products))
        assert np.isnan(steps.values[~ak.flatten(passes(FRESH))]).all()
        assert cli("model", "compile", tmp_path / "m.onnx", "-o", tmp_path / "lib", "--name", "m").code == 0
        library = "--library", next(tmp_path.glob("lib/libm.[sd]*"))
        assert cli("model", "check", tmp_path / "m.onnx", folder / "fresh.root", *library).code == 0
    assert hltml.model_check(tmp_path / "m.onnx", folder / "fresh.root").agree


def test_constituents_can_be_sorted_by_an_expression(folder, tmp_path):
    """It equals the model of a file that has the key as a branch."""
    key = -abs(branches()["TauProd_eta"])
    nano(tmp_path / "keyed.root", change={"TauProd_key": key})
    common = {"files": str(tmp_path / "keyed.root"), "training": {"epochs": 1, "threads": 1}}
    given, found = raw(FRESH), []
    given["products"]["TauProd_key"] = -abs(FRESH.products.eta)
    for sort_by in ("TauProd_key", "-abs(TauProd_eta)"):
        model = trained(folder, tmp_path, products={"sort_by": sort_by, "limit": 2}, network="rnn", **common)
        found.append(model(given)["probabilities"])
    np.testing.assert_allclose(*found, atol=0.03)
    assert "by falling -abs(TauProd_eta)" in hltml.model_info(tmp_path / "m.onnx")
    first = ak.with_field(FRESH, FRESH.products[ak.argsort(abs(FRESH.products.eta))][:, :2], "products")
    np.testing.assert_array_equal(model(raw(first))["probabilities"], found[1])


def test_a_collection_without_an_index_is_matched_by_distance(folder, tmp_path):
    near = "deltaR(TauProd_eta, TauProd_phi, Tau_eta, Tau_phi) < 0.15"
    model = trained(folder, tmp_path, products={"index": None, "shared": True, "where": near})
    hltml.score(folder / "fresh.root", tmp_path / "m.onnx", tmp_path / "scores.root")
    taus = toy(900, 1)
    tau, product = ak.unzip(ak.cartesian([taus, ak.flatten(taus.products, axis=2)], nested=True))
    distance = np.hypot(tau.eta - product.eta, (tau.phi - product.phi + np.pi) % (2 * np.pi) - np.pi)
    expected = model(raw(ak.with_field(FRESH, ak.flatten(product[distance < 0.15]), "products")))
    found = uproot.open(tmp_path / "scores.root")["scores"]["p_tau"].array()
    np.testing.assert_array_equal(found, expected["probabilities"][:, 0])
    assert roc_auc_score(TAU, found) > 0.9


def test_constituents_that_fail_the_cut_are_not_held_against_their_object(folder, tmp_path):
    trained(folder, tmp_path, products={"where": "TauProd_pt > 10"}, training={"epochs": 1})
    flat = branches(seed=1)
    nano(
        tmp_path / "odd.root",
        seed=1,
        change={"TauProd_eta": flat["TauProd_eta"] + 1e4 * (flat["TauProd_pt"] <= 10)},
    )
    scores = []
    for file in (folder / "fresh.root", tmp_path / "odd.root"):
        hltml.score(file, tmp_path / "m.onnx", output := tmp_path / f"{file.stem}_scores.root")
        scores.append(uproot.open(output)["scores"].arrays(["p_tau", "far_out"]).tolist())
    assert scores[0] == scores[1]


def test_the_b_tagger_of_the_examples_learns_from_real_nanoaod(reference_data, tmp_path):
    file, files = EXAMPLES / "nanoaod_btag.yaml", [f"files={reference_data / 'cms/nano_tt_v15.root'}"]
    hltml.train(file, tmp_path / "m.onnx", overrides=files)
    metrics = hltml.evaluate(
        file, tmp_path / "m.onnx", tmp_path / "out", scores="Jet_btagPNetB", overrides=files
    )
    found = metrics["against"]["light"]
    assert found["Jet_btagPNetB"]["auc"].value > found["m"]["auc"].value > 0.75
    assert abs(metrics["targets"]["response"]["m"]["bias"].value) < 0.05


def test_the_tau_example_trains(folder, tmp_path):
    same = toy().old
    nano(
        tmp_path / "nano.root", change={f"Tau_{name}": same for name in ("chargedIso", "neutralIso", "mass")}
    )
    shutil.copy(EXAMPLES / "nanoaod_taus.yaml", tmp_path)
    model = hltml.train(
        tmp_path / "nanoaod_taus.yaml",
        tmp_path / "b.onnx",
        overrides=["training.epochs=1", "files=nano.root"],
    )
    assert model.outputs["probabilities"].labels == ("tau", "electron", "jet")


def test_a_model_replaces_an_earlier_one_of_a_task(folder, tmp_path):
    shutil.copy(folder / "model.onnx", tmp_path / "m.onnx")
    assert "pass" not in trained(folder, tmp_path, network="bdt").outputs


def test_two_processes_under_torchrun_train_what_one_does(folder, tmp_path):
    torchrun = (
        "-m",
        "torch.distributed.run",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    command = (
        "-m",
        "hltml",
        "train",
        folder / "task.yaml",
        "-o",
        tmp_path / "two.onnx",
        "--set",
        "training.epochs=2",
    )
    done = subprocess.run(
        [sys.executable, *torchrun, *command],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr.count("Wrote")) == (0, 1), done.stderr
    one = hltml.train(folder / "task.yaml", tmp_path / "one.onnx", overrides=["training.epochs=2"])
    found, expected = (
        model(raw(FRESH))["probabilities"] for model in (nn_core.load(tmp_path / "two.onnx"), one)
    )
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.onnx", "two.onnx"]
