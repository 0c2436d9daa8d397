"""A shifter's commands: watch, explain, and a review with typing errors."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hltml
from datacert import LumiSet
from hltml.cert import watch
from samples.dqm.lumi_json import read_lumi_json, write_lumi_json
from support.dqm import changed, peak, read_rows, write_csv_2017

QUICK = ("--set", "report={runs: 0, maps: 0, histograms: 0}")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shift")
    write_lumi_json(folder / "golden.json", LumiSet.whole_runs(range(1, 7)))
    hltml.cert_train(
        write_csv_2017(folder / "good.csv", peak()), folder / "m.onnx", golden=folder / "golden.json"
    )
    return folder / "m.onnx"


@pytest.fixture(scope="module")
def data():
    return changed(peak(runs=[11, 12], seed=4), 11, [20, 21], lambda counts: counts * (np.arange(20) != 7))


def test_watch_is_provisional_at_the_edge_survives_a_restart_and_ends_as_run_does(
    cli, model, data, tmp_path, monkeypatch
):
    (inbox := tmp_path / "in").mkdir()
    command, out = (
        ("cert", "watch", inbox, "--model", model, "-o", tmp_path / "out", *QUICK),
        tmp_path / "out",
    )

    def provisional():
        rows = read_rows(out / "lumisections.csv")
        return [
            (int(row["run"]), int(row["lumi"])) for row in rows if row["status"].startswith("provisional")
        ]

    write_csv_2017(inbox / "a.csv", data[np.arange(45)])
    whole = write_csv_2017(tmp_path / "b.csv", data[np.arange(45, 70)]).read_text()
    (inbox / "b.csv").write_text(whole[:200])
    assert cli(*command, "--once").code == 0
    assert provisional() == [(11, lumi) for lumi in range(26, 46)]
    assert max(last for _, _, last in read_lumi_json(out / "golden.json").ranges()) == 25
    assert [read_rows(out / "flagged.csv")[0][key] for key in ("first", "last")] == ["20", "21"]

    # The rest arrives while a new process is watching, which reads nothing a second time.
    (inbox / "b.csv").write_text(whole)
    read, score = [], watch.score
    monkeypatch.setattr(watch, "score", lambda *given: read.append(Path(given[2].path).name) or score(*given))

    def sleep(_):
        if (inbox / "c.csv").exists():
            assert provisional() == [(12, lumi) for lumi in range(41, 61)]
            raise KeyboardInterrupt
        assert provisional() == [(12, lumi) for lumi in range(1, 11)]
        write_csv_2017(inbox / "c.csv", data[np.arange(70, 120)])

    monkeypatch.setattr(watch.time, "sleep", sleep)
    assert cli(*command).code == 0
    monkeypatch.undo()
    assert read == ["b.csv", "c.csv"]
    cli(
        "cert",
        "run",
        write_csv_2017(tmp_path / "all.csv", data),
        "--model",
        model,
        "-o",
        tmp_path / "run",
        *QUICK,
    )
    assert {path.name for path in out.iterdir()} == {path.name for path in (tmp_path / "run").iterdir()}
    for name in ("golden.json", "lumisections.csv", "review.csv"):
        assert (out / name).read_bytes() == (tmp_path / "run" / name).read_bytes()


def test_watch_passes_over_the_other_files_of_a_folder(cli, model, data, tmp_path):
    (inbox := tmp_path / "in").mkdir()
    write_csv_2017(inbox / "a.csv", data)
    write_lumi_json(inbox / "golden.json", LumiSet.whole_runs([11]))
    (inbox / "faults.csv").write_text("run,first,last\n11,20,21\n")
    (inbox / "notes.txt").write_text("Beam dumped at 03:10.\n")
    result = cli("cert", "watch", inbox, "--model", model, "-o", tmp_path / "out", "--idle", 0, *QUICK)
    assert (result.code, "Left out 3 file(s)" in result.err) == (0, True)
    golden = read_lumi_json(tmp_path / "out/golden.json")
    assert len(golden) >= 112 and not golden.contains(11, [20, 21]).any()


def test_explain_draws_any_lumisection_and_says_which_bins_are_off(cli, model, data, tmp_path):
    command = "cert", "explain", write_csv_2017(tmp_path / "new.csv", data)
    options = "--model", model, "-o", tmp_path / "out"
    assert "is bad (shape: charge; bin 8 (3.5 to 4) empty" in cli(*command, 11, 20, *options).err
    assert "Run 12, lumisection 5 is good." in cli(*command, 12, 5, *options).err
    assert (tmp_path / "out/plots/histogram-12-5.png").is_file()
    assert "no lumisection 99 of run 12" in cli(*command, 12, 99, *options).err
    assert "for run 13" in cli(*command, 13, 1, *options).err


@pytest.fixture(scope="module")
def certified(model, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    write_lumi_json(folder / "dcs.json", LumiSet.of({11: [[4, 18], [20, 70]], 12: [[1, 60]]}))
    hltml.cert_run(
        write_csv_2017(folder / "new.csv", data), model, folder, dcs=folder / "dcs.json", overrides=QUICK[1:]
    )
    return folder


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("111,20,21,good", "line 2: run 111 is not among"),
        ("111,20,21,bad", "line 2: run 111 is not among"),
        ("11,20,210,good", "no lumisection 210 of run 11"),
        ("11,61,65,good", "no lumisection 61 of run 11"),
        ("12,200,210,bad", "no lumisection 200 of run 12"),
        ("11,2,3,good", "DCS bits off from 2 to 3"),
    ],
)
def test_review_refuses_a_mistyped_range(cli, certified, tmp_path, row, message):
    (tmp_path / "r.csv").write_text(f"run,first,last,decision\n{row}\n")
    result = cli(
        "cert", "review", tmp_path / "r.csv", "--golden", certified / "golden.json", "-o", tmp_path / "f.json"
    )
    assert (result.code, message in result.err, (tmp_path / "f.json").exists()) == (1, True, False)


def test_review_certifies_only_what_was_there_with_dcs_on(certified, tmp_path):
    (tmp_path / "r.csv").write_text("run,first,last,decision\n11,1,268435455,good\n")
    expected = [[4, 18], [20, 60]]
    final = hltml.cert_review(tmp_path / "r.csv", tmp_path / "f.json", golden=certified / "golden.json")
    assert final.to_dict()["11"] == expected
    # As version 0.1 wrote the folder.
    old = shutil.copytree(certified, tmp_path / "old", ignore=shutil.ignore_patterns("judged.json"))
    table = pd.read_csv(old / "lumisections.csv")
    table[table.reason != "absent"].to_csv(old / "lumisections.csv", index=False)
    assert hltml.cert_review(tmp_path / "r.csv", tmp_path / "f.json", golden=old / "golden.json") == final


def test_evaluate_counts_what_the_inputs_lack_as_lost(cli, model, tmp_path):
    write_lumi_json(every := tmp_path / "all.json", LumiSet.of({run: [[1, 60]] for run in (9, 11, 12, 13)}))
    data = peak(runs=[11, 13], seed=4)
    csv = write_csv_2017(tmp_path / "new.csv", data[data.lumi <= 45])
    result = cli(
        "cert", "evaluate", csv, "--golden", every, "--dcs", every, "--model", model, "-o", tmp_path, *QUICK
    )
    found = json.loads((tmp_path / "metrics.json").read_text())["performance"]
    assert found["good_absent"]["value"] == 0.5 <= found["good_lost"]["value"] < 0.53
    assert "absent from the inputs" in result.err
    assert sum(row["reason"] == "absent" for row in read_rows(tmp_path / "lumisections.csv")) == 90


def test_a_histogram_that_is_mostly_impossible_is_refused_by_name(cli, model, data, tmp_path):
    csv = write_csv_2017(
        tmp_path / "new.csv", changed(changed(data, 11, range(61), np.negative), 12, [1], np.negative)
    )
    result = cli("cert", "run", csv, "--model", model, "-o", tmp_path / "out")
    assert (result.code, "'charge' has negative" in result.err) == (1, True)


def test_a_bare_label_is_refused_until_its_good_value_is_given(cli, tmp_path):
    frame = pd.DataFrame(
        {"run": range(1, 9), "label": [1, -1, 0, 0, 0, 0, 0, 0], "x": [50, 50, 1, 3, 2, 2.5, 1.5, 2]}
    )
    frame.to_csv(table := tmp_path / "runs.csv", index=False)
    command = "cert", "train", table, "-o", tmp_path / "m.onnx"
    assert "input.good_label=0" in cli(*command).err
    assert cli(*command, "--set", "input.good_label=0").code == 0
    certified = hltml.cert_run(table, tmp_path / "m.onnx", tmp_path / "out").golden.runs
    assert {5, 8} <= set(certified) and not {1, 2} & set(certified)


def test_update_takes_the_new_runs_alone(cli, model, tmp_path):
    slower = write_csv_2017(tmp_path / "slower.csv", peak(runs=[20], entries=10_000))
    assert (
        "Period 2 starts at run 20"
        in cli("cert", "train", slower, "--update", model, "-o", tmp_path / "m.onnx").err
    )
    later = write_csv_2017(tmp_path / "later.csv", peak(runs=[19, 23], entries=10_000, seed=1))
    assert hltml.cert_run(later, tmp_path / "m.onnx", tmp_path / "out", overrides=QUICK[1:]).golden.runs == [
        23
    ]
