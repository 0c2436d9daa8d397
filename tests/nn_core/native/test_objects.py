"""The kernels' object files, and their cache."""

import logging
import subprocess
from dataclasses import replace

import pytest

from nn_core import InputError, Model
from nn_core.native import objects
from nn_core.native.objects import Kernel, write_objects
from nn_core.native.targets import TARGETS
from nn_core.runtime.plan import Plan
from support.graphs import source

MODEL, ARM = Model({"y": source("x", 2)}), TARGETS["aarch64"]
(LEVEL,) = ARM.levels


def kernels(model, cache=None):
    return [replace(Kernel.of(each.origin, each.name), cache=cache) for each in Plan(model).instructions]


def test_a_damaged_file_is_made_again_with_the_same_bytes_and_then_reused(tmp_path, monkeypatch, caplog):
    read, write = kernels(MODEL, tmp_path / "cache")
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")  # which would change the kernels' arguments
    _, name = write_objects(MODEL, ARM, {LEVEL: [read, write]}, tmp_path)
    first = (tmp_path / name).read_bytes()
    assert int.from_bytes(first[18:20], "little") == 183  # ELF's number for AArch64
    monkeypatch.delenv("NUMBA_BOUNDSCHECK")

    (stored,) = (tmp_path / "cache").glob("*write_rows*")
    stored.write_bytes(stored.read_bytes()[:-9] + b"damaged!!")
    for messages in (1, 0):
        caplog.clear()
        (tmp_path / name).unlink()
        with caplog.at_level(logging.WARNING, objects.log.name):
            write_objects(MODEL, ARM, {LEVEL: [read, write]}, tmp_path)
        assert ((tmp_path / name).read_bytes(), len(caplog.records)) == (first, messages)
        monkeypatch.setattr(subprocess, "run", None)
    assert replace(write, stamp="another").load(LEVEL) is None


def test_only_kernels_that_reach_the_tile_are_translated_for_each_level(model):
    shaped = {kernel.name: kernel.shaped for kernel in kernels(model)}
    assert (shaped["dense"], shaped["move_columns"], shaped["forest"]) == (True, True, False)


def test_a_kernel_in_a_script_is_refused_with_the_remedy():
    def mine():
        pass

    mine.__module__ = "__main__"
    with pytest.raises(InputError, match="move it to a module"):
        Kernel.of(mine, "mine")
