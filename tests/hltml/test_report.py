import base64
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread

from hltml.report import Report, plots
from hltml.report.sheet import Sheet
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
    assert list(figure.legend) == [NAME]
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
    np.testing.assert_allclose([line.y for line in figure.ratio.marks], [[3, 2], [1, 1]])


def test_an_empty_class_still_gets_its_plots(tmp_path, monkeypatch):
    written, write = [], Sheet.text
    monkeypatch.setattr(
        Sheet, "text", lambda *given, **more: (written.append(given[3]), write(*given, **more))
    )
    nothing = Estimate([np.nan, np.inf], [np.nan, np.nan])
    with Report(tmp_path, "t") as report:
        figures = [
            plots.shapes({"a": Histogram.of([], [0, 1])}, "x", log=True),
            plots.curves({"a": ([0, 1], nothing)}, "x", "y", log=True, ratio_to="a"),
            plots.binned({"a": nothing}, [1, 2, 3], "x", "y", log=True, logx=True),
        ]
        for figure in figures:
            report.figure("same name", figure)
    assert written.count("no entries") == 4  # the ratio is empty too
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


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (plots.Axis(limits=(-0.25, 0.25)), {0.1: "\N{MINUS SIGN}0.2", 0.5: "0.0", 0.7: "0.1", 0.9: "0.2"}),
        (plots.Axis(limits=(1, 3), scale="whole"), {0: "1", 0.5: "2", 1: "3"}),
        (plots.Axis(limits=(10, 100), scale="log"), {0: "10", 0.301: "20", 0.699: "50", 1: "100"}),
        (plots.Axis(limits=(1e-4, 1), scale="log"), {0.25: r"$\mathdefault{10^{-3}}$"}),
        (plots.Axis(limits=(0.5, 0.99), scale="logit", ticks={0.9: "90%"}), {0.478: "90%"}),
    ],
)
def test_each_label_stands_where_its_value_lies(axis, labels):
    found, _ = axis.fitted([], 0).ticks(6)
    assert labels.items() <= {round(share, 3): text for share, text in found.items()}.items()


def test_marks_are_drawn_at_their_values_and_only_inside_the_frame(tmp_path):
    whole = plots.Boxes([[-50, 50]], [[0, 1e9]], "#00ff00")
    part = plots.Boxes([[2, 5]], [[10, 100]], "#ff0000")
    with Report(tmp_path, "t") as report:
        report.figure(
            "p", plots.Plot(plots.Axis("x", (0, 10)), plots.Axis("y", (1, 1e4), "log"), [whole, part])
        )
    image = imread(tmp_path / "plots" / "p.png")[::-1, :, :3]
    frame, box = (np.argwhere((image == colour).all(axis=2)) for colour in ([0, 1, 0], [1, 0, 0]))
    assert (frame.min(axis=0) > 40).all()
    corners = (np.array([box.min(axis=0), box.max(axis=0)]) - frame.min(axis=0)) / np.ptp(frame, axis=0)
    np.testing.assert_allclose(corners, [[0.25, 0.2], [0.5, 0.5]], atol=0.006)
