"""The output of ``brilcalc lumi --byls``, or OMS's JSON."""

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Luminosity
from nn_core.errors import InputError
from samples.dqm.oms import is_oms, luminosity_of_oms
from samples.io import numerals
from samples.io.sources import FileSpec, naming
from samples.io.tables import CsvRows, CsvTable

LUMISECTION_SECONDS = 2**18 / 11245.5
_INVERSE_MICROBARNS = {"b": 1e-6, "mb": 1e-3, "ub": 1.0, "nb": 1e3, "pb": 1e6, "fb": 1e9, "ab": 1e12}
_RECORDED = {f"recorded(/{unit})": factor for unit, factor in _INVERSE_MICROBARNS.items()}
_RECORDED |= {
    f"recorded(hz/{unit})": factor * LUMISECTION_SECONDS for unit, factor in _INVERSE_MICROBARNS.items()
}


def read_luminosity(path: FileSpec) -> Luminosity:
    """Recorded luminosity, converted from the unit in the header, and pile-up."""
    if is_oms(path):
        return luminosity_of_oms(path)
    required = {
        "run": ("run:fill", "run_number"),
        "ls": ("lumi", "lumisection", "lumisection_number"),
        "avgpu": ("pileup",),
    }
    table = CsvTable(path, required, dict.fromkeys(_RECORDED, ()))
    column = next((name for name in _RECORDED if table.has(name)), None)
    if column is None:
        raise InputError(
            f"{path}: has no column of recorded luminosity with its unit, such as recorded(/ub)."
            f" It has {', '.join(table.columns[:20])}. Use the CSV output of `brilcalc lumi --byls`."
        )
    parts = [
        (_before_colon(rows, "run"), _before_colon(rows, "ls"), rows.numbers(column), rows.numbers("avgpu"))
        for rows in table.chunks()
    ]
    if not parts:
        raise InputError(f"{path}: it has a header but no lumisections.")
    run, lumi, recorded, pileup = map(np.concatenate, zip(*parts, strict=True))
    with naming(str(path)):
        return Luminosity.of(run, lumi, recorded * _RECORDED[column], pileup)


def _before_colon(rows: CsvRows, name: str) -> NDArray[np.int64]:
    """brilcalc writes ``run:fill`` and ``ls:cmsls``."""
    cells = rows.text(name)
    for index, cell in enumerate(cells):
        if cell.count(":") > 1:
            raise rows.fault(
                index, f"{name} is {cell!r:.40}: a spreadsheet took it for a time. Use brilcalc's own file."
            )
    try:
        return numerals.integers([cell.partition(":")[0].strip() for cell in cells])
    except numerals.Unreadable as error:
        raise rows.fault(error.index, f"{name} {error}") from error
