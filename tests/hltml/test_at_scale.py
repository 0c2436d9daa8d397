"""Whole commands over many files: on cores and on Dask, killed, and on a full disk."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import awkward as ak
import psutil
import pytest
import uproot

from hltml.cli.main import run
from hltml.jobs import executors
from hltml.jobs.resume import FinishedChunks
from samples.bundled import bundled
from support.capped import run_capped
from support.taus import MODEL, mixed, write

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
FILES = 40
FORK = multiprocessing.get_context("fork")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of files that all differ, the sixth of them empty."""
    folder = tmp_path_factory.mktemp("inputs")
    branches = mixed(FILES * 5)
    for index in range(FILES):
        rows = slice(10 * index, 10 * index + (0 if index == 5 else 3 + index % 8))
        write(folder / f"{index:02}.root", {name: values[rows] for name, values in branches.items()})
    return folder


def scoring(inputs, output, *options, pattern="*.root", model="demo"):
    return [*map(str, ("tau", "score", inputs / pattern, "--model", model, "-o", output, *options))]


def contents(path, tree="taus"):
    """Every column's bytes."""
    if path.suffix == ".parquet":
        table = ak.from_parquet(path)
    else:
        with uproot.open(path) as file:
            table = file[tree].arrays()
    return {name: ak.to_numpy(table[name]).tobytes() for name in table.fields}


@pytest.fixture(scope="module")
def serial(inputs, tmp_path_factory):
    """The result for all the files, and for the first ten, from an undisturbed run on one core."""
    output = tmp_path_factory.mktemp("serial") / "out.root"
    results = {}
    for pattern in ("*.root", "0*.root"):
        assert run(scoring(inputs, output, pattern=pattern)) == 0
        results[pattern] = contents(output)
    return results


@pytest.mark.parametrize("name", ["out.root", "out.parquet"])
def test_two_cores_give_the_serial_result(inputs, serial, tmp_path, name):
    assert run(scoring(inputs, tmp_path / name, "--jobs", 2, pattern="0*.root")) == 0
    assert contents(tmp_path / name) == serial["0*.root"]


def test_the_scores_line_up_with_their_inputs_as_a_friend_tree_must(inputs, tmp_path):
    assert run(scoring(inputs, tmp_path / "out.root", pattern="0[4-6].root")) == 0
    with uproot.open(tmp_path / "out.root") as file:
        assert file.classname_of("taus") == "TTree"
        names, scores = json.loads(str(file["hltml"]))["inputs"], file["taus"].arrays()
    assert names == [f"{inputs}/0{index}.root:tree" for index in (4, 5, 6)]
    expected = [(0, entry) for entry in range(7)] + [(2, entry) for entry in range(9)]
    assert list(zip(scores.file.tolist(), scores.entry.tolist(), strict=True)) == expected


def test_every_bad_file_among_many_is_named_and_nothing_is_written(cli, inputs, tmp_path):
    for path in inputs.glob("0*.root"):
        shutil.copy(path, tmp_path)
    os.truncate(tmp_path / "03.root", 5000)
    (tmp_path / "07.root").write_text("Error: quota exceeded")
    outcome = cli(*scoring(tmp_path, tmp_path / "out" / "scores.root", "--jobs", 2))
    assert outcome.code == 1
    assert all(part in outcome.err for part in ("2 of the 10 files", "03.root: cut short", "07.root: cannot"))
    assert not (tmp_path / "out").exists()


def test_after_a_bad_file_is_mended_the_job_goes_on_unless_the_model_changed(cli, inputs, serial, tmp_path):
    for path in inputs.glob("0*.root"):
        shutil.copy(path, tmp_path)
    model, output = shutil.copy(MODEL, tmp_path), tmp_path / "out" / "scores.root"
    command = scoring(tmp_path, output, model=model)
    write(tmp_path / "08.root", {name: x for name, x in mixed(3).items() if name != "TauJets.mu"})
    assert "08.root: tree 'tree' lacks TauJets.mu" in cli(*command).err
    assert not output.exists()
    assert "Starting afresh" in cli(*command, "--identifier", "bdt").err
    shutil.copy(inputs / "08.root", tmp_path)
    os.utime(tmp_path / "00.root", (0, 0))
    assert "7 of 10 chunks are kept" in cli(*command).err
    assert contents(output) == serial["0*.root"]


def test_an_output_among_the_inputs_is_refused(cli, inputs, tmp_path):
    before = shutil.copy(inputs / "00.root", tmp_path / "00.root").read_bytes()
    outcome = cli(*scoring(tmp_path, tmp_path / "00.root"))
    assert (outcome.code, (tmp_path / "00.root").read_bytes()) == (1, before)
    assert "would replace the input" in outcome.err


