import re

import nn_core
from nn_core import Model, ops


def test_a_tau_model_shows_units_layers_working_points_and_provenance(cli):
    shown = cli("model", "info", "demo").out
    for expected in (
        r"Input 'tracks': 8 variables for each of up to 10 steps, by falling 'pt'",
        r"d0 +mm +trained on",
        r"lstm, .* 32 -> 32, each of tracks",
        r"forest, \d+ trees",
        r"1p +99.2% +99% +96.5% +94%",
        r"versions.torch +\d",
    ):
        assert re.search(expected, shown), expected


def test_parameters_are_counted(cli, samples):
    assert (
        f"Layers: {(1 + 1) + 4 * (1 + 1 + 1) + (4 + 2)} parameters"
        in cli("model", "info", samples / "graph.json").out
    )


def test_a_name_from_a_file_cannot_steer_the_terminal(cli, tmp_path):
    nn_core.save(Model({"y": ops.Input("x", (ops.Variable("a\x1b[2J\nb"),))}), tmp_path / "model.onnx")
    assert r"a\x1b[2J\nb" in cli("model", "info", tmp_path / "model.onnx").out


def test_a_file_that_is_no_model_gives_one_message(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("weights to follow")
    outcome = cli("model", "info", tmp_path / "notes.txt")
    assert outcome.code == 1 and outcome.err.count("\n") == 1 and "notes.txt: it starts with" in outcome.err
