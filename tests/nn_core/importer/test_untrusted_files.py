"""Whatever a file holds, it gives our error or a result, and soon."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import nn_core
from nn_core import InputError, LoadError
from support.onnx_text import loaded, normal, parsed
from support.sweep import IS_WIDE

LAYER = "(float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }"


def test_files_with_bad_shapes_indices_and_sizes_are_refused_or_stay_inside_their_arrays():
    """A crash, a failed bounds check or another error ends the program, whose last line names the file."""
    files = 10_000 if IS_WIDE else 300
    path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    done = subprocess.run(
        [sys.executable, "-m", "support.mutations", str(files)],
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": path},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert min(map(int, done.stdout.split())) > files / 5


def test_every_unsupported_operator_is_named_even_inside_a_branch():
    text = """(float[n, 3] x, bool c) => (float[n, 3] y) {
      a = Det(x)
      b = my.Fancy(a)
      y = If(c) <then_branch = t () => (float[n, 3] p) { p = DFT(b) },
                 else_branch = e () => (float[n, 3] q) { q = Relu(b) }>
    }"""
    with pytest.raises(LoadError, match=r"not supported: DFT, Det, my\.Fancy$"):
        loaded(text)


def test_the_outputs_that_can_be_had_are_named_and_can_be_asked_for(tmp_path):
    onnx.save(
        parsed("(float[n, 3] x) => (float y, float[n, 3] z) { y = Det(x) z = Relu(x) }"), tmp_path / "m"
    )
    with pytest.raises(LoadError, match=r"Det\. These outputs .* \['z'\]"):
        nn_core.load(tmp_path / "m")
    assert nn_core.load(tmp_path / "m", ["z"])({"x": [[-1, 0, 2]]})["z"].tolist() == [[0, 0, 2]]


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("c = ConstantOfShape(s) y = Add(x, c)", {"s": [2**40, 3]}),
        ("y = Tile(x, s)", {"s": [1, 2**40]}),
        ("y = Pad(x, s)", {"s": [0, 2**30, 0, 0]}),
        ("r = Range(a, b, a) y = Add(x, r)", {"a": 1, "b": 2**60}),
        (
            "y = Loop(m, , x) <body = b (int64 i, bool c, float[n, 3] v) => (bool d, float[n, 3] w)"
            "{ d = Identity(c) w = Concat<axis = 1>(v, v) }>",
            {"m": 2**60},
        ),
    ],
)
def test_a_few_bytes_cannot_ask_for_endless_work(body, weights):
    with pytest.raises(LoadError, match="limit"):
        loaded(f"(float[n, 3] x) => (float[n, 3] y) {{ {body} }}", **weights)


@pytest.mark.parametrize("index", [5, -6, 2**24 + 1, -(2**62)])
@pytest.mark.parametrize("body", ["y = Gather(x, i)", "u = Gather(x, z) y = ScatterElements(x, i, u)"])
def test_an_index_outside_its_axis_ends_the_call(body, index):
    model = loaded(f"(float[5] x, int64[1] i) => (float[?] y) {{ {body} }}", z=[0])
    with pytest.raises(InputError, match=r"index|integer"):
        model({"x": normal(5), "i": np.array([index])})


@pytest.fixture
def with_weights_at(tmp_path):
    """Writes models/m.onnx, whose weights are said to lie at some place. They lie there and one folder up."""
    (folder := tmp_path / "models").mkdir()
    for each in (folder, tmp_path):
        np.arange(6, dtype="f").tofile(each / "weights")

    def write(**entries):
        proto = parsed(LAYER)
        tensor = proto.graph.initializer.add(name="w", dims=[3, 2], data_type=1, data_location=1)
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(proto.SerializeToString())
        return folder / "m.onnx"

    return write


def test_weights_are_read_from_beside_the_model(with_weights_at):
    assert nn_core.load(with_weights_at(location="weights"))({"x": [[0, 0, 1]]})["y"].tolist() == [[4, 5]]


@pytest.mark.parametrize("location", ["../weights", "{}/weights", "link", "up/weights", "missing", ".", ""])
def test_weights_outside_the_models_folder_are_not_read(tmp_path, with_weights_at, location):
    (tmp_path / "models" / "link").symlink_to(tmp_path / "weights")
    (tmp_path / "models" / "up").symlink_to(tmp_path)
    with pytest.raises(LoadError, match="external weights"):
        nn_core.load(with_weights_at(location=location.format(tmp_path)))


@pytest.mark.parametrize("offset", [4, -4, 2**62, "x"])
def test_weights_beyond_the_end_of_their_file_are_refused(with_weights_at, offset):
    with pytest.raises(LoadError):
        nn_core.load(with_weights_at(location="weights", offset=offset))


def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    data = parsed(LAYER, w=(3, 2)).SerializeToString()
    for length in range(1, len(data) - 6):  # Its last six bytes only name the opset.
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(LoadError):
            nn_core.load(tmp_path / "m.onnx")
