import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import hltml
import nn_core
from hltml.model.cases import Maker, edge_cases
from hltml.model.files import load
from nn_core import Model, ops
from nn_core.onnx.seal import seal
from samples.bundled import bundled
from support import graphs, taus


@pytest.mark.parametrize(
    ("model", "file"),
    [("demo", taus.SIGNAL), ("demo-flav", "jets_marlin.root"), ("demo-lcfi", "jets_marlin.root")],
)
def test_the_bundled_models_agree_on_their_samples_and_on_the_edges(model, file):
    checked = hltml.model_check(model, bundled(file), objects=100, tolerance=1e-5)
    assert checked.agree and checked.differences[0].objects == 100
    assert 0 < max(d.worst for d in checked.differences) < 1e-5


def test_the_certification_model_is_checked_on_histograms():
    checked = hltml.model_check("demo-cert", bundled("dqm/histograms.parquet"), objects=30)
    assert checked.agree and checked.differences[0].objects == 30


def test_the_edge_cases_of_a_tau_model_reach_every_branch():
    model = load("demo")
    cases = list(edge_cases(model))
    named, prongs = dict(cases), model.inputs["scalar"].variables.index("nTracks")
    assert (
        not named["no tracks"]["tracks"].counts.any()
        and (named["longest sequences"]["tracks"].counts > 10).all()
    )
    alone = [
        set(inputs["scalar"][:, prongs].clip(max=2)) for name, inputs in cases if name.startswith("one class")
    ]
    assert all(only in alone for only in ({0}, {1}, {2}))
    deciders = {name: set(model(inputs)["identifier"].ravel()) for name, inputs in cases}
    assert (deciders["ordinary values"], deciders["no clusters"]) == ({1}, {2})
    assert 0 in deciders["NaN in the inputs"]


def test_made_up_values_undo_the_models_scaling(samples):
    """The file has an offset of -20 and a scale of 0.1 for pt."""
    model = nn_core.load(samples / "graph.json")
    x = ops.Transform(model.inputs["jet"], (ops.Column(0, offset=-20, scale=0.1),))
    pt = Maker(Model({"y": ops.Dense(x, np.ones((1, 1)), np.zeros(1))}))(500)["jet"]
    assert 0 <= pt.min() < 2 and 38 < pt.max() <= 40


def test_it_prints_differences_decisions_and_latencies(cli, samples):
    outcome = cli("model", "check", samples / "graph.json")
    assert outcome.code == 0
    for words in (
        "no tracks",
        "longest sequences",
        "a batch of one",
        "99th percentile",
        "reference",
        "0 decisions differ",
    ):
        assert words in outcome.out


def test_a_legacy_model_is_checked_on_a_table_or_a_tree(samples, tmp_path):
    (tmp_path / "rows.csv").write_text("ABS(eta);pt\n1,5;0,7\n2;1\n")
    assert hltml.model_check(samples / "forest.xml", tmp_path / "rows.csv").differences[0].objects == 2
    branches = {"pt": taus.mixed(3)["TauJets.centFrac"], "d0": taus.mixed(3)["TauTracks.d0"]}
    checked = hltml.model_check(samples / "graph.json", taus.write(tmp_path / "jets.root", branches))
    assert checked.agree and checked.differences[0].objects == 6


@pytest.fixture
def miswritten(tmp_path):
    """A file whose ONNX graph departs from its description in one constant, as if the writer had a bug."""

    def write(model, right, wrong):
        nn_core.save(model, path := tmp_path / "model.onnx")
        proto = onnx.load(path)
        (tensor,) = (t for t in proto.graph.initializer if numpy_helper.to_array(t).tolist() == [right])
        tensor.CopyFrom(numpy_helper.from_array(np.float32([wrong]), tensor.name))
        onnx.save(seal(proto), path)
        return path

    return write


SHIFTED = ops.Transform(graphs.source("x", 1), (ops.Column(0, offset=0.25),))


@pytest.mark.parametrize("wrong", [0.251, np.nan])
def test_a_difference_fails_the_check(cli, miswritten, wrong):
    outcome = cli("model", "check", miswritten(Model({"y": SHIFTED}), 0.25, wrong))
    assert outcome.code == 1 and "DISAGREE" in outcome.out and "(onnxruntime, 'y')" in outcome.out


@pytest.mark.parametrize(("wrong", "agree"), [(0.125, False), (0.25 - 2**-20, True)])
def test_a_changed_decision_fails_the_check_unless_it_lies_on_the_cut(miswritten, tmp_path, wrong, agree):
    path = miswritten(
        Model({"pass": ops.Arithmetic("greater_equal", SHIFTED, ops.Constant.of(0.75))}), 0.25, wrong
    )
    (tmp_path / "rows.csv").write_text("x0\n0\n0.5\n1\n")
    checked = hltml.model_check(path, tmp_path / "rows.csv")
    assert [d.decisions for d in checked.differences[:2]] == [0, 1] and checked.agree == agree


def test_a_file_that_onnxruntime_refuses_fails_the_check(cli, tmp_path):
    nn_core.save(Model({"y": SHIFTED}), path := tmp_path / "model.onnx")
    proto = onnx.load(path)
    proto.ir_version = 99
    onnx.save(proto, path)
    outcome = cli("model", "check", path)
    assert outcome.code == 1 and "onnxruntime cannot load it" in outcome.err
