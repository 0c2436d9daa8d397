"""The disk cache of kernels, on a copy of its modules with a small kernel beside them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nn_core


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "nn_core"
    folder.mkdir()
    for name in ("jit", "cache", "atomic", "errors"):
        shutil.copy(Path(nn_core.__file__).with_name(f"{name}.py"), folder)
    (folder / "__init__.py").touch()
    (folder / "inner.py").write_text("FACTOR = 2\n")
    source = "from nn_core.inner import FACTOR\nfrom nn_core.jit import kernel\n"
    source += "@kernel\ndef f(x): return FACTOR * x\n"
    (folder / "outer.py").write_text(source)
    return folder


def run(package, **changes):
    """The kernel's result, and whether the user was told that it is being compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | changes
    command = [sys.executable, "-B", "-c", "from nn_core.outer import f; print(f(10))"]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True, check=True
    )
    return int(done.stdout), "Compiling" in done.stderr


def test_a_kernel_is_compiled_once_and_again_after_an_edit_to_what_it_imports(package):
    assert run(package) == (20, True)
    assert run(package) == (20, False)
    (package / "inner.py").write_text("FACTOR = 3\n")
    assert run(package) == (30, True)


def test_kernels_work_where_no_cache_can_be_written(package):
    blocked = package / "__pycache__"
    blocked.write_text("a file, so that no folder can be made here, even by root")
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (20, True)
