"""The disk cache of kernels, on a copy of its modules and a kernel of a user's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba.core.caching
import pytest

import nn_core
from nn_core import source_stamp
from nn_core.jit import kernel


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "nn_core").mkdir()
    for name in ("jit", "cache", "source_stamp", "atomic", "errors"):
        shutil.copy(Path(nn_core.__file__).with_name(f"{name}.py"), tmp_path / "nn_core")
    (tmp_path / "nn_core" / "__init__.py").touch()
    (tmp_path / "inner.py").write_text("FACTOR = 2\n")
    source = "import inner\nfrom nn_core.jit import kernel\n@kernel\ndef f(x): return inner.FACTOR * x\n"
    (tmp_path / "outer.py").write_text(source)
    return tmp_path


def run(folder, **changes):
    """The kernel's result, and whether the user was told that it is being compiled."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | changes
    command = [sys.executable, "-B", "-c", "from outer import f; print(f(10))"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    return int(done.stdout), "Compiling" in done.stderr


def test_a_kernel_is_compiled_again_only_after_damage_or_an_edit_to_what_it_imports(folder):
    assert run(folder) == (20, True)
    (stored,) = folder.glob("__pycache__/*.nbc")
    content = stored.read_bytes()
    stored.write_bytes(content[:300] + bytes(200) + content[500:])  # within the machine code
    assert run(folder) == (20, True)
    assert run(folder) == (20, False)
    (folder / "inner.py").write_text("FACTOR = 3\n")
    assert run(folder) == (30, True)


def test_kernels_work_where_no_cache_can_be_written(folder):
    blocked = folder / "__pycache__"
    blocked.write_text("a file, so that no folder can be made here, even by root")
    assert run(folder, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (20, True)


def test_kernels_work_where_numbas_internals_have_changed(monkeypatch):
    with monkeypatch.context() as change:
        change.delattr(numba.core.caching, "FunctionCache")
        double = kernel(lambda x: 2 * x)
    monkeypatch.delattr(numba.core.caching.Cache, "_index_key")
    assert (double(10), kernel(lambda x: 3 * x)(10)) == (20, 30)


@pytest.mark.parametrize(
    ("statement", "watched"),
    [
        ("import mine.inner", True),
        ("import os, mine.inner as short  # why", True),
        ("from mine import FACTOR", True),
        ("from mine import (\n    RENAMED,\n)", True),
        ("from mine import DERIVED", True),
        ("from mine import *", True),
        ("from . import inner", True),
        ("try:\n    from .inner import FACTOR\nexcept ImportError:\n    pass", True),
        ("from mine import OTHER", False),
    ],
)
def test_the_stamp_follows_every_form_of_import(tmp_path, monkeypatch, statement, watched):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "__init__.py").write_text(
        "from .inner import FACTOR, FACTOR as RENAMED\nfrom mine.other import OTHER\nDERIVED = FACTOR + 1\n"
    )
    (package / "other.py").write_text("OTHER = 1\n")
    (package / "outer.py").write_text(statement)
    monkeypatch.syspath_prepend(tmp_path)
    stamps = set()
    for factor in (2, 3):
        (package / "inner.py").write_text(f"FACTOR = {factor}\n")
        for function in vars(source_stamp).values():
            getattr(function, "cache_clear", int)()
        stamps.add(source_stamp.source_stamp(str(package / "outer.py")))
    assert len(stamps) == 1 + watched
