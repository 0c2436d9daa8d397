import base64
import json
from html.parser import HTMLParser

import numpy as np
import pytest

from hltml.report import Report, plots
from nn_core import InputError
from nn_core.metrics import Estimate, Histogram

NAME = '_<script>alert("$\\oops{$")</script>/../x'
HISTOGRAM = Histogram.of([0.1, 0.2, 0.7], [0, 0.5, 1])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key == "src"]

    def handle_data(self, data):
        self.text.append(data)


def test_names_from_files_stay_text_in_the_page_the_plots_and_the_file_names(tmp_path):
    with Report(tmp_path / "r", NAME) as report:
        report.section(NAME, NAME)
        report.table([NAME], [[NAME]], NAME)
        figure = plots.shapes({NAME: HISTOGRAM}, NAME, title=NAME)
        report.figure(NAME, figure, NAME)
    page = Page(tmp_path / "r" / "report.html")
    assert "script" not in page.tags
    assert page.text.count(NAME) == 8
    assert [text.get_text().replace("\\$", "$") for text in figure.axes[0].get_legend().get_texts()] == [NAME]
    (plot,) = tmp_path.rglob("*.png")
    assert plot.parent == tmp_path / "r" / "plots"
    assert page.sources == ["data:image/png;base64," + base64.b64encode(plot.read_bytes()).decode()]


def test_metrics_are_strict_json(tmp_path):
    with Report(tmp_path, "t") as report:
        report.metrics["rejection"] = {"1p": Estimate([2.0, np.inf], [0.5, np.nan]), "n": np.int64(3)}
    assert json.loads((tmp_path / "metrics.json").read_text()) == {
        "format_version": 1,
        "rejection": {"1p": {"value": [2.0, None], "error": [0.5, None]}, "n": 3},
        "plots": [],
    }


def test_the_ratio_panel_divides_curves_given_at_different_points():
    series = {"net": ([0.5, 1], Estimate([30, 4], [1, 1])), "bdt": ([1, 0], Estimate([2, 18], [1, 1]))}
    figure = plots.curves(series, "x", "y", log=True, ratio_to="bdt")
    np.testing.assert_allclose([line.get_ydata() for line in figure.axes[1].lines], [[3, 2], [1, 1]])


def test_an_empty_class_still_gets_its_plots(tmp_path):
    nothing = Estimate([np.nan, np.inf], [np.nan, np.nan])
    with Report(tmp_path, "t") as report:
        figures = [
            plots.shapes({"a": Histogram.of([], [0, 1])}, "x", log=True),
            plots.curves({"a": ([0, 1], nothing)}, "x", "y", log=True, ratio_to="a"),
            plots.binned({"a": nothing}, [1, 2, 3], "x", "y", log=True, logx=True),
        ]
        for figure in figures:
            report.figure("same name", figure)
    assert [figure.axes[0].texts[0].get_text() for figure in figures] == ["no entries"] * 3
    assert len(list(tmp_path.glob("plots/*.png"))) == 3


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_a_failed_report_changes_nothing_and_a_new_one_replaces_only_its_own_files(tmp_path):
    with Report(tmp_path, "t") as report:
        report.figure("old", plots.axes(1, 1)[0])
    (tmp_path / "plots" / "mine.png").write_text("mine")
    before = files(tmp_path)
    with pytest.raises(ZeroDivisionError), Report(tmp_path, "t") as report:
        report.path("golden.json").write_text("{}")
        report.metrics["x"] = 1 / 0
    assert files(tmp_path) == before
    with Report(tmp_path, "t"):
        pass
    assert files(tmp_path).keys() == {".hltml.manifest", "report.html", "metrics.json", "plots/mine.png"}


def test_a_report_never_replaces_an_input(tmp_path):
    (tmp_path / "golden.json").write_text("{}")
    with (
        pytest.raises(InputError, match="would replace the input"),
        Report(tmp_path, "t", [tmp_path / "golden.json"]) as report,
    ):
        report.path("golden.json")
