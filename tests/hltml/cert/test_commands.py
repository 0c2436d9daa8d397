import json

import numpy as np
import pandas as pd
import pytest

from datacert import LumiSet
from hltml.cert import store
from hltml.cert.run import run
from hltml.cert.train import train
from samples.bundled import bundled
from samples.dqm.files import read_histograms
from samples.dqm.lumi_json import read_lumi_json, write_lumi_json
from samples.simulation.dqm.writer import write_parquet
from support.dqm import changed, peak, read_rows, write_csv_2017

NAME = r"=cmd|<script>alert(1)</script> $\nope{$"
QUICK = ("--set", "report={runs: 0, maps: 0, histograms: 0}")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cert")
    train(write_csv_2017(folder / "good.csv", peak(NAME)), folder / "m.onnx")
    return folder / "m.onnx"


@pytest.fixture
def data():
    dipped = changed(peak(NAME, [11, 12], seed=4), 11, [20, 21], lambda counts: counts // 3)
    return changed(dipped, 12, [7], np.zeros_like)


def test_run_writes_the_verdicts_and_names_stay_text(cli, model, data, tmp_path):
    write_lumi_json(tmp_path / "dcs.json", LumiSet.of({11: [[3, 60]], 12: [[1, 268_435_455]]}))
    csv, out = write_csv_2017(tmp_path / "new.csv", data), tmp_path / "out"
    assert cli("cert", "run", csv, "--model", model, "--dcs", tmp_path / "dcs.json", "-o", out).code == 0
    rows = {(int(row["run"]), int(row["lumi"])): row for row in read_rows(out / "lumisections.csv")}
    assert list(rows[11, 1]) == ["run", "lumi", "status", "score", "reason"]
    assert [(rows[key]["status"], rows[key]["reason"]) for key in ((11, 2), (11, 20), (12, 7))] == [
        ("bad", "DCS off"),
        ("bad", f"rate jump: {NAME}"),
        ("unscored", f"empty: {NAME}"),
    ]
    golden = json.loads((out / "golden.json").read_text())
    listed = {
        (int(run), lumi) for run, ranges in golden.items() for a, b in ranges for lumi in range(a, b + 1)
    }
    assert listed == {key for key, row in rows.items() if row["status"] == "good"}
    assert len(listed) >= 110
    assert "<script>alert" not in (out / "report.html").read_text()
    assert {"scores-11.png", "map-11.png", "runs.png"} < {plot.name for plot in (out / "plots").iterdir()}
    assert list((out / "plots").glob("trend-11-2[01].png"))


def test_file_forms_chunks_cores_and_spilling_change_nothing(cli, model, data, tmp_path, monkeypatch):
    cli(
        "cert",
        "run",
        write_csv_2017(tmp_path / "all.csv", data),
        "--model",
        model,
        "-o",
        tmp_path / "a",
        *QUICK,
    )
    first, second, third = np.array_split(np.random.default_rng(0).permutation(len(data)), 3)
    write_csv_2017(tmp_path / "part1.txt", data[first], data[second[:5]])
    for name, rows in (("part2", second), ("part3", third)):
        with write_parquet(tmp_path / f"{name}.parquet") as append:
            append([data[rows]])
    monkeypatch.setattr(store, "IN_MEMORY_BYTES", 100)
    assert (
        cli("cert", "run", tmp_path / "part*", "--model", model, "-o", tmp_path / "b", "-j", 2, *QUICK).code
        == 0
    )
    for name in ("lumisections.csv", "golden.json", "runs.csv"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_conflicting_duplicates_name_both_files_and_leave_no_output(cli, model, data, tmp_path):
    files = (
        write_csv_2017(tmp_path / "a.csv", data),
        write_csv_2017(tmp_path / "b.csv", peak(NAME, [12], 1, seed=9)),
    )
    result = cli("cert", "run", *files, "--model", model, "-o", tmp_path / "out")
    assert result.code == 1
    assert all(
        part in result.err for part in ("a.csv", "b.csv", NAME.replace("\\", "\\\\"), "run 12, lumisection 1")
    )
    assert not (tmp_path / "out").exists()


def test_the_demo_model_certifies_the_bundled_sample_with_no_other_file(cli, tmp_path):
    sample, out = bundled("dqm"), tmp_path / "out"
    assert cli("cert", "run", sample / "histograms.parquet", "--model", "demo", "-o", out, *QUICK).code == 0
    truth = read_lumi_json(sample / "golden.json")
    assert len(read_lumi_json(out / "golden.json") & truth) > 0.95 * len(truth)


def test_the_demo_model_refuses_another_detector(cli, data, tmp_path):
    csv = write_csv_2017(tmp_path / "a.csv", data)
    result = cli("cert", "run", csv, "--model", "demo", "-o", tmp_path / "out")
    assert (result.code, "the model watches" in result.err) == (1, True)


def test_an_experts_decisions_give_the_final_json_and_are_never_overwritten(cli, model, data, tmp_path):
    csv, out = write_csv_2017(tmp_path / "new.csv", data), tmp_path / "out"
    cli("cert", "run", csv, "--model", model, "-o", out, *QUICK)
    listed = pd.read_csv(out / "review.csv", dtype={"decision": str})
    assert listed.loc[0, ["run", "first", "last"]].tolist() == [11, 20, 21]
    listed.loc[0, "decision"] = "Good "
    listed.loc[len(listed)] = [12, 50, 268_435_455, "", np.nan, "", "bad"]
    listed.to_csv(out / "review.csv", sep=";", decimal=",", index=False)

    assert (
        cli(
            "cert", "review", out / "review.csv", "--golden", out / "golden.json", "-o", tmp_path / "f.json"
        ).code
        == 0
    )
    final = read_lumi_json(tmp_path / "f.json")
    assert final.contains([11, 11, 12, 12, 12], [20, 21, 7, 49, 50]).tolist() == [
        True,
        True,
        False,
        True,
        False,
    ]
    again = cli("cert", "run", csv, "--model", model, "-o", out)
    assert (again.code, "has been edited" in again.err) == (1, True)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("and", [[4, 5]]), ("or", [[1, 9]]), ("sub", [[1, 3]]), ("diff", [[1, 3], [6, 9]])],
)
def test_json_operations(cli, tmp_path, operation, expected):
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    a.write_text('{"7": [[1, 5]]}'), b.write_text('{"7": [[4, 9]]}')
    printed = cli("cert", "json", operation, a, b).out
    assert all(json.dumps(span) in printed for span in expected)
    cli("cert", "json", operation, a, b, "-o", tmp_path / "c.json")
    assert json.loads((tmp_path / "c.json").read_text()) == {"7": expected}
    assert cli("cert", "json", operation, a, b, "-o", a).code == 1