@pytest.mark.parametrize("jobs", [1, 2])
def test_kill_9_at_random_moments_leaves_no_broken_output_and_no_worker(inputs, serial, tmp_path, jobs):
    output = tmp_path / "out.root"
    command = scoring(inputs, output, "--jobs", jobs, pattern="0*.root")
    moments, kills = random.Random(jobs), 0
    # The limit grows until a run gets through, so the kills cover the whole job on any machine.
    for attempt in range(100):
        process = FORK.Process(target=run, args=(command,))
        process.start()
        process.join(0.03 * 1.25**attempt * moments.uniform(0.8, 1.2))
        workers = []
        with suppress(psutil.NoSuchProcess):
            workers = psutil.Process(process.pid).children()
        process.kill()
        process.join()
        assert_gone(workers)
        assert not output.exists() or contents(output) == serial["0*.root"]
        if process.exitcode != -signal.SIGKILL:
            break
        kills += 1
    assert kills > 0
    assert contents(output) == serial["0*.root"]
    # A kill between making the temporary folder and locking it leaves that folder, empty.
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["out.root"]


def assert_gone(processes):
    deadline = time.monotonic() + 30
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)


@pytest.mark.parametrize(("name", "size"), [("out.root", 600), ("out.root", 20_000), ("out.parquet", 4000)])
def test_a_full_disk_keeps_the_earlier_output_and_the_rerun_succeeds(inputs, serial, tmp_path, name, size):
    (tmp_path / name).write_text("earlier")
    command = scoring(inputs, tmp_path / name, "--overwrite", pattern="0*.root")
    code, message = run_capped(command, file_size=size)  # which fails a write as a full disk does
    assert (code, (tmp_path / name).read_text()) == (1, "earlier")
    assert f"cannot write {tmp_path / name}" in message
    assert "Traceback" not in message
    assert run(command) == 0
    assert contents(tmp_path / name) == serial["0*.root"]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process of its own, on loopback and in another folder."""
    import distributed

    with ExitStack() as stack:

        def start(program, *options):
            common = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            command = [sys.executable, "-m", f"distributed.cli.{program}", *common, *options]
            process = subprocess.Popen(
                [*command, "--scheduler-file", file], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        file = str(tmp_path / "scheduler.json")
        start("dask_scheduler", "--port", "0")
        workers = [start("dask_worker", "--no-nanny", "--nthreads", "2") for _ in range(2)]
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers


def test_dask_gives_the_serial_result_though_a_worker_is_killed(
    cluster, inputs, serial, tmp_path, monkeypatch
):
    address, workers = cluster
    save, saved = FinishedChunks.save, []

    def save_and_kill(self, name, result):
        save(self, name, result)
        saved.append(name)
        if len(saved) == 3:
            workers[0].kill()

    monkeypatch.setattr(FinishedChunks, "save", save_and_kill)
    monkeypatch.chdir(inputs.parent)
    assert run(scoring(inputs.relative_to(inputs.parent), tmp_path / "out.root", "--scheduler", address)) == 0
    assert (workers[0].wait(), len(saved)) == (-signal.SIGKILL, FILES)
    assert contents(tmp_path / "out.root") == serial["*.root"]

    # The other systems go through the same mechanism, on the worker that is left.
    jets = ["flav", "score", str(bundled("jets_marlin.root")), "--model", "demo", "-o"]
    lumisections = ["cert", "run", str(bundled("dqm") / "histograms.parquet"), "--model", "demo", "-o"]
    quick = ["--lumi", str(bundled("dqm") / "luminosity.csv")]
    quick += ["--set", "report.runs=0", "report.maps=0", "report.histograms=0"]
    for place, options in (("here", []), ("there", ["--scheduler", address])):
        assert run([*jets, str(tmp_path / f"{place}.root"), *options]) == 0
        assert run([*lumisections, str(tmp_path / place), *quick, *options]) == 0
    assert contents(tmp_path / "there.root", "jets") == contents(tmp_path / "here.root", "jets")
    for name in ("golden.json", "lumisections.csv"):
        assert (tmp_path / "there" / name).read_text() == (tmp_path / "here" / name).read_text()


def test_a_job_says_that_it_waits_for_dask_workers(monkeypatch):
    import distributed

    monkeypatch.setattr(executors, "SECONDS_BEFORE_WARNING", 0.05)
    options = {"n_workers": 0, "processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster,
        distributed.Client(cluster) as client,
    ):
        monkeypatch.setattr(executors.log, "warning", lambda text: (said.append(text), cluster.scale(1)))
        said = []
        assert list(executors.on_dask(abs, [-1, -2], client)) == [1, 2]
    assert "no workers" in said[0]
