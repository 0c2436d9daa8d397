"""A library as a C program sees it."""

import ctypes
import json
import re
from fractions import Fraction

import numpy as np
import pytest

from nn_core import Model, ops
from nn_core.native.build import build, files_of
from nn_core.native.library import Library, TooLong
from nn_core.native.targets import target_named
from support import graphs
from support.native import driver, needs_compilers, output_of, write_calls

pytestmark = needs_compilers
HERE = target_named(None)


def test_each_code_gives_the_cores_bits_on_8_threads_whatever_the_floating_point_settings(model, folder):
    rng = np.random.default_rng(1)
    batches = [graphs.inputs(rng, model, objects) for objects in (1, 0, 130)]
    batches.append(graphs.inputs(rng, model, 3, longest=0))
    for scale in (1e-40, 1e38, np.nan):
        batches.append(graphs.inputs(rng, model, 9))
        batches[-1]["jet"] = batches[-1]["jet"].clip(-3, 3) * np.float32(scale)
    count = write_calls(folder / "calls", model, batches)
    cpus = Library(folder / "libtagger.so", model).cpus
    printed = output_of(driver(folder, "tagger"), folder / "calls", 8, *cpus)
    assert printed.splitlines() == [f"{cpu} {count}" for cpu in (cpus[-1], *cpus)]


def test_a_multiply_add_is_rounded_once_on_a_cpu_without_that_instruction(tmp_path):
    # Each product lies just beside a half of the addend's last place, so float64 rounds the sum to a tie.
    rng, weight = np.random.default_rng(0), 1 + 2.0**-23
    addends = (rng.integers(2**23, 2**24, 200) * rng.choice([-2.0, 2.0], 200)).astype(np.float32)
    x = np.column_stack([addends, rng.choice([-1, 1], 200) * (1 - 2.0**-23)]).astype(np.float32)
    exact = [Fraction(float(a)) + Fraction(float(b)) * Fraction(weight) for a, b in x]
    expected = np.array([2 * round(each / 2) for each in exact], np.float32)
    assert (np.array(exact, np.float64).astype(np.float32) != expected).sum() > 50

    model = Model({"y": ops.Dense(graphs.source("x", 2), np.array([[1.0], [weight]]), np.zeros(1))})
    build(model, tmp_path, "sum", HERE)
    library = Library(tmp_path / "libsum.so", model)
    np.testing.assert_array_equal(library(x, library.cpus[0])["y"].ravel(), expected)


def test_only_steps_that_are_used_count_towards_the_limit(model, folder):
    library, rng = Library(folder / "libtagger.so", model), np.random.default_rng(2)

    def one(tracks, hits):
        data = graphs.inputs(rng, model, 1)
        for name, steps in {"tracks": tracks, "hits": hits}.items():
            data[name] = graphs.Ragged(rng.normal(size=(steps, model.inputs[name].width)), [0, steps])
        return data

    fitting = one(tracks=9000, hits=50)
    graphs.assert_same_bits(library(fitting), model(fitting))
    with pytest.raises(TooLong, match="longer than the workspace"):
        library(one(tracks=1, hits=51))


@pytest.mark.parametrize(("limit", "expected"), [(10, None), (3000, None), (10**6, 4096), (0, 4096)])
def test_by_default_a_sequence_has_room_for_all_the_steps_that_it_uses_up_to_4096(tmp_path, limit, expected):
    model = Model({"y": ops.Pool(graphs.source("x", 2, sequence=True, limit=limit), "sum")})
    assert build(model, tmp_path, "pooled", HERE).max_length == expected


def test_the_description(folder):
    library = ctypes.CDLL(str(folder / "libtagger.so"))
    library.tagger_description.restype, library.tagger_workspace_size.restype = (
        ctypes.c_char_p,
        ctypes.c_size_t,
    )
    described = json.loads(library.tagger_description())
    assert (described["name"], described["max_length"]) == ("tagger", 50)
    assert described["workspace_bytes"] == library.tagger_workspace_size()
    assert [each["name"] for each in described["inputs"]] == ["jet", "c", "tracks", "hits"]
    assert described["inputs"][2] == {
        "name": "tracks", "kind": "sequence", "variables": [f"tracks{i}" for i in range(5)],
        "units": [""] * 5, "limit": 4, "sort_by": "tracks0",
    }  # fmt: skip
    assert described["outputs"][1:] == [
        {"name": "p", "kind": "row", "width": 2, "labels": ["b", "light"]},
        {"name": "origin", "kind": "sequence", "width": 3, "labels": [], "steps_of": "tracks"},
    ]


def test_it_takes_only_string_functions_from_libc_and_exports_only_its_own_names(folder):
    assert re.findall(r"NEEDED\s+(\S+)", output_of("objdump", "-p", folder / "libtagger.so")) == ["libc.so.6"]
    symbols = re.findall(r" ([A-Z]) (\w+)", output_of("nm", "-D", folder / "libtagger.so"))
    needed = {name for kind, name in symbols if kind == "U" and "stack_chk" not in name}
    assert needed <= {"memset", "memcpy", "memmove", "strcmp"}
    exported = {name for kind, name in symbols if kind != "U" and not name.startswith("_")}
    assert exported == {
        f"tagger_{name}" for name in ("workspace_size", "run", "error", "description", "cpu", "run_on")
    }


def test_the_same_model_gives_the_same_bytes(model, folder, tmp_path):
    build(model, tmp_path, "tagger", HERE, max_length=50)
    for name in files_of("tagger"):
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes(), name
