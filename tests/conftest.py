import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from hltml.cli.main import run

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for the tests that import onnxruntime themselves

# The first example of a property test may wait for a kernel to compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With the reference data at hand, a test that needs it may not skip."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and "reference_data" in item.fixturenames and os.environ.get("HLTML_REFERENCE_DATA"):
        report.outcome = "failed"
        report.longrepr = f"HLTML_REFERENCE_DATA is set, but this test did not run. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real files, and of other programs' results on them, that cannot be distributed."""
    folder = os.environ.get("HLTML_REFERENCE_DATA")
    if not folder:
        pytest.skip("HLTML_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: ``cli("tau", "score", path, ...)``."""

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call
