"""How long a command takes before it does anything: with the kernels cached, and on the first call ever."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import cost
from benchmarks.harness import Row
from samples.bundled import bundled


def rows() -> Iterator[Row]:
    yield _warm("hltml --help", "--help")
    yield _warm("hltml tau score --help", "tau", "score", "--help")
    with TemporaryDirectory() as name:
        for system, sample in (("tau", "tau_signal.root"), ("flav", "jets_marlin.root")):
            command = (
                system,
                "score",
                bundled(sample),
                "--model",
                "demo",
                "-o",
                Path(name, f"{system}.root"),
            )
            cache = os.environ | {"NUMBA_CACHE_DIR": str(Path(name, system))}
            cold = cost(*command, env=cache)
            assert "Compiling" in cold.messages
            yield Row(
                f"hltml {system} score, first call ever", cold.seconds, "s", note="compiles the kernels"
            )
            yield _warm(f"hltml {system} score, the bundled sample", *command, env=cache)


def _warm(work: str, *arguments: object, env: dict[str, str] | None = None) -> Row:
    times = [cost(*arguments, env=env).seconds for _ in range(5)]
    return Row(work, statistics.median(times), "s", note=f"{min(times):.2f} to {max(times):.2f} s")
