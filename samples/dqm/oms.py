"""The lumisections of CMS's OMS as JSON: luminosity, pile-up, prescale column and DCS bits."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from datacert.conditions import Doubles, Luminosity
from datacert.lumiset import LumiSet
from datacert.runs import Integers
from nn_core.errors import InputError
from samples.io.sources import FileSpec, naming

MAX_BYTES = 1_000_000_000
RECORDED = "recorded_lumi_per_lumisection"
"""In inverse picobarns."""
_PARTS = (
    "bpix fpix tibtid tob tecp tecm ebp ebm eep eem esp esm hbhea hbheb hbhec hf dt0 dtp dtm cscp cscm rpc"
)
BITS = ("cms_active", "beams_stable", "beam1_stable", "beam2_stable", *(f"{p}_ready" for p in _PARTS.split()))
"""Those that a golden JSON requires. OMS also lists detectors that are often off, such as CASTOR."""

Columns = Mapping[str, list[Any]]


def is_oms(path: FileSpec) -> bool:
    """Whether a file is JSON that starts with named fields, where a lumi JSON has only numbers."""
    with Path(path).open("rb") as file:
        start = file.read(256).removeprefix(b"\xef\xbb\xbf")
    return start.lstrip()[:1] in (b"{", b"[") and start.partition(b'"')[2][:1].isalpha()


def luminosity_of_oms(path: FileSpec) -> Luminosity:
    """A null, which real exports have, is an unknown value."""
    with naming(str(path)):
        columns = _columns(path)
        prescale = _numbers(columns, "prescale_index") if "prescale_index" in columns else 0
        recorded, pileup = 1e6 * _numbers(columns, RECORDED), _numbers(columns, "pileup")
        return Luminosity.of(*_lumisections(columns), recorded, pileup, prescale)


def dcs_of_oms(path: FileSpec) -> LumiSet:
    """Where all of `BITS` that the file has are true. A null is not."""
    with naming(str(path)):
        columns = _columns(path)
        if not any(bit.endswith("_ready") for bit in BITS if bit in columns):
            raise InputError("it has no DCS bits, such as bpix_ready. Export them from OMS too.")
        on = np.all([_numbers(columns, bit) == 1 for bit in BITS if bit in columns], axis=0)
        return LumiSet.of_lumisections(*(numbers[on] for numbers in _lumisections(columns)))


def _columns(path: FileSpec) -> Columns:
    """From a list for each field, a list of rows, or a page of the OMS service."""
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise InputError(f"{size:,} bytes is past the limit of {MAX_BYTES:,}. Export fewer runs or fields.")
    try:
        found = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        rows = found.get("data") if isinstance(found, dict) else found
        if rows is not None:
            rows = [row.get("attributes", row) for row in rows]
            found = {name: [row.get(name) for row in rows] for name in {name for row in rows for name in row}}
        if len({len(values) for values in found.values()}) > 1:
            raise InputError("its fields have different lengths. Export it again.")
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}).") from None
    except (AttributeError, TypeError):
        raise InputError(
            "expected the lumisections of OMS, or a lumi JSON with run numbers as keys."
        ) from None
    return dict(found)


def _numbers(columns: Columns, name: str) -> Doubles:
    if name not in columns:
        raise InputError(f"it lacks OMS's field {name}. Found {', '.join(sorted(columns)[:20])}.")
    try:
        return np.array(columns[name], np.float64).reshape(len(columns[name]))
    except (ValueError, TypeError):
        raise InputError(f"{name} is not a list of numbers.") from None


def _lumisections(columns: Columns) -> tuple[Integers, Integers]:
    both = np.array([_numbers(columns, name) for name in ("run_number", "lumisection_number")])
    if not ((both == np.floor(both)) & (both >= 1) & (both < 2**31 - 1)).all():
        raise InputError("a run or lumisection number is missing, or is not a positive whole number.")
    return both[0].astype(np.int64), both[1].astype(np.int64)
