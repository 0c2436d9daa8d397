"""A plot as data, and its layout on a sheet. Lengths are in points."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from hltml.report.axis import Axis, Ruler
from hltml.report.marks import Line, Mark, Points
from hltml.report.sheet import POINTS_PER_INCH, Doubles, Sheet, text_width

_LABEL, _TITLE, _TICK, _LEGEND, _FOOTNOTE = 15, 14, 13, 12, 10
_LONG_TICK, _SHORT_TICK, _GAP = 7, 3.5, 6
_LEGEND_ROW, _LEGEND_KEY, _LEGEND_ROWS = 17, 30, 5


@dataclass
class Plot:
    """Marks on two axes, with a dotted line at each of the `targets`. Sizes are in inches.

    The `ratio` plot is drawn below this one, against the same x axis.
    """

    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    title: str = ""
    targets: Sequence[float] = ()
    ratio: "Plot | None" = None
    width: float = 5.9
    height: float = 4.6

    def figure(self, label: str = "", selection: str = "") -> Figure:
        """Draw it, with an experiment's label above and the selection below."""
        width, height = POINTS_PER_INCH * self.width, POINTS_PER_INCH * (self.height + bool(self.ratio))
        sheet, footnote = Sheet(width, height), textwrap.wrap(selection, 80, max_lines=3)
        bottom, top = 46 + 12 * len(footnote), height - (24 if self.title or label else 10)
        split = bottom + (top - bottom) / 4
        panels = (
            [(self, split + 2 * _GAP, top), (self.ratio, bottom, split)]
            if self.ratio
            else [(self, bottom, top)]
        )
        rulers = [plot._y_ruler() for plot, *_ in panels]
        ticks = [
            y.ticks(max(int(high - low) // 32, 3)) for y, (_, low, high) in zip(rulers, panels, strict=True)
        ]
        rows = max(plot.y.label.count("\n") + bool(plot.y.label) for plot, *_ in panels)
        left = (
            16 * rows + 14 + max((text_width(t, _TICK) for own, _ in ticks for t in own.values()), default=0)
        )
        scattered = any(isinstance(mark, Points) for mark in self.marks)
        x, right = self.x.fitted([mark.x for mark in self.marks], 0.07 * scattered), width - 20
        x_ticks = x.ticks(int(right - left) // 45)

        for (plot, low, high), y, y_ticks in zip(panels, rulers, ticks, strict=True):
            frame = Bbox.from_extents(left, low, right, high)
            plot._draw_marks(sheet, frame, x, y)
            _draw_frame(sheet, frame, x_ticks, y_ticks)
            for row, line in enumerate(plot.y.label.split("\n")):
                align, usual = (1, _LABEL) if plot is self else (0.5, _LEGEND)
                size = _fitting(line, usual, frame.height + 20 * (plot is not self))
                sheet.text(11 + 15 * row, low + align * frame.height, line, size, align, upward=True)
        for share, text in x_ticks[0].items():
            sheet.text(left + share * (right - left), bottom - 11, text, _TICK, 0.5)
        sheet.text(right, bottom - 31, self.x.label, _fitting(self.x.label, _LABEL, right - _GAP), 1)
        room = right - left - 1.15 * text_width(label, _TITLE)
        sheet.text(left, top + 11, self.title, _fitting(self.title, _TITLE, max(room, 100)))
        sheet.text(right, top + 11, label, _TITLE, 1, bold=True)
        for row, line in enumerate(reversed(footnote)):
            sheet.text(_GAP, 9 + 12 * row, line, _FOOTNOTE, colour="0.3")
        return sheet.finished()

    @property
    def legend(self) -> dict[str, Mark]:
        """The marks that have a name."""
        return {mark.name: mark for mark in self.marks if mark.name}

    def _y_ruler(self) -> Ruler:
        """With room for the legend. A curve's error band does not count, and no error on a log scale."""
        data = [mark.y for mark in self.marks]
        if self.y.scale == "log":
            return self.y.fitted(data, 0.08, 0.09 * min(len(self.legend), _LEGEND_ROWS))
        data += [np.asarray(m.y_bars) for m in self.marks if isinstance(m, Points) and m.y_bars is not None]
        return self.y.fitted([*data, self.targets], 0.06, 0.09 * min(len(self.legend), _LEGEND_ROWS))

    def _draw_marks(self, sheet: Sheet, frame: Bbox, x: Ruler, y: Ruler) -> None:
        def place(xs: ArrayLike, ys: ArrayLike) -> tuple[Doubles, Doubles]:
            return frame.x0 + frame.width * x.share(xs), frame.y0 + frame.height * y.share(ys)

        sheet.window = frame
        if len(self.targets):
            sheet.lines(frame.intervalx, place(0, self.targets)[1][:, None], "0.5", 1, ":")
        for mark in self.marks:
            mark.draw(sheet, place)
        sheet.window = None
        if not any(np.isfinite(mark.y).any() for mark in self.marks):
            sheet.text(
                frame.intervalx.mean(), frame.intervaly.mean(), "no entries", _TITLE, 0.5, colour="0.4"
            )
        if self.legend:
            points = [np.stack(place(mark.x, mark.y), axis=-1).reshape(-1, 2) for mark in self.marks]
            # A line is in the way between its points too.
            between = [
                (p[1:] + p[:-1]) / 2 for p, m in zip(points, self.marks, strict=True) if type(m) is Line
            ]
            bars = [(m.x, m.y_bars[1]) for m in self.marks if isinstance(m, Points) and m.y_bars is not None]
            tops = [np.column_stack(place(*bar)).clip(max=frame.padded(-3 * _GAP).max) for bar in bars]
            _draw_legend(sheet, frame, self.legend, np.concatenate(points + between + tops))


def _fitting(text: str, size: float, room: float) -> float:
    """The size, made smaller if the text would be longer than the room for it."""
    return min(size, room / max(text_width(text, 1), 1e-9))


def _draw_frame(sheet: Sheet, frame: Bbox, *ticks: tuple[dict[float, str], Doubles]) -> None:
    """The box, with ticks inside all four edges, and the labels of those on the left."""
    (left, bottom), (right, top) = corners = frame.get_points()
    strokes = [[(left, y), (right, y)] for y in (bottom, top)] + [
        [(x, bottom), (x, top)] for x in (left, right)
    ]
    segments = [np.array(strokes)]
    for along, (labelled, small) in enumerate(ticks):
        shares = np.append(list(labelled), small)
        lengths = np.repeat([_LONG_TICK, _SHORT_TICK], [len(labelled), len(small)])
        for edge, inward in zip(corners[:, 1 - along], (1, -1), strict=True):
            ends = np.full((len(shares), 2, 2), edge)
            ends[:, :, along] = (corners[0, along] + shares * frame.size[along])[:, None]
            ends[:, 1, 1 - along] += inward * lengths
            segments.append(ends)
    both = np.concatenate(segments)
    sheet.lines(both[..., 0], both[..., 1], "k", 0.8)
    for share, text in ticks[1][0].items():
        sheet.text(left - 5, bottom + share * frame.height, text, _TICK, 1)


def _draw_legend(sheet: Sheet, frame: Bbox, entries: dict[str, Mark], points: Doubles) -> None:
    """Wherever along the top or the bottom it covers the fewest `points`."""
    inside, longest = frame.padded(-2 * _GAP), max(text_width(name, _LEGEND) for name in entries)
    column = longest + _LEGEND_KEY + _GAP
    columns = max(min(-(-len(entries) // _LEGEND_ROWS), int(inside.width // column)), 1)
    rows, size = -(-len(entries) // columns), _LEGEND * min(1, (inside.width - _LEGEND_KEY) / max(longest, 1))
    width, height = min(columns * column, inside.width), rows * _LEGEND_ROW
    places = [
        Bbox.from_bounds(
            inside.x0 + across * (inside.width - width),
            inside.y1 - height - down * (inside.height - height),
            width,
            height,
        )
        for down in (0, 1)
        for across in (1, 0, 0.5)
    ]
    box = min(places, key=lambda place: place.padded(_GAP).count_contains(points))
    for index, (name, mark) in enumerate(entries.items()):
        x, y = box.x0 + index // rows * column, box.y1 - (index % rows + 0.5) * _LEGEND_ROW
        mark.draw_key(sheet, x + 12, y)
        sheet.text(x + _LEGEND_KEY, y, name, size)
