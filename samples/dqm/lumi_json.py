"""Golden, DCS and other lumi JSON files."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from datacert.lumiset import WHOLE_RUN, LumiSet
from nn_core.atomic import atomic_write
from nn_core.errors import InputError
from samples.dqm.oms import dcs_of_oms, is_oms
from samples.io.sources import FileSpec, naming, writing

MAX_BYTES = 100_000_000
LAYOUT = '{"297050": [[12, 137], [193, 776]], ...}'


def read_lumi_json(path: FileSpec) -> LumiSet:
    """Read ranges in any order, overlapping or not. A run that is listed twice gets the ranges of both.

    A whole run may be ``[[1, 268435455]]`` as in CMSSW, or ``[[-1]]``; an upper bound of 0 means to the end.
    """
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise InputError(f"{path}: {size:,} bytes is past the limit of {MAX_BYTES:,} for a lumi JSON.")
    try:
        # Objects become tuples of pairs, which keeps a repeated key and tells them from arrays.
        runs = json.loads(Path(path).read_text(encoding="utf-8-sig"), object_pairs_hook=tuple)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). Expected {LAYOUT}.") from None
    if not isinstance(runs, tuple):
        raise InputError(f"{path}: not a lumi JSON. Expected {LAYOUT}.")
    with naming(str(path)):
        return LumiSet.of_ranges(span for run, ranges in runs for span in _ranges(run, ranges))


def read_dcs(path: FileSpec) -> LumiSet:
    """Where the DCS bits are on, from a lumi JSON or from OMS's JSON."""
    return dcs_of_oms(path) if is_oms(path) else read_lumi_json(path)


def write_lumi_json(path: FileSpec, lumisections: LumiSet) -> None:
    """Write sorted, merged ranges."""
    with writing(path), atomic_write(path) as temporary:
        temporary.write_text(lumisections.to_json(), encoding="utf-8")


def _ranges(key: str, ranges: object) -> Iterator[tuple[int, int, int]]:
    if (run := _integer(key)) is None:
        raise InputError(f"{key[:40]!r} is not a run number. Expected {LAYOUT}.")
    for span in ranges if isinstance(ranges, list) else [ranges]:
        match [_integer(bound) for bound in span] if isinstance(span, list) else None:
            case [-1]:
                yield run, 1, WHOLE_RUN
            case [int(first), int(last)]:
                yield run, first or 1, last or WHOLE_RUN
            case _:
                raise InputError(f"run {run} has {span!r:.40} where a range belongs. Expected {LAYOUT}.")


def _integer(value: object) -> int | None:
    """Scripts and spreadsheets write 12, 12.0 and "12"."""
    match = (
        re.fullmatch(r"\s*(-?\d{1,18})(\.0*)?\s*", str(value))
        if isinstance(value, int | float | str)
        else None
    )
    return int(match[1]) if match else None
