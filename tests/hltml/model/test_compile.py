"""``hltml model compile``, and a library as an engine of ``hltml model check``."""

import shutil

import numpy as np
import pytest

import hltml
import nn_core
from nn_core import Model, ops
from nn_core.native.library import Library
from support.graphs import source
from support.native import needs_compilers

pytestmark = needs_compilers
WEIGHT = np.float32(1.2345678)


def saved(path, weight=WEIGHT):
    pooled = ops.Pool(source("x", 2, sequence=True), "sum")
    nn_core.save(Model({"y": ops.Dense(pooled, np.array([[weight], [2]]), np.zeros(1))}), path)
    return path


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path / "my net-v2.onnx")


def test_it_writes_five_files_named_after_the_model_and_can_be_run_again(cli, model, tmp_path):
    for _ in range(2):
        outcome = cli("model", "compile", model, "-o", tmp_path / "out", "--max-length", 77)
        assert (outcome.code, "up to 77 " in outcome.out) == (0, True)
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "libmy_net_v2.so", "libmy_net_v2.a", "my_net_v2.h", "my_net_v2.hpp", "my_net_v2Config.cmake",
    }  # fmt: skip


def test_by_default_a_library_hides_none_of_the_systems(tmp_path):
    assert hltml.model_compile(saved(tmp_path / "m.onnx"), tmp_path / "out").library.name == "libm_model.so"


def test_a_header_of_the_users_is_kept(cli, model, tmp_path):
    (tmp_path / "net.h").write_text("mine")
    command = "model", "compile", model, "-o", tmp_path, "--name", "net"
    assert "net.h would be replaced" in cli(*command).err
    assert (tmp_path / "net.h").read_text() == "mine"
    assert not list(tmp_path.glob("lib*"))
    assert cli(*command, "--overwrite").code == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--name", "my-net"), "Try my_net"),
        (("--name", "../x"), "letters, digits"),
        (("--name", ""), "letters, digits"),
        (("--name", "net\n"), "letters, digits"),
        (("--max-length", 10**12), "from 1 to 16,777,216"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_written(cli, model, tmp_path, options, words):
    outcome = cli("model", "compile", model, "-o", tmp_path / "out", *options)
    assert (outcome.code, words in outcome.err) == (1, True)
    assert list(tmp_path.iterdir()) == [model]


def test_without_a_compiler_it_says_what_to_install(cli, model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    outcome = cli("model", "compile", model, "-o", tmp_path / "out", "--target", "aarch64")
    assert (outcome.code, "gcc-aarch64-linux-gnu" in outcome.err) == (1, True)
    assert list(tmp_path.iterdir()) == [model]


def test_check_runs_the_library_and_counts_what_is_beyond_its_limit(model, tmp_path):
    hltml.model_compile(model, tmp_path / "out", max_length=20)
    checked = hltml.model_check(model, library=tmp_path / "out")
    assert checked.agree
    assert set(checked.library.differing.values()) == {0}
    assert (checked.library.objects > 200, checked.library.too_long) == (True, 24)
    assert "library" in checked.latencies


def test_check_notices_one_bit_of_a_weight_in_a_library_that_it_has_loaded_before(cli, model, tmp_path):
    library = hltml.model_compile(model, tmp_path).library
    Library(library, nn_core.load(model))
    contents = library.read_bytes()
    assert contents.count(WEIGHT.tobytes()) == 1
    library.write_bytes(contents.replace(WEIGHT.tobytes(), np.nextafter(WEIGHT, np.float32(2)).tobytes()))
    outcome = cli("model", "check", model, "--library", library)
    assert (outcome.code, "does not give the core's bits" in outcome.out) == (1, True)


def test_check_says_what_is_wrong_with_a_library(cli, model, tmp_path):
    library = hltml.model_compile(model, tmp_path / "out", name="a").library
    other = hltml.model_compile(saved(tmp_path / "other.onnx", 1.0), tmp_path / "out").library
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:-2000])
    for path, words in {
        other: "made from another model",
        library.with_suffix(".a"): "only the .so",
        library.parent: "several libraries",
        shutil.which("sh"): "not a library that",
        tmp_path / "cut.so": "cut short",
        tmp_path / "absent.so": "cannot read",
    }.items():
        outcome = cli("model", "check", model, "--library", path)
        assert (outcome.code, words in outcome.err) == (1, True), outcome.err
    assert "--library" in cli("model", "check", library).err
    assert "made from another model" in cli("model", "check", model, other).err
