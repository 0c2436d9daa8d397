"""Compiled models under valgrind and on emulated CPUs. ``make other-cpus`` installs those, and runs this."""

import os
import subprocess

import numpy as np
import pytest

from hltml.model.cases import chosen, edge_cases
from hltml.model.files import BUNDLED, load
from nn_core.native.build import build
from nn_core.native.targets import TARGETS
from support import graphs
from support.native import driver, output_of, write_calls

pytestmark = pytest.mark.skipif(not os.environ.get("HLTML_OTHER_CPUS"), reason="HLTML_OTHER_CPUS is not set")


def built(folder, name, target, compiler):
    """The driver with its arguments, and how many values it has to compare."""
    if name in BUNDLED:
        model = load(name)
        batches = [chosen(inputs, slice(10)) for _, inputs in edge_cases(model)]
    else:
        model = (graphs.model if name < 8 else graphs.small_model)(rng := np.random.default_rng(name % 8))
        batches = [graphs.inputs(rng, model, objects) for objects in (0, 1, 60 if name < 8 else 250)]
    build(model, folder, "net", TARGETS[target])
    return [driver(folder, "net", compiler), folder / "calls", 2], write_calls(
        folder / "calls", model, batches
    )


@pytest.mark.parametrize("name", [*BUNDLED, *range(11)])
def test_x86_64(tmp_path, name):
    command, count = built(tmp_path, name, "x86-64", "cc")
    # The last has AVX2, under an operating system that does not save its registers.
    for cpu, level in {"Nehalem": "v2", "SandyBridge": "v2", "Haswell": "v3", "Haswell,-xsave": "v2"}.items():
        assert output_of("qemu-x86_64", "-cpu", cpu, *command) == f"x86-64-{level} {count}\n"
    printed = output_of("valgrind", "--error-exitcode=1", *command, "x86-64-v2")
    assert printed.split()[1::2] == [str(count)] * 2


@pytest.mark.parametrize("name", [*BUNDLED, *range(11)])
def test_aarch64(tmp_path, name):
    command, count = built(tmp_path, name, "aarch64", "aarch64-linux-gnu-gcc")
    printed = output_of("qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", *command)
    assert printed == f"armv8-a {count}\n"


def test_a_cpu_that_is_too_old_gets_a_status(tmp_path):
    command, _ = built(tmp_path, "demo", "x86-64", "cc")
    done = subprocess.run(
        ["qemu-x86_64", "-cpu", "core2duo", *map(str, command)], capture_output=True, text=True
    )
    assert (done.returncode, "no such code that this CPU can run" in done.stderr) == (1, True)
