"""Real files against the outputs of the programs that they were made for."""

import json

import numpy as np
import pytest

import nn_core
from nn_core import Ragged
from nn_core.formats import lcfi

LWTNN = (
    "add-dense", "dense-dropout", "dl1-batchnorm", "elu", "gru-sequence",
    "lstm-functional", "merge-graph", "rnnip-gru", "simplernn", "time-distributed",
)  # fmt: skip
LCFI = ("all_types", *(f"ILD_00/{tag}_net-{n}vtx" for tag in ("b", "c", "bc") for n in (1, 2, 3)))


def engines(model, folder):
    """The core, and both the core and onnxruntime on the converted file."""
    nn_core.save(model, folder / "converted.onnx")
    return model, nn_core.load(folder / "converted.onnx"), nn_core.OnnxRuntime(folder / "converted.onnx")


def regression_inputs(document, model):
    """The raw values that lwtnn's own test feeds: those that its offsets and scales turn into a ramp."""
    groups = document["inputs"] + document["input_sequences"] if "nodes" in document else [None]
    inputs = {}
    for (name, node), group in zip(model.inputs.items(), groups, strict=True):
        variables = group["variables"] if group else document["inputs"]
        offset, scale = (np.array([variable[key] for variable in variables]) for key in ("offset", "scale"))
        ramp = np.outer(np.linspace(-1, 1, 20) if node.sequence else 1, np.linspace(-1, 1, node.width))
        inputs[name] = Ragged(ramp / scale - offset, [0, 20]) if node.sequence else ramp / scale - offset
    return inputs


@pytest.mark.parametrize("name", LWTNN)
def test_lwtnn_files_give_lwtnns_outputs(reference_data, name, tmp_path):
    path = reference_data / "lwtnn" / f"{name}.json"
    document, model = json.loads(path.read_text()), nn_core.load(path)
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    expected = (
        {key[:-1]: value for key, value in expected.items()} if "nodes" in document else {"y": expected}
    )
    inputs = regression_inputs(document, model)

    for results in (nn_core.reference(model, inputs), *(run(inputs) for run in engines(model, tmp_path))):
        for output, by_label in expected.items():
            wanted = np.column_stack([by_label[label] for label in model.outputs[output].labels])
            found = getattr(results[output], "values", results[output])
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize("suffix", ["xml", "txt"])
@pytest.mark.parametrize("name", LCFI)
def test_lcfi_nets_give_the_outputs_of_the_original(reference_data, name, suffix, tmp_path):
    model = nn_core.load(reference_data / "lcfi" / f"{name}.{suffix}")
    table = np.loadtxt(reference_data / "lcfi" / f"{name}.expected.csv", delimiter=",", skiprows=1)
    x, y = np.hsplit(table, [model.inputs["x"].width])
    lcfi.write(model.outputs["y"].node, tmp_path / "again.xml")

    for exact in (model, nn_core.load(tmp_path / "again.xml")):
        np.testing.assert_allclose(nn_core.reference(exact, x)["y"], y, rtol=0, atol=1e-12)
    for run in engines(model, tmp_path):
        np.testing.assert_allclose(run(x)["y"], y, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["atlas_hlt_tau_1p.xml", "cms_combined_mva.xml.gz"])
def test_tmva_forests_give_the_scores_of_tmvas_reader(reference_data, name, tmp_path):
    model = nn_core.load(reference_data / "tmva" / name)
    rows = np.genfromtxt(
        reference_data / "tmva" / f"{name.split('.')[0]}.expected.csv", delimiter=",", names=True
    )

    for results in (nn_core.reference(model, rows), *(run(rows) for run in engines(model, tmp_path))):
        np.testing.assert_allclose(results["score"][:, 0], rows["score"], rtol=0, atol=1e-6)