def test_evaluate_leaves_out_the_runs_that_were_trained_on(cli, model, data, tmp_path):
    write_lumi_json(
        golden := tmp_path / "g.json", LumiSet.whole_runs(range(1, 13)) - LumiSet.of({11: [[20, 21]]})
    )
    old, options = (
        model.parent / "good.csv",
        ("--golden", golden, "--model", model, "-o", tmp_path / "out", *QUICK),
    )
    assert "trained on all" in cli("cert", "evaluate", old, *options).err
    assert cli("cert", "evaluate", old, write_csv_2017(tmp_path / "new.csv", data), *options).code == 0
    found = json.loads((tmp_path / "out/metrics.json").read_text())["performance"]
    # The one empty lumisection is labelled good, and outranks both bad ones.
    assert (found["good"], found["bad"], found["auc"]["value"]) == (118, 2, pytest.approx(117 / 118))


def test_simulate_and_cross_validate(cli, tmp_path):
    sizes = ("--runs", 7, "--set", "histograms=6", "lumisections=80", "bins=20", "faults=0.08")
    assert cli("simulate", "dqm", "-o", tmp_path / "a", *sizes).code == 0
    assert cli("simulate", "dqm", "-o", tmp_path / "b", "--jobs", 2, *sizes).code == 0
    a, b = (list(read_histograms(tmp_path / name / "histograms.parquet")) for name in "ab")
    assert all(np.array_equal(one.counts, other.counts) for one, other in zip(a, b, strict=True))

    sample, options = tmp_path / "a", ("--folds", 3, "-o", tmp_path / "out", *QUICK)
    known = (
        "--golden",
        sample / "golden.json",
        "--dcs",
        sample / "dcs.json",
        "--lumi",
        sample / "luminosity.csv",
    )
    assert cli("cert", "evaluate", sample / "histograms.parquet", *known, *options).code == 0
    found = json.loads((tmp_path / "out/metrics.json").read_text())["performance"]
    assert found["good"] == len(read_lumi_json(sample / "golden.json"))
    assert found["auc"]["value"] > 0.85


