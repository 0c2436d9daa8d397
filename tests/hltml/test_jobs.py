import io
import logging
import os
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import pytest

from hltml.jobs import Execution, Job, meter, progress, resume
from nn_core import Error, InputError
from nn_core.ops.registry import REGISTERED

# Python 3.12 warns about any fork in a process with threads, and other tests leave idle ones.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")


@dataclass(frozen=True)
class Scale:
    """Multiplies, leaves a mark for each call, and fails on item 3 while the file `broken` exists."""

    factor: int
    folder: Path = field(compare=False)

    def __call__(self, item):
        if item == 3 and (self.folder / "broken").exists():
            raise InputError("item 3 is broken")
        with (self.folder / "calls").open("a") as calls:
            calls.write(f"{item} ")
        return item * self.factor

    def calls(self):
        marks = (self.folder / "calls").read_text().split()
        (self.folder / "calls").unlink()
        return sorted(map(int, marks))


def run(task, output, jobs=1, inputs=()):
    with Job(output, Execution(jobs), inputs) as job:
        return list(job.map(task, range(6), "test"))


@pytest.fixture
def interrupted(tmp_path):
    """A job that stopped after three of its six chunks."""
    task = Scale(10, tmp_path)
    (tmp_path / "settings").write_text("first")
    (tmp_path / "broken").touch()
    with pytest.raises(InputError, match="item 3 is broken"):
        run(task, tmp_path / "out", inputs=[tmp_path / "settings"])
    (tmp_path / "broken").unlink()
    task.calls()
    return task


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_rerun_does_only_the_unfinished_chunks_and_then_tidies_up(tmp_path, interrupted, caplog, jobs):
    with caplog.at_level(logging.INFO):
        assert run(interrupted, tmp_path / "out", jobs, [tmp_path / "settings"]) == [0, 10, 20, 30, 40, 50]
    assert interrupted.calls() == [3, 4, 5]
    assert "3 of 6 chunks are kept" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["settings"]


def test_a_changed_task_starts_afresh_and_says_so(tmp_path, interrupted, caplog):
    with caplog.at_level(logging.INFO):
        assert run(Scale(2, tmp_path), tmp_path / "out", inputs=[tmp_path / "settings"]) == [
            0,
            2,
            4,
            6,
            8,
            10,
        ]
    assert "Starting afresh" in caplog.text


def test_a_changed_input_starts_afresh(tmp_path, interrupted):
    (tmp_path / "settings").write_text("second")
    run(interrupted, tmp_path / "out", inputs=[tmp_path / "settings"])
    assert interrupted.calls() == [0, 1, 2, 3, 4, 5]


def test_a_task_is_recognised_by_another_process():
    script = "from hltml.jobs.resume import fingerprint; print(fingerprint(frozenset('abcdefgh'), {}))"
    found = {
        subprocess.check_output(
            [sys.executable, "-c", script.format(words)], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed, words in (("1", "['a b'] * 2"), ("2", "['a b', ' '.join('ab')]"))
    }
    assert len(found) == 1


def test_a_chunk_that_was_half_written_is_done_again(tmp_path, interrupted):
    torn = next((tmp_path / ".out.chunks").iterdir())
    torn.write_bytes(torn.read_bytes()[:-2])
    assert run(interrupted, tmp_path / "out", inputs=[tmp_path / "settings"]) == [0, 10, 20, 30, 40, 50]
    assert len(interrupted.calls()) == 4


def test_kept_chunks_that_others_could_have_written_are_not_loaded(tmp_path, interrupted):
    (tmp_path / ".out.chunks").chmod(0o777)
    with pytest.raises(Error, match="others can write"):
        run(interrupted, tmp_path / "out")


def test_an_error_in_a_worker_arrives_as_itself(tmp_path):
    (tmp_path / "broken").touch()
    with pytest.raises(InputError, match="item 3 is broken"):
        run(Scale(1, tmp_path), None, jobs=2)


def slow_then_fast(item):
    time.sleep(0.1 if item == 0 else 0)
    return item, os.getpid()


def test_results_keep_their_order_when_workers_finish_out_of_order():
    items, workers = zip(*run(slow_then_fast, None, jobs=2), strict=True)
    assert items == tuple(range(6))
    assert os.getpid() not in workers


def test_workers_do_not_run_far_ahead_of_a_slow_consumer(tmp_path):
    task = Scale(1, tmp_path)
    with Job(None, Execution(2)) as job:
        next(job.map(task, range(1000), "test"))
        time.sleep(0.1)
    assert len(task.calls()) < 10


def die(item):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_is_a_message_and_not_a_hang():
    with pytest.raises(Error, match="a worker was killed"):
        run(die, None, jobs=2)


def test_an_output_that_is_an_input_under_another_name_is_refused(tmp_path):
    (tmp_path / "model.onnx").touch()
    (tmp_path / "link.root").symlink_to(tmp_path / "model.onnx")
    with pytest.raises(InputError, match="would replace the input"):
        Job(tmp_path / "link.root", inputs=[tmp_path / "model.onnx"])


def test_a_batch_log_gets_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(meter, "SECONDS_BETWEEN_LINES", 0)
    with progress("scoring", 4) as advance:
        advance(1, note="[loss] 0.3")
        advance(3)
    assert capsys.readouterr().err == "scoring: 25% after 0:00:00, [loss] 0.3\nscoring: 100% after 0:00:00\n"


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    terminal = Terminal()
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress("scoring", 4) as advance:
        advance(2, note="[loss] 0.3")
    assert all(part in terminal.getvalue() for part in ("\r", "50%", "[loss] 0.3"))


@pytest.mark.parametrize("text", ["2", "damaged"])
def test_any_input_that_is_overwritten_during_a_job_stops_it(tmp_path, text):
    def read(path):
        if (value := Path(path).read_text()) == "damaged":
            raise InputError("damaged")
        Path(path).write_text(text)
        return value

    (tmp_path / "a.csv").write_text("1.0")
    with pytest.raises(InputError, match=r"a\.csv: changed while the job was running"), Job() as job:
        list(job.map(read, 2 * job.open(str, tmp_path / "a.csv"), "reading"))


def test_kept_chunks_depend_on_every_package_and_on_the_users_operations(tmp_path, monkeypatch):
    names = set()
    for version in ("a", "b"):
        (tmp_path / f"{version}.py").write_text(f"POWER = {version!r}")
        monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(__file__=str(tmp_path / f"{version}.py")))
        monkeypatch.setitem(REGISTERED, "Power", type("Power", (), {"__module__": "mine"}))
        names.add(resume.fingerprint("task"))
    assert len(names) == 2
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert {*resume.PACKAGES} == {*project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
