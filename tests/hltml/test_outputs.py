"""An output replaces only an earlier output of its own kind."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot

import hltml
from hltml.cert import sections
from hltml.report import Report
from nn_core import InputError
from nn_core.atomic import atomic_folder, atomic_write
from samples.bundled import bundled
from samples.io.writer import write_tree
from support.dqm import peak, write_csv_2017

FORMAT_1 = Path(__file__).parent / "data" / "format_1"
TAUS, JETS, HISTOGRAMS = (
    bundled(name) for name in ("tau_signal.root", "jets_sgv.root", "dqm/histograms.parquet")
)
GOLDEN, BOTH = bundled("dqm/golden.json"), ("--signal", TAUS, "--background", bundled("tau_background.root"))
DEMO, QUICK = ("--model", "demo"), ("--set", "report={runs: 0, maps: 0, histograms: 0}")


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.parent.suffix != ".chunks"
    }


@pytest.mark.parametrize(
    ("command", "output", "mine", "like"),
    [
        (("tau", "score", TAUS, *DEMO, "-o"), "b.root", "b.root", bundled("tau_background.root")),
        (("tau", "score", TAUS, *DEMO, "-o"), "b.parquet", "b.parquet", HISTOGRAMS),
        (("flav", "score", JETS, *DEMO, "-o"), "b.root", "b.root", FORMAT_1 / "scores.root"),
        (("flav", "score", JETS, *DEMO, "-o"), "b.parquet", "b.parquet", FORMAT_1 / "scores.parquet"),
        (("simulate", "flav", "-o"), "b.root", "b.root", TAUS),
        (("simulate", "tau", "signal", "-o"), "b.root", "b.root", JETS),
        (("simulate", "dqm", "-o"), "out", "out/golden.json", GOLDEN),
        (("tau", "train", *BOTH, "-o"), "m.onnx", "m.onnx", bundled("flav_lcfi.onnx")),
        (("flav", "train", JETS, "-o"), "m.onnx", "m.onnx", bundled("tau_energy_scale.onnx")),
        (("cert", "train", HISTOGRAMS, "-o"), "b.root", "b.root", JETS),
        (("tau", "evaluate", *BOTH, *DEMO, "-o"), "out", "out/metrics.json", GOLDEN),
        (("tau", "trigger", *BOTH, *DEMO, "-o"), "out", "out/energy_scale.onnx", GOLDEN),
        (("flav", "evaluate", JETS, *DEMO, "-o"), "out", "out/report.html", GOLDEN),
        (("flav", "compare", JETS, JETS, *DEMO, "-o"), "out", "out/report.html", GOLDEN),
        (("cert", "run", HISTOGRAMS, *DEMO, "-o"), "out", "out/golden.json", GOLDEN),
        (("cert", "evaluate", HISTOGRAMS, "--golden", GOLDEN, *DEMO, "-o"), "out", "out/runs.csv", GOLDEN),
        (("cert", "json", "or", GOLDEN, GOLDEN, "-o"), "b.root", "b.root", JETS),
        (("model", "convert", "demo-lcfi"), "m.onnx", "m.onnx", bundled("cert_model.onnx")),
        (("model", "convert", "--profile", "cmssw", "demo-lcfi"), "m.onnx", "m.preprocess.json", GOLDEN),
        (("model", "convert", "--to", "lcfi", "demo-lcfi"), "out", "out/b_net-1vtx.xml", GOLDEN),
        (("demo", "-o"), "out", "out/report.html", GOLDEN),
    ],
)
def test_no_command_replaces_a_file_of_the_users(cli, tmp_path, command, output, mine, like):
    (tmp_path / mine).parent.mkdir(exist_ok=True)
    shutil.copy(like, tmp_path / mine)
    before = contents(tmp_path)
    outcome = cli(*command, tmp_path / output)
    assert outcome.code == 1
    assert f"{tmp_path / mine} would be replaced" in outcome.err
    assert contents(tmp_path) == before


def test_every_function_that_writes_takes_overwrite():
    for name in hltml.__all__:
        parameters = inspect.signature(getattr(hltml, name)).parameters
        if {"output", "destination"} & parameters.keys():
            assert parameters["overwrite"].default is False, name


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (("tau", "score", TAUS, *DEMO, "--identifier", "bdt", "-o"), "a.root"),
        (("tau", "score", TAUS, *DEMO, "--identifier", "bdt", "-o"), "a.parquet"),
        (("model", "convert", "--profile", "cmssw", "demo-lcfi"), "m.onnx"),
    ],
)
def test_overwrite_replaces_anything_and_a_second_run_needs_none(cli, tmp_path, command, output):
    shutil.copy(JETS, tmp_path / output)
    assert cli(*command, tmp_path / output, "--overwrite").code == 0
    assert (tmp_path / output).read_bytes() != JETS.read_bytes()
    assert cli(*command, tmp_path / output).code == 0


def test_a_json_that_is_named_in_full_is_replaced(cli, tmp_path):
    (tmp_path / "final.json").write_text("{}")
    assert cli("cert", "json", "or", GOLDEN, GOLDEN, "-o", tmp_path / "final.json").code == 0
    assert (tmp_path / "final.json").read_text() == GOLDEN.read_text()


def test_scores_that_the_user_has_added_to_are_theirs(tmp_path):
    path = shutil.copy(FORMAT_1 / "scores.root", tmp_path)
    with uproot.update(path) as file:
        file["spectrum"] = np.histogram([1, 2])
    with pytest.raises(InputError, match="--overwrite"), write_tree(path, "taus"):
        pass


def test_a_file_that_appears_during_the_job_is_kept(tmp_path):
    with pytest.raises(InputError, match="--overwrite"), write_tree(tmp_path / "a.root", "taus") as out:
        out.append({"entry": np.arange(3)})
        (tmp_path / "a.root").write_text("mine")
    assert contents(tmp_path) == {tmp_path / "a.root": b"mine"}


@pytest.mark.parametrize("name", ["scores.root", "scores.parquet"])
def test_scores_of_format_1_are_known_as_ours(tmp_path, name):
    with write_tree(shutil.copy(FORMAT_1 / name, tmp_path), "taus") as out:
        out.append({"entry": np.arange(3)})
    assert (tmp_path / name).read_bytes() != (FORMAT_1 / name).read_bytes()


def test_a_report_without_a_manifest_is_known_by_its_page_until_a_file_is_edited(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "certified", tmp_path / "out")
    for path in folder.iterdir():
        os.utime(path, (100, 101 if path.name == "golden.json" else 100))
    with pytest.raises(InputError, match=r"golden\.json would be replaced"):
        Report(folder, "Data certification", files=["golden.json"])
    os.utime(folder / "golden.json", (99, 99))
    with pytest.raises(InputError, match=r"report\.html would be replaced"):
        Report(folder, "Flavour tagging")
    with Report(folder, "Data certification", files=["golden.json"]) as report:
        report.path("golden.json").write_text("{}")
    assert (folder / "golden.json").read_text() == "{}"


def test_decisions_that_are_saved_while_cert_run_is_running_are_kept(cli, tmp_path, monkeypatch):
    data, out = write_csv_2017(tmp_path / "data.csv", peak()), tmp_path / "out"
    hltml.cert_train(data, tmp_path / "m.onnx", overrides=["folds=2"])
    command = ("cert", "run", data, "--model", tmp_path / "m.onnx", "-o", out, *QUICK)
    assert [cli(*command).code for _ in range(2)] == [0, 0]
    decided = "run,first,last,decision\n1,2,3,bad\n"
    monkeypatch.setattr(sections, "summary", lambda *_: (out / "review.csv").write_text(decided))
    before = contents(out)
    assert "review.csv would be replaced" in cli(*command).err
    assert contents(out) == before | {out / "review.csv": decided.encode()}


@pytest.mark.parametrize(("atomic", "inside"), [(atomic_write, ""), (atomic_folder, "file")])
def test_of_two_jobs_with_one_output_both_finish_and_the_later_wins(tmp_path, atomic, inside):
    with atomic(tmp_path / "out") as slow:
        (slow / inside).write_text("slow")
        with atomic(tmp_path / "out") as quick:
            (quick / inside).write_text("quick")
    assert contents(tmp_path) == {tmp_path / "out" / inside: b"slow"}


def test_what_a_killed_job_left_is_removed_by_the_next(tmp_path):
    program = "import os, runpy, sys\nwith runpy.run_path(sys.argv[1])['atomic_write']('out'): os._exit(9)"
    subprocess.run(
        [sys.executable, "-c", program, inspect.getfile(inspect.unwrap(atomic_write))], cwd=tmp_path
    )
    assert len(list(tmp_path.iterdir())) == 1
    with atomic_write(tmp_path / "out") as temporary:
        temporary.write_text("whole")
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_rows_name_their_input_after_the_outputs_of_two_jobs_are_merged(tmp_path):
    inputs, outputs = [TAUS, bundled("tau_background.root")], [tmp_path / "a.root", tmp_path / "b.root"]
    for path, output in zip(inputs, outputs, strict=True):
        hltml.tau_score(path, "demo", output, identifier="bdt")
    # hadd joins the trees of one name.
    rows, listed = (uproot.concatenate(dict.fromkeys(outputs, tree)) for tree in ("taus", "hltml_inputs"))
    name = dict(zip(listed.file_id.tolist(), listed.path.tolist(), strict=True))
    expected = [f"{path}:tree" for path in inputs for _ in range(uproot.open(path)["tree"].num_entries)]
    assert [name[number] for number in rows.file_id.tolist()] == expected
