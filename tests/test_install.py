"""The built wheel, outside the checkout, without any extra and without a home folder to write in."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from hltml.extras import EXTRAS
from support.native import needs_compilers

ROOT = Path(__file__).parent.parent
PROGRAM = """
import json, sys
sys.modules.update(dict.fromkeys({hidden!r}))
import hltml
from hltml.cli.main import run
assert hltml.__file__.startswith({site!r})
print(json.dumps([run(line.split()) for line in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    # Kernels that other tests have compiled from the same source need not be compiled again.
    for folder in [path.parent.relative_to(site) for path in site.rglob("__init__.py")]:
        for kernel in (ROOT / folder).glob("__pycache__/*.nbc"):
            (site / folder / "__pycache__").mkdir(exist_ok=True)
            shutil.copy(kernel, site / folder / "__pycache__")

    def run(folder, *lines):
        kept = {
            name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL", "ORT_"))
        }
        result = subprocess.run(
            [sys.executable, "-c", PROGRAM.format(hidden=list(EXTRAS), site=str(site)), *lines],
            cwd=folder,
            env=kept | {"PYTHONPATH": str(site), "HOME": "/dev/null/home"},  # not even root can make that
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout.splitlines()[-1]), result.stderr

    return run


def test_the_demo_runs_all_three_systems(installed, tmp_path):
    codes, messages = installed(tmp_path, "demo -o out")
    assert codes == [0]
    assert "telemetry" not in messages  # onnxruntime complains if it is on and cannot store its device ID
    assert ".part" not in messages
    out = tmp_path / "out"
    metrics = json.loads((out / "metrics.json").read_text())
    for system, result in {"tau": "scores.root", "flav": "scores.root", "cert": "golden.json"}.items():
        assert metrics[system]["onnxruntime_difference"] <= (1e-4 if system == "cert" else 1e-5)
        assert (out / system / result).is_file()
        assert list((out / system).glob("*.onnx"))
    assert (
        (out / "report.html").read_text(encoding="utf-8").count("<img") == len(list(out.rglob("*.png"))) > 10
    )


def test_a_command_that_needs_an_extra_says_which(installed, tmp_path):
    data = ROOT / "samples" / "data"
    for name in ("tau_signal.root", "tau_background.root", "jets_marlin.root", "dqm"):
        (tmp_path / name).symlink_to(data / name)
    needs = {
        "tau train --signal tau_signal.root --background tau_background.root -o m.onnx": "train",
        "flav train jets_marlin.root -o m.onnx": "train",
        "cert train dqm/histograms.parquet --golden dqm/golden.json -o m.onnx": "train",
        "simulate tau signal -o s.root": "sim",
        "simulate flav -o s.root": "sim",
        "tau score tau_signal.root --model demo -o s.root --scheduler inproc://unused": "dask",
    }
    codes, messages = installed(tmp_path, *needs)
    assert codes == [1] * len(needs)
    errors = [line for line in messages.splitlines() if line.startswith("hltml: error:")]
    assert [f"hltml[{extra}]" in line for line, extra in zip(errors, needs.values(), strict=True)] == [
        True
    ] * len(needs)


@pytest.mark.parametrize(
    ("mine", "command"), [("samples.py", "demo"), ("training.py", "flav train a.root -o m.onnx")]
)
def test_a_module_of_the_users_that_hides_one_of_ours_is_named(tmp_path, mine, command):
    (tmp_path / mine).touch()
    done = subprocess.run(
        [sys.executable, "-m", "hltml", *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"{tmp_path / mine} hides hltml's own package" in done.stderr


@needs_compilers
def test_a_model_compiles(installed, tmp_path):
    codes, _ = installed(tmp_path, "model compile demo -o out")
    assert codes == [0]
    assert (tmp_path / "out" / "libdemo.so").is_file()