def test_a_table_of_runs_goes_through_train_run_and_evaluate(cli, tmp_path):
    rng = np.random.default_rng(0)
    good = np.arange(60) % 4 > 0
    frame = pd.DataFrame(
        {"run": np.arange(1, 61), "in_golden": good, "x": rng.normal(9.0 * good), "y": rng.random(60)}
    )
    frame.to_csv(table := tmp_path / "runs.csv", index=False)
    assert cli("cert", "train", table, "-o", tmp_path / "m.onnx", "--set", "step1.classifier=svm").code == 0
    assert cli("cert", "run", table, "--model", tmp_path / "m.onnx", "-o", tmp_path / "out").code == 0
    assert read_lumi_json(tmp_path / "out/golden.json") == LumiSet.whole_runs(frame.run[good])
    options = ("--golden", tmp_path / "out/golden.json", "--folds", 2, "--set", "step1.classifier=sgd")
    assert cli("cert", "evaluate", table, *options, "-o", tmp_path / "cv").code == 0
    assert json.loads((tmp_path / "cv/metrics.json").read_text())["step1"]["matthews"]["value"] > 0.9


def test_a_gap_in_a_tables_labels_leaves_out_that_run_alone(tmp_path):
    labels = ["bad", "", "good", "good", "good", "good", "good", "good"]
    frame = pd.DataFrame({"run": range(1, 9), "label": labels, "x": [50, 50, 1, 3, 2, 2.5, 1.5, 2]})
    frame.to_csv(table := tmp_path / "runs.csv", index=False)
    assert train(table, tmp_path / "m.onnx").spec.runs == (1, 3, 4, 5, 6, 7, 8)
    certified = run(table, tmp_path / "m.onnx", tmp_path / "out").golden.runs
    assert {5, 8} <= set(certified) and not {1, 2} & set(certified)


def test_real_pixel_charge_is_certified_on_runs_not_trained_on(cli, reference_data, tmp_path):
    path = reference_data / "dqm/pixel_charge_2017.csv"
    frame = pd.read_csv(path).query("sample == 'handpicked' and fromrun != 297675")
    for name, label in (("good", 0), ("bad", 1)):
        chosen = frame[frame.hand_bad == label]
        write_lumi_json(tmp_path / f"{name}.json", LumiSet.of_lumisections(chosen.fromrun, chosen.fromlumi))
    frame.to_csv(tmp_path / "picked.csv")
    labels = ("--golden", tmp_path / "good.json", "--bad", tmp_path / "bad.json")
    assert (
        cli(
            "cert", "evaluate", tmp_path / "picked.csv", *labels, "--folds", 5, "-o", tmp_path / "out", *QUICK
        ).code
        == 0
    )
    found = json.loads((tmp_path / "out/metrics.json").read_text())["performance"]
    # Three-component PCA on the bins has 0.67.
    assert found["auc"]["value"] > 0.72 and found["good_lost"]["value"] < 0.03
    dips = frame[(frame.hand_bad == 1) & frame.fromrun.isin(frame.fromrun[frame.hand_bad == 0])]
    assert len(dips) == 15
    assert not read_lumi_json(tmp_path / "out/golden.json").contains(dips.fromrun, dips.fromlumi).any()
