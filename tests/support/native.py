"""Building and running C and C++ programs against compiled models."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nn_core.native.arguments import arguments_for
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
