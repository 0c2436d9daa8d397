"""Building and running C and C++ programs against compiled models, and a small call to add to one."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nn_core.freestanding import freestanding_kernel
from nn_core.kernels import interpreter
from nn_core.kernels.memory import floats_at, ints_at
from nn_core.native.arguments import arguments_for
from nn_core.native.extension import Extension
from support.graphs import values

CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
STRICT = "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"
needs_compilers = pytest.mark.skipif(
    not (shutil.which(CC) and shutil.which(CXX)), reason="needs a C and a C++ compiler"
)


def output_of(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_calls(path, model, batches):
    """The file for driver.c, with the core's outputs. Returns how many values those have."""
    words, count = [np.int64(len(batches)).tobytes()], 0
    for batch in batches:
        (call,), _ = arguments_for(model, batch)
        expected = [np.asarray(values(result), np.float32) for result in model(batch).values()]
        count += sum(array.size for array in expected)
        words.append(np.array([call.objects, len(call.inputs), len(expected)], np.int64).tobytes())
        for array in (*(array for parts in call.inputs for array in parts), *expected):
            data = b"" if array is None else array.tobytes()
            words += [np.int64(len(data)).tobytes(), data]
    path.write_bytes(b"".join(words))
    return count


def driver(folder, name, compiler=CC):
    """Build driver.c with the static library in this folder."""
    program, source = folder / f"{name}_driver", Path(__file__).with_name("driver.c")
    options = "-std=c99", "-O1", "-g", *STRICT, "-D_GNU_SOURCE", f"-DMODEL={name}"
    options += "-include", folder / f"{name}.h"
    output_of(compiler, *options, source, folder / f"lib{name}.a", "-pthread", "-lm", "-o", program)
    return program


@freestanding_kernel
def score_scaled(model, constants, row, result, workspace, model_workspace):
    """Multiply a row of two by the constant, and run the model on that."""
    if not row:
        return 100
    scaled, table = floats_at(workspace + 32, 8), ints_at(workspace, 4)
    for column in range(2):
        scaled[column] = floats_at(row, 8)[column] * floats_at(constants, 4)[0]
    table[0], table[1], table[2], table[3] = workspace + 32, 0, 0, result
    return interpreter.run(model, 1, workspace, workspace + 24, model_workspace)


def scaling(factor):
    return Extension(
        "scaled",
        (("const float *", "row"), ("float *", "result")),
        score_scaled,
        Path(__file__).with_name("scaled.j2"),
        constants=factor.tobytes(),
        workspace_bytes=40,
        statuses={100: "there is no row"},
        description={"factor": float(factor)},
    )
