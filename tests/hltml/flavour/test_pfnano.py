from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import hltml

TASK = Path(__file__).parents[3] / "examples/pfnano_flavour.yaml"


def test_the_example_task_trains_on_real_pfnano_and_scores_every_jet(reference_data, tmp_path):
    # Its ten events have no b jet, so other properties of the jets stand in for the flavours.
    path, model = reference_data / "cms/pfnano.root", tmp_path / "m.onnx"
    classes = {"b": "Jet_eta > 0.4", "c": "Jet_eta < -0.4", "light": "abs(Jet_eta) <= 0.4"}
    settings = [f"files={path}", "split={validation: 0.5, test: 0}", "training.epochs=2"]
    hltml.train(TASK, model, overrides=settings + [f"classes.{k}.where={v}" for k, v in classes.items()])
    hltml.score(path, model, tmp_path / "scores.root")
    with uproot.open(tmp_path / "scores.root") as scores, uproot.open(path) as file:
        total = sum(scores["scores"][f"p_{name}"].array(library="np") for name in classes)
        np.testing.assert_allclose(total, np.ones(ak.count(file["Events"]["Jet_pt"].array())), 1e-5)
    assert hltml.model_check(model, path).agree
