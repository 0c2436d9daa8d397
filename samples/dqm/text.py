"""Histograms in CSV: a list of bins in one cell, as in the 2017 files, or a column for each bin."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nn_core.errors import InputError
from samples.dqm.arrow import flattened, parse_lists, require_columns
from samples.dqm.rows import AXES, COLUMNS, NOT_HISTOGRAMS, Rows, Wanted, full_name
from samples.io import tables
from samples.io.sources import is_url

UNNAMED = "histogram"
"""The name of the one histogram in a table of bins that has no column of names."""
_COUNT = re.compile(r"\d{1,18}|[1-9]\d{0,2}([.,]\d{3})+")


def open_csv(path: str) -> tables.CsvTable:
    """Find the header of a table of histograms or of runs."""
    if is_url(path):
        raise InputError("only parquet, JSON and ROOT files are read from a URL. Copy this one first.")
    return tables.CsvTable(path, {"run": COLUMNS["run"]}, COLUMNS)


def read_csv(path: str, dataset: str, wanted: Wanted) -> Iterator[Rows]:
    """`dataset` is for a file that names none."""
    table = open_csv(path)
    numbered = {
        int(m[1]): name for name in table.columns if (m := re.fullmatch(r"bin[_ ]?(\d+)", name, re.I))
    }
    wide = [numbered[index] for index in sorted(numbered)]
    if wide and max(numbered) - min(numbered) >= len(wide):
        raise InputError(f"some of the columns from {wide[0]} to {wide[-1]} are missing.")
    implied = ("hname", "histo", *AXES) if wide else ()
    require_columns([name for name in COLUMNS if table.has(name) or name in implied], table.columns)

    for chunk in table.chunks():
        datasets = chunk.text("dataset") if table.has("dataset") else [dataset] * len(chunk)
        elements = chunk.text("hname") if table.has("hname") else [UNNAMED] * len(chunk)
        if "" in elements:
            raise chunk.fault(elements.index(""), "the histogram has no name.")
        pairs: dict[tuple[str, str], int] = {}
        name = np.array([pairs.setdefault(pair, len(pairs)) for pair in zip(datasets, elements, strict=True)])
        names = [full_name(*pair) for pair in pairs]
        chosen = np.array([*map(wanted, names)])[name]
        if table.has("metype"):
            chosen &= ~np.isin(chunk.numbers("metype"), NOT_HISTOGRAMS)
        if chosen.any():
            yield _rows(chunk.where(chosen), names, name[chosen], wide)


def _rows(rows: tables.CsvRows, names: list[str], name: NDArray[np.int64], wide: list[str]) -> Rows:
    table, n = rows.table, len(rows)
    defaults = dict.fromkeys(AXES, 0) | {"Xbins": len(wide), "Xmax": len(wide)}
    axes = [rows.numbers(key) if table.has(key) else np.full(n, float(defaults[key])) for key in AXES]
    values: NDArray[np.number]
    if table.has("histo") or table.has("data"):
        lists, nested = parse_lists(rows.text("histo" if table.has("histo") else "data"), rows.fault)
        values, offsets, _ = flattened(lists)
        y_fastest = ~nested & table.has("histo")
    else:
        cells = [cell for column in wide for cell in rows.text(column)]
        # Among whole counts, a spreadsheet's 1.200 or 1,200 is twelve hundred.
        counts = any(map(str.isdigit, cells)) and all(map(_COUNT.fullmatch, cells))
        values = np.column_stack(
            [(rows.integers if counts else rows.numbers)(column) for column in wide]
        ).ravel()
        offsets, y_fastest = np.arange(n + 1) * len(wide), np.zeros(n, bool)
    found = Rows(names, name, rows.integers("run"), rows.integers("lumi"), axes, values, offsets, y_fastest)
    return found.without_3d(rows.numbers("metype")) if table.has("metype") else found
