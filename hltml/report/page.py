"""Assemble a report in a hidden folder, and move it into place once it is whole."""

import base64
import html
import io
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import jinja2
from markupsafe import Markup
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from hltml.report import blocks, plots
from samples.io.outputs import OutputFolder
from samples.io.sources import FileSpec, protect_inputs

FORMAT_VERSION = 1
PAGE, METRICS, PLOTS = "report.html", "metrics.json", "plots"
_DOTS_PER_INCH = 110
_PIXELS_PER_INCH = 66


class Report:
    """A folder with ``report.html``, ``metrics.json`` and ``plots/``. Use it in a ``with`` block.

    All text is shown as it is, never as markup. Figures made inside the block get the common style.

    Parameters
    ----------
    title
        Also the kind of output: a report replaces only the files of an earlier one with this title.
    inputs
        Files that nothing in the report may replace.
    files
        The further files that will be written, so that a clash is refused before any work.
    overwrite
        Replace other files too.

    Attributes
    ----------
    metrics
        What goes into ``metrics.json``: numbers, arrays, estimates, dataclasses and dicts of them.
    """

    def __init__(
        self,
        folder: FileSpec,
        title: str,
        inputs: Iterable[FileSpec | None] = (),
        files: Iterable[str] = (),
        overwrite: bool = False,
    ) -> None:
        self.folder = Path(folder)
        self.title = title
        self.metrics: dict[str, Any] = {}
        self._inputs = [path for path in inputs if path is not None]
        self._blocks: list[blocks.Block] = []
        self._plots: list[str] = []
        self._stamp: tuple[str, str] | None = None
        self._files = (*files, PAGE, METRICS)
        for name in self._files:
            protect_inputs(self.folder / name, self._inputs)
        self._output = OutputFolder(folder, title, self._files, overwrite, self._is_earlier)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._staged = stack.enter_context(self._output.staged(outdated=f"{PLOTS}/*.p[nd][gf]"))
            stack.enter_context(plots.style())
            stack.push(self._finish)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    def path(self, name: str) -> Path:
        """Where to write a further file, so that it appears in the folder with the rest."""
        protect_inputs(self.folder / name, self._inputs)
        return self._staged / name

    def style_for_talks(self, label: str, selection: str) -> None:
        """Put an experiment's label and the selection on each plot from here on, and save it as PDF too."""
        self._stamp = label, selection

    def section(self, heading: str, text: str = "") -> None:
        """Start a section."""
        self._blocks.append(blocks.Heading(heading, self._anchor(heading)))
        if text:
            self.text(text)

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._blocks.append(blocks.Paragraph(text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
        """Add a table of text, numbers and estimates."""
        cells = [list(row) for row in rows]
        numeric = [any(map(blocks.is_number, column)) for column in zip(header, *cells, strict=True)]
        spelled = [[blocks.spelled(cell) for cell in row] for row in cells]
        self._blocks.append(blocks.Table(list(header), spelled, numeric, caption))

    def figure(self, name: str, plot: plots.Plot | Figure, caption: str = "") -> None:
        """Add a plot, and save it as ``plots/NAME.png``. Any text will do as a name."""
        stem = _slug(name)
        if f"{PLOTS}/{stem}.png".casefold() in map(str.casefold, self._plots):
            stem = f"{stem}-{len(self._plots)}"
        picture, vector = io.BytesIO(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            warnings.filterwarnings("ignore", "constrained_layout not applied")
            figure = plot if isinstance(plot, Figure) else plot.figure(*self._stamp or ())
            _pixels(figure).save(picture, "png", compress_level=3, dpi=(_DOTS_PER_INCH, _DOTS_PER_INCH))
            if self._stamp:
                figure.savefig(vector, format="pdf", metadata={"CreationDate": None})
        self._plots.append(f"{PLOTS}/{stem}.png")
        target = self.path(self._plots[-1])
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(picture.getvalue())
        if self._stamp:
            self.path(f"{PLOTS}/{stem}.pdf").write_bytes(vector.getvalue())
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        self._blocks.append(
            blocks.Picture(name, base64.b64encode(picture.getvalue()).decode(), width, caption)
        )

    def include(self, folder: Path) -> dict[str, Any]:
        """Show a report that this program has just written as a part of this one; return its metrics."""
        page = (folder / PAGE).read_text(encoding="utf-8")
        title = html.unescape(page.partition("<title>")[2].partition("</title>")[0])
        body = page.partition("<main>")[2].rpartition("</main>")[0]
        self._blocks.append(blocks.Part(title, self._anchor(title), Markup(body)))
        metrics: dict[str, Any] = json.loads((folder / METRICS).read_text(encoding="utf-8"))
        return metrics

    def _anchor(self, heading: str) -> str:
        return f"{_slug(self.title)}-{len(self._blocks)}-{_slug(heading)}".lower()

    def _finish(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            return
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
        )
        contents = [block for block in self._blocks if isinstance(block, blocks.Heading | blocks.Part)]
        page = environment.get_template("page.html").render(
            title=self.title, blocks=self._blocks, contents=contents, version=version("hltml")
        )
        self.path(PAGE).write_text(page, encoding="utf-8", errors="replace")
        metrics = {"format_version": FORMAT_VERSION, **self.metrics, "plots": self._plots}
        self.path(METRICS).write_text(json.dumps(blocks.as_json(metrics), indent=1) + "\n", encoding="utf-8")

    def _is_earlier(self, path: Path) -> bool:
        """Without a manifest: a page of ours with this title tells which files came with it, and when."""
        try:
            page, metrics = ((self.folder / name).read_text(encoding="utf-8") for name in (PAGE, METRICS))
            names = (*self._files, *json.loads(metrics)["plots"])
        except (OSError, ValueError, KeyError, TypeError):
            return False
        return (
            f"<title>{html.escape(self.title)}</title>" in page
            and "<footer>Made by hltml" in page
            and any(fnmatch(path.relative_to(self.folder).as_posix(), name) for name in names)
            and path.stat().st_mtime <= max((self.folder / name).stat().st_mtime for name in (PAGE, METRICS))
        )


def _pixels(figure: Figure) -> Image.Image:
    """Without the channel for transparency, which would take a fifth of the time to compress."""
    figure.set_dpi(_DOTS_PER_INCH)
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return Image.frombytes("RGB", size, pixels, "raw", "RGBX")


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[-100:] or "plot"
