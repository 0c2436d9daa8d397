"""The matrix product uses each CPU's own vectors, and keeps its sums in registers."""

import os
import re
import subprocess
import sys

import pytest

ASSEMBLY = """
import sys
import llvmlite.binding as llvm
import numba
triple, cpu, features = sys.argv[1:]
numba.config.CPU_FEATURES, host = features, numba.config.CPU_FEATURES
from nn_core.kernels.tile import tile
numba.config.CPU_FEATURES = host
from nn_core.kernels.memory import floats_at

@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def product(rows, vectors, a, b, c, d, e, f, g, h, depth, floor):
    operands = floats_at(a, 0), b, floats_at(c, 0), d, floats_at(e, 0), f, floats_at(g, 0), h
    tile(rows, vectors, depth, floor, operands)

product.compile((numba.int64,) * 11 + (numba.float32,))
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
try:
    target = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features, opt=3)
except RuntimeError:
    sys.exit(77)
module = llvm.parse_assembly(product.inspect_llvm(product.signatures[0]))
module.triple, module.data_layout = triple, str(target.target_data)
print(target.emit_assembly(module))
"""


@pytest.mark.parametrize(
    ("target", "multiply_add", "sums", "spill"),
    [
        (
            ("x86_64-linux-gnu", "skylake-avx512", "+avx512f"),
            r"vfmadd\w+ps.*%zmm",
            24,
            r"%zmm\d+, .*\(%rsp",
        ),
        (
            ("x86_64-linux-gnu", "haswell", "+avx2,+fma"),
            r"vfmadd\w+ps.*%ymm",
            12,
            r"%ymm\d+, .*\(%rsp",
        ),
        (
            ("aarch64-linux-gnu", "neoverse-n1", "+neon"),
            r"fmla\s+v\d+\.4s",
            24,
            r"st[rp]\s+q.*\[sp",
        ),
    ],
    ids=["AVX-512", "AVX2", "NEON"],
)
def test_the_largest_tile_fills_the_registers_and_spills_none(target, multiply_add, sums, spill):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "0"}
    done = subprocess.run(
        [sys.executable, "-c", ASSEMBLY, *target], capture_output=True, text=True, env=environment
    )
    if done.returncode == 77:
        pytest.skip(f"this build of LLVM has no {target[0]}")
    assert done.returncode == 0, done.stderr
    loops = [block for block in re.split(r"\n\.LBB\w+:", done.stdout) if re.search(multiply_add, block)]
    assert max(len(re.findall(multiply_add, loop)) for loop in loops) == sums
    assert not [loop for loop in loops if re.search(spill, loop)]
