"""Run ``hltml`` as a user does, and see what it cost."""

import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so a small process stands between us and the command.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call([sys.executable, "-m", "hltml", *sys.argv[1:]], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass(frozen=True)
class Cost:
    """Wall-clock time, the peak resident memory of the largest process, and what went to standard error."""

    seconds: float
    megabytes: float
    messages: str


def cost(*arguments: object, env: Mapping[str, str] | None = None) -> Cost:
    """Run ``hltml`` with these arguments in a new process."""
    command = [sys.executable, "-c", _WATCHER, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)
    seconds, peak = map(float, result.stdout.split())
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024), result.stderr)
