"""``python -m benchmarks [--write] [TOPIC...]`` prints or rewrites the tables of docs/performance.md."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Row

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# The page names its topics, each a module here, in comments around their tables.
TABLE = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def line(row: Row) -> str:
    peer = ratio = ""
    if row.theirs is not None:
        peer, ratio = f"{_number(row.theirs)} ({row.peer})", _number(row.theirs / row.ours)
    return "| " + " | ".join([row.work, f"{_number(row.ours)} {row.unit}", peer, ratio, row.note]) + " |"


def print_rows(topic: str) -> None:
    module = import_module(f"benchmarks.{topic}")
    if not hasattr(module, "rows"):  # It has a table of its own.
        return module.main([])
    print("| work | hltml | peer | ratio | |\n|---|--:|--:|--:|---|")
    for row in module.rows():
        print(line(row), flush=True)
        if row.target and row.theirs and row.theirs / row.ours < row.target:
            print(f"    below its target of {row.target:g}", file=sys.stderr)


def table(topic: str) -> str | None:
    """None if it fails. It has a process of its own, so that it inherits no other's threads or memory."""
    lines = []
    print(f"\n{topic}\n", flush=True)
    command = [sys.executable, "-m", "benchmarks", "--rows", topic]
    with subprocess.Popen(command, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, text=True) as run:
        for printed in run.stdout:
            if printed.startswith("|"):  # FastJet prints a banner.
                print(printed, end="", flush=True)
                lines.append(printed)
    return None if run.returncode else "".join(lines)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--rows"]:
        print_rows(arguments[1])
        return 0
    failed = False
    for topic in [word for word in arguments if word != "--write"] or TABLE.findall(PAGE.read_text()):
        found = table(topic)
        failed |= found is None
        if found and "--write" in arguments:
            page = PAGE.read_text()
            old = next(match[0] for match in TABLE.finditer(page) if match[1] == topic)
            PAGE.write_text(page.replace(old, f"<!-- {topic} -->\n\n{found}\n<!-- end -->"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
