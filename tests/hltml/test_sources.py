"""Every report names its models, files and selection."""

import hashlib
import json

import pytest

from hltml.report import Report
from hltml.report.sources import name_sources
from samples.bundled import bundled


@pytest.mark.parametrize(
    ("command", "file", "model", "setting"),
    [
        ("flav evaluate", "jets_sgv.root", "flav_lcfi.onnx", ("max_cos_theta", 0.5)),
        ("cert run", "dqm/histograms.parquet", "cert_model.onnx", ("step2", "grey")),
    ],
)
def test_a_command_names_what_it_used(cli, tmp_path, monkeypatch, command, file, model, setting):
    monkeypatch.setattr(Report, "figure", lambda *_: None)  # drawing would take most of the time
    lumi = ["--lumi", bundled("dqm/luminosity.csv")] * ("cert" in command)
    options = "--model", bundled(model), "-o", tmp_path, "--set", "{}={}".format(*setting), *lumi
    assert cli(*command.split(), bundled(file), *options).code == 0
    sources = json.loads((tmp_path / "metrics.json").read_text())["sources"]
    assert sources["models"] == [
        {"path": str(bundled(model)), "sha256": hashlib.sha256(bundled(model).read_bytes()).hexdigest()}
    ]
    assert [str(bundled(file))] in sources["files"].values()
    assert setting in sources["selection"].items()
    assert all(name in (tmp_path / "report.html").read_text() for name in (file, model, setting[0]))


def test_a_password_or_token_in_a_url_stays_out_of_the_report(tmp_path):
    with Report(tmp_path, "Title") as report:
        name_sources(report, [], {"data": ["https://me:secret@example.org/a.root?authz=secret"]}, {})
    for name in ("metrics.json", "report.html"):
        text = (tmp_path / name).read_text()
        assert "https://example.org/a.root" in text
        assert "secret" not in text


def test_a_nested_selection_is_written_in_words(tmp_path):
    chain = {"thresholds": (35.0, 25.0), "seed": (), "delta_r": None, "cut": "medium"}
    with Report(tmp_path / "out", "Chains") as report:
        name_sources(report, [], {}, {"mine": chain, "max_tracks": 3})
    page = (tmp_path / "out" / "report.html").read_text()
    assert "mine (thresholds: 35.0, 25.0; cut: medium); max_tracks: 3" in page
