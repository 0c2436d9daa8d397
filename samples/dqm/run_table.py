"""Tables with a row of summary values for each run, for step 1."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from datacert.conditions import Doubles, RunTable
from datacert.lumiset import LumiSet
from datacert.runs import Integers
from nn_core.errors import InputError
from nn_core.stats.values import Domain
from samples.dqm.arrow import known_columns
from samples.dqm.settings import InputSettings
from samples.io.tables import CsvTable

PER_LUMISECTION = ("lumi", "histo", "data", "hname")
"""Columns that a table of runs does not have."""
LABELS = ("in_golden", "golden", "json", "good", "is_good", "label")
"""Columns that say whether a run is good, the plainest first. They are never taken as summary values."""
_BOOKKEEPING = re.compile(r"|unnamed: ?\d+|index|__index_level_\d+__|run(_?number)?|fromrun|fill(_?number)?")
_TRUTH = {"1": 1.0, "1.0": 1.0, "1,0": 1.0, "true": 1.0, "good": 1.0, "yes": 1.0}
_TRUTH |= {"0": 0.0, "0.0": 0.0, "0,0": 0.0, "false": 0.0, "bad": 0.0, "no": 0.0}


def from_csv(table: CsvTable, settings: InputSettings) -> RunTable:
    """Columns without a single number are passed over."""
    rows, values = table.read(), {}
    for name in dict.fromkeys(table.columns):
        if _is_value(name, settings):
            try:
                values[name] = rows.numbers(name)
            except InputError:
                if any(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) for cell in rows.text(name)):
                    raise
    labels = {_plain(name): rows.text(name) for name in table.columns if _plain(name) in LABELS}
    return _table(rows.integers("run"), values, labels, settings)


def from_arrow(table: pa.Table, settings: InputSettings) -> RunTable:
    """Columns that do not hold numbers are passed over."""
    numeric = [f.name for f in table.schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)]
    values = {
        name: table[name].cast(pa.float64(), safe=False).to_numpy()
        for name in numeric
        if _is_value(name, settings)
    }
    labels = {
        _plain(name): list(map(str, table[name].to_pylist()))
        for name in table.column_names
        if _plain(name) in LABELS
    }
    run = table[known_columns(table.column_names)["run"]].cast(pa.int64())
    if run.null_count:
        raise InputError("a run number is missing.")
    return _table(run.to_numpy(), values, labels, settings)


def stacked(tables: Sequence[RunTable]) -> RunTable:
    """The runs of several tables. A column that one of them lacks is missing for its runs."""
    names = tuple(dict.fromkeys(name for table in tables for name in table.names))
    parts = []
    for table in tables:
        parts.append(np.full((len(table.run), len(names)), np.nan))
        parts[-1][:, [names.index(name) for name in table.names]] = table.values
    labelled = [table.golden for table in tables if table.golden is not None]
    return RunTable(
        np.concatenate([table.run for table in tables]),
        names,
        np.vstack(parts),
        LumiSet.whole_runs(run for part in labelled for run in part.runs) if labelled else None,
        tuple(run for table in tables for run in table.unlabelled),
        any(table.ambiguous for table in tables),
    )


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _is_value(name: str, settings: InputSettings) -> bool:
    own = (
        _plain(name) in LABELS
        or _BOOKKEEPING.fullmatch(name.strip().casefold())
        or _BOOKKEEPING.fullmatch(_plain(name))
    )
    return not own and settings.wants(name)


def _table(
    run: Integers, values: Mapping[str, Doubles], labels: Mapping[str, Sequence[str]], settings: InputSettings
) -> RunTable:
    if not values or not len(run):
        raise InputError("it has a run column, but neither histograms nor summary values.")
    LumiSet.whole_runs(run)  # Refuses impossible run numbers.
    columns = np.column_stack(list(values.values()))
    columns = np.where(Domain().measured(columns), columns, np.nan)
    name = next((name for name in LABELS if name in labels), "")
    cells = [cell.casefold() for cell in labels.get(name, [""] * len(run))]
    truth = np.array([_TRUTH.get(cell, np.nan) for cell in cells])
    # Those who certify call a good run 1, and those who look for anomalies call a bad one so.
    if name == "label" and (coded := ~np.isin(cells, ("good", "bad")) & ~np.isnan(truth)).any():
        if settings.good_label is None:
            return RunTable(run, tuple(values), columns, ambiguous=True)
        truth[coded] = truth[coded] == settings.good_label
    unknown = np.isnan(truth)
    golden = None if unknown.all() else LumiSet.whole_runs(run[truth == 1])
    return RunTable(run, tuple(values), columns, golden, tuple(run[unknown].tolist()))
