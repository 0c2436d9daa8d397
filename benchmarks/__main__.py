"""``python -m benchmarks [TOPIC...]`` prints the table of docs/performance.md."""

import os
import subprocess
import sys
from importlib import import_module

from benchmarks.harness import Row

TOPICS = (
    "core",
    "legacy",
    "tau",
    "onnx_file",
    "native",
    "flavour",
    "flavour_validation",
    "certification",
    "training",
    "task",
    "small_jobs",
    "scaling",
    "startup",
)
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def line(row: Row) -> str:
    peer = ratio = target = ""
    if row.theirs is not None:
        peer, ratio = f"{_number(row.theirs)} ({row.peer})", _number(row.theirs / row.ours)
        if row.target is not None:
            target = f"{row.target:g}" + ("" if row.theirs / row.ours >= row.target else ", **missed**")
    return (
        "| " + " | ".join([row.work, f"{_number(row.ours)} {row.unit}", peer, ratio, target, row.note]) + " |"
    )


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--rows"]:
        for row in import_module(f"benchmarks.{arguments[1]}").rows():
            print(line(row), flush=True)
        return 0
    print("| work | hltml | peer | ratio | target | |\n|---|--:|--:|--:|--:|---|", flush=True)
    # A process for each topic, so that none inherits another's threads or memory.
    failed = False
    for topic in arguments or TOPICS:
        command = [sys.executable, "-m", "benchmarks", "--rows", topic]
        with subprocess.Popen(command, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, text=True) as run:
            for printed in run.stdout:
                if printed.startswith("|"):  # FastJet prints a banner.
                    print(printed, end="", flush=True)
        failed |= run.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
