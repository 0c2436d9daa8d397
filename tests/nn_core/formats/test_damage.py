"""Whatever a file holds, loading it ends quickly in a model or in a `LoadError`."""

import gzip
import json
import pickle
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper

import nn_core
from hltml.model.cases import Maker
from nn_core import LoadError
from support import graphs

TEXTS = ("graph.json", "net.xml", "net.txt", "forest.xml")
TOKENS = (
    "", "0", "-1", "1", "2", "7", "1e999", "3e38", "-3e38", "1e-320", "nan", "NaN", "9" * 30, "9" * 5000,
    "0.5", "null", "true", "[]", "{}", '""', "[[1]]", "[", "}", "<", '"', "\x00", "\n", "é",
    "input", "sequence", "gru", "maxout", "Node",
)  # fmt: skip
often = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def scores(model):
    return model(Maker(model)(5))


@pytest.fixture(scope="module")
def originals(samples, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    nn_core.save(nn_core.load(samples / "graph.json"), path)
    files = {name: (samples / name).read_bytes() for name in TEXTS}
    return files | {"onnx": path.read_bytes(), "gzip": gzip.compress(files["forest.xml"], mtime=0)}


@pytest.mark.parametrize("name", TEXTS)
@often
@given(data=st.data())
def test_replaced_words_give_a_load_error_or_a_model_that_runs(originals, load_text, name, data):
    words = re.split(r"([\w.+-]+)", originals[name].decode())
    for place in data.draw(st.lists(st.integers(0, len(words) - 1), min_size=1, max_size=2)):
        words[place] = data.draw(st.sampled_from(TOKENS) | st.sampled_from(words))
    try:
        model = load_text("".join(words))
    except LoadError:
        return
    assert scores(model).keys() == model.outputs.keys()


@pytest.mark.parametrize("name", [*TEXTS, "onnx", "gzip"])
@often
@given(data=st.data())
def test_damaged_bytes_give_a_load_error_or_a_model(originals, load_text, name, data):
    original = originals[name]
    start = data.draw(st.integers(0, len(original)))
    stop = start + data.draw(st.sampled_from([0, 1, 1, 1, 2, 30, len(original)]))
    with suppress(LoadError):
        model = load_text(original[:start] + data.draw(st.binary(max_size=2)) + original[stop:])
        if name in ("onnx", "gzip"):  # These carry checksums, so what loads is what was written.
            graphs.assert_same_bits(scores(model), scores(load_text(original)))


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n  " + data.replace(b"\n", b" \n\n\t"),
        lambda data: data.rstrip(),
        gzip.compress,
    ],
    ids=["crlf", "cr", "bom", "white space", "no last line end", "gzip"],
)
def test_a_file_as_editors_save_it_is_the_same_model(originals, load_text, name, saved):
    graphs.assert_same_bits(scores(load_text(saved(originals[name]))), scores(load_text(originals[name])))


FOREIGN = helper.make_model(helper.make_graph([helper.make_node("Conv", ["x"], ["y"])], "other", [], []))
LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]><NeuralNet>&b;</NeuralNet>'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FOREIGN.SerializeToString(), "ONNX file with no outputs"),
        (pickle.dumps(np.ones(3)), "a pickle, which is never loaded"),
        (b"\x89HDF\r\n", "HDF5"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        ('{"é": 1}'.encode("latin-1"), "save it as UTF-8"),
        (" \n", "it is empty"),
        ("<html></html>", "root <html>"),
        ("weights:", "starts with 'weights:'"),
        (LAUGHS, "entities"),
        ('{"layers": ' + "[" * 100_000, "nested too deeply"),
        ("<NeuralNet>" + "<a>" * 100_000 + "</a>" * 100_000 + "</NeuralNet>", "<a> is not supported"),
        ("999999999 1\n", "more than 65,535 inputs"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_other_files_are_refused_for_what_they_are(load_text, content, message):
    with pytest.raises(LoadError, match=f"model: .*{message}"):
        load_text(content)


def test_a_missing_file_is_a_load_error(tmp_path):
    with pytest.raises(LoadError, match=r"absent\.onnx: cannot be read: No such file"):
        nn_core.load(tmp_path / "absent.onnx")


def chain(node, layers, width):
    """An lwtnn graph of a hundred like nodes, each of which reads the one before."""
    variables = [{"name": f"v{i}", "offset": 0, "scale": 1} for i in range(width)]
    nodes = [{"type": "input", "sources": [0], "size": width}, *map(node, range(100))]
    graph = {"inputs": [{"name": "x", "variables": variables}], "input_sequences": [], "outputs": {}}
    return json.dumps(graph | {"layers": layers, "nodes": nodes}).encode()


CAPPED = """
import resource, sys
import nn_core, nn_core.formats.lwtnn
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (400 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        nn_core.load(path)
    except nn_core.LoadError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_small_files_that_stand_for_huge_ones_are_refused_under_a_memory_cap(tmp_path):
    square = {"architecture": "dense", "activation": "linear", "weights": [0] * 250_000, "bias": []}
    bombs = {
        "256 MiB": gzip.compress(bytes(1 << 22)) * 2000,
        "4,000,000 XML tags": gzip.compress(b"<a/>" * (1 << 20)) * 16,
        "4,000,000 JSON lists": gzip.compress(b"{[]," * (1 << 20)) * 16,
        "4,000,000 words": gzip.compress(b"1 1 " * (1 << 20)) * 16,
        "65,535 outputs": chain(lambda i: {"type": "concatenate", "sources": [i, i]}, [], 1),
        "20,000,000 parameters": chain(
            lambda i: {"type": "feed_forward", "sources": [i], "layer_index": 0}, [square], 500
        ),
    }
    for index, content in enumerate(bombs.values()):
        (tmp_path / str(index)).write_bytes(content)
    command = [sys.executable, "-c", CAPPED, *sorted(tmp_path.iterdir())]
    messages = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for limit, message in zip(bombs, messages, strict=True):
        assert f"more than {limit}" in message
