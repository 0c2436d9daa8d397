"""The core with the instructions of an older x86-64, on this CPU. The peers cannot be held to them."""

import os
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, race

FEATURES = "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c,+movbe"


def rows() -> Iterator[Row]:
    # Numba reads these as it is imported.
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=FEATURES)
    from benchmarks.core import OBJECTS, candidates, multiply_adds, network, peak

    yield Row("AVX2, fused multiply-add peak", peak() / 1e9, "GMAC/s")
    data = candidates(tracks=(1, 9), clusters=(2, 6))
    for cell in ("tanh", "atlas"):
        model = network(cell=cell)
        (seconds,) = race(partial(model, data), seconds=0.5)
        note = f"{multiply_adds(model, data) / seconds / peak():.0%} of that peak"
        yield Row(f"AVX2, tau network, {cell} cell, batch", 1e6 * seconds / OBJECTS, note=note)
