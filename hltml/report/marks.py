"""What a plot shows, in the units of its axes. A mark that has a name is in the legend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from hltml.report.sheet import Doubles, Sheet, text_width

# From values of x and of y to points on the sheet.
Placing = Callable[[ArrayLike, ArrayLike], tuple[Doubles, Doubles]]
_LINE_WIDTH, _BAND_OPACITY = 1.7, 0.22
_NOTE = 11  # points


@dataclass
class Line:
    """A curve, with a `band` between two others. NaN leaves a gap."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    name: str = ""
    dashes: str = "-"
    band: tuple[ArrayLike, ArrayLike] | None = None

    def draw(self, sheet: Sheet, place: Placing) -> None:
        if self.band is not None:
            (x, low), (_, high) = (place(self.x, edge) for edge in self.band)
            known = np.flatnonzero(np.isfinite(x + low + high))
            for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
                outline = np.append(x[run], x[run[::-1]]), np.append(low[run], high[run[::-1]])
                sheet.areas(*outline, self.colour, _BAND_OPACITY)
        sheet.lines(*place(self.x, self.y), self.colour, _LINE_WIDTH, self.dashes)

    def draw_key(self, sheet: Sheet, x: float, y: float) -> None:
        sheet.lines([x - 11, x + 11], y, self.colour, _LINE_WIDTH, self.dashes)


@dataclass
class Points:
    """Markers, with the two ends of each bar in `x_bars` and `y_bars`, and `notes` beside them."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    name: str = ""
    marker: str = "o"
    x_bars: tuple[ArrayLike, ArrayLike] | None = None
    y_bars: tuple[ArrayLike, ArrayLike] | None = None
    notes: Sequence[str] = ()
    size: float = 5

    def draw(self, sheet: Sheet, place: Placing) -> None:
        x, y = place(self.x, self.y)
        shown = np.isfinite(x + y)
        if self.x_bars is not None:
            ends = place(np.column_stack(self.x_bars), 0)[0]
            sheet.lines(ends[shown], y[shown, None], self.colour, 1.2)
        if self.y_bars is not None:
            ends = place(0, np.column_stack(self.y_bars))[1]
            sheet.lines(x[shown, None], ends[shown], self.colour, 1.2)
        sheet.markers(x[shown], y[shown], self.marker, self.colour, self.size)
        taken: list[Bbox] = []
        for note, left, bottom in zip(self.notes, x, y, strict=False):
            if sheet.window is not None and sheet.window.contains(left, bottom):
                width = text_width(note, _NOTE)
                places = [Bbox.from_bounds(left + 5, bottom + lift, width, _NOTE) for lift in (9, 22, -9)]
                taken.append(min(places, key=lambda place: place.count_overlaps(taken)))
                sheet.text(taken[-1].x0, taken[-1].y0, note, _NOTE)

    def draw_key(self, sheet: Sheet, x: float, y: float) -> None:
        sheet.markers([x], [y], self.marker, self.colour, 5)


@dataclass
class Boxes:
    """Rectangles, each with a row of two edges in `x` and in `y`."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    name: str = ""

    def draw(self, sheet: Sheet, place: Placing) -> None:
        x, y = place(self.x, self.y)
        sheet.areas(x[:, [0, 1, 1, 0, 0]], y[:, [0, 0, 1, 1, 0]], self.colour)

    def draw_key(self, sheet: Sheet, x: float, y: float) -> None:
        sheet.areas(x + np.array([-7, 7, 7, -7, -7]), y + np.array([-5, -5, 5, 5, -5]), self.colour)


Mark = Line | Points | Boxes
