"""A matplotlib figure without axes, on which lines, areas and text are placed in points.

An ordinary figure spends nearly all its time on an artist for each tick, and on measuring every label several
times. Here text is an outline that is made once, and all of one colour is a single path.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from numpy.typing import ArrayLike, NDArray

Doubles = NDArray[np.float64]
POINTS_PER_INCH = 72
_CAPITAL_HEIGHT = 0.73


class Tex(str):
    """A label of our own that holds mathematics between dollar signs."""

    __slots__ = ()


def literal(text: str) -> str:
    """A label that matplotlib will draw as it stands. `Tex` is left alone."""
    return text if isinstance(text, Tex) else Tex(str(text).replace("$", r"\$"))


@cache
def font_family() -> list[str]:
    """The Helvetica of the field's plots, and a font for the letters that it lacks."""
    for style in ("regular", "bold"):
        path = files("mplhep_data") / "fonts" / "texgyreheros" / f"texgyreheros-{style}.otf"
        font_manager.fontManager.addfont(str(path))
    return ["TeX Gyre Heros", "DejaVu Sans"]


@lru_cache(maxsize=4096)
def _outline(text: str, bold: bool) -> tuple[Doubles, NDArray[np.uint8], float]:
    """The vertices, their codes and the width of a line of text of size 1."""
    if not text.strip():
        return np.empty((0, 2)), np.empty(0, np.uint8), 0.0
    weight = "bold" if bold else "normal"
    font = font_manager.FontProperties(family=font_family(), weight=weight, math_fontfamily="stixsans")
    path = TextPath((0, 0), " ".join(text.split()), 1, font)
    vertices = np.asarray(path.vertices)
    return vertices, np.asarray(path.codes, np.uint8), float(vertices[:, 0].max(initial=0))


def text_width(text: str, size: float) -> float:
    """In points."""
    return size * _outline(literal(text), False)[2]


class Sheet:
    """Later marks lie over earlier ones, and text lies over all. The origin is at the lower left."""

    def __init__(self, width: float, height: float) -> None:
        self._figure = Figure(figsize=(width / POINTS_PER_INCH, height / POINTS_PER_INCH))
        self._points = Affine2D().scale(1 / POINTS_PER_INCH) + self._figure.dpi_scale_trans
        self._letters: dict[str, list[tuple[Doubles, NDArray[np.uint8]]]] = defaultdict(list)
        self.window: Bbox | None = None
        """Lines, areas and markers are cut off outside this."""

    def _add(self, path: Path, **style: Any) -> None:
        window = None if self.window is None else TransformedBbox(self.window, self._points)
        self._figure.add_artist(PathPatch(path, transform=self._points, clip_box=window, **style))

    def lines(self, x: ArrayLike, y: ArrayLike, colour: str, width: float, dashes: str = "-") -> None:
        """A line through the points of each row. NaN leaves a gap."""
        self._add(
            _polygons(x, y), fill=False, color=colour, linewidth=width, linestyle=dashes, joinstyle="round"
        )

    def areas(self, x: ArrayLike, y: ArrayLike, colour: str, opacity: float = 1) -> None:
        """Fill the polygon of each row."""
        self._add(_polygons(x, y), facecolor=colour, alpha=opacity, linewidth=0)

    def markers(self, x: ArrayLike, y: ArrayLike, marker: str, colour: str, size: float) -> None:
        """A filled marker at each point."""
        style, places = MarkerStyle(marker), np.column_stack([x, y])
        shape = style.get_path().transformed(style.get_transform())
        vertices = places[:, None] + size * np.asarray(shape.vertices)
        codes = np.tile(np.asarray(shape.codes), len(places))
        self._add(Path(vertices.reshape(-1, 2), codes), color=colour, linewidth=0.8, snap=False)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float,
        align: float = 0,
        *,
        upward: bool = False,
        colour: str = "k",
        bold: bool = False,
    ) -> None:
        """A line centred across (x, y), with the share `align` of its length before that point."""
        vertices, codes, width = _outline(literal(text), bold)
        placed = size * (vertices - (align * width, _CAPITAL_HEIGHT / 2))
        self._letters[colour].append(
            ((placed[:, ::-1] * (-1, 1) if upward else placed) + np.array([x, y]), codes)
        )

    def finished(self) -> Figure:
        """The figure, to save in any format."""
        self.window = None
        for colour, outlines in self._letters.items():
            vertices, codes = map(np.concatenate, zip(*outlines, strict=True))
            self._add(Path(vertices, codes), facecolor=colour, linewidth=0, snap=False)
        return self._figure


def _polygons(x: ArrayLike, y: ArrayLike) -> Path:
    rows: Sequence[Doubles] = np.broadcast_arrays(np.atleast_2d(x), np.atleast_2d(y))
    codes = np.full(rows[0].shape, Path.LINETO)
    codes[:, :1] = Path.MOVETO
    return Path(np.stack(rows, axis=-1).reshape(-1, 2), codes.ravel())
