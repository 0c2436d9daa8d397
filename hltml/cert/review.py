"""The list of ranges for an expert, and ``hltml cert review``, which applies their decisions."""

import logging
from collections.abc import Iterable
from pathlib import Path

from datacert.lumiset import LumiSet
from datacert.verdicts import Range
from nn_core.errors import InputError
from samples.dqm.lumi_json import read_lumi_json, write_lumi_json
from samples.io.outputs import is_text, protect
from samples.io.sources import FileSpec, protect_inputs
from samples.io.tables import CsvTable, write_csv

log = logging.getLogger(__name__)

REVIEW = "review.csv"
HEADER = ("run", "first", "last", "status", "score", "reason", "decision")


def write_review(path: Path, ranges: Iterable[Range]) -> None:
    """Write the list with its last column empty."""
    write_csv(
        path,
        HEADER,
        ((r.run, r.first, r.last, str(r.status), round(r.score, 3), r.reason, "") for r in ranges),
    )


def review(
    decisions: FileSpec,
    output: FileSpec,
    *,
    golden: FileSpec,
    dcs: FileSpec | None = None,
    overwrite: bool = False,
) -> LumiSet:
    """Add the ranges marked ``good`` to `golden`, remove those marked ``bad``, and write the result.

    A range with no decision stays as it is. Rows may be split, reordered or added. With `dcs`, no decision
    can certify a lumisection whose DCS bits are off.
    """
    protect_inputs(output, [path for path in (decisions, golden, dcs) if path is not None])
    protect(output, is_text, overwrite)
    rows = CsvTable(decisions, dict.fromkeys((*HEADER[:3], "decision"), ())).read()
    spans = zip(*(rows.integers(name).tolist() for name in HEADER[:3]), strict=True)
    chosen: dict[str, list[tuple[int, int, int]]] = {"good": [], "bad": [], "": []}
    for row, (span, decision) in enumerate(zip(spans, rows.text("decision"), strict=True)):
        if decision.casefold() not in chosen:
            raise rows.fault(row, f"the decision is {decision!r:.40}; expected good, bad or nothing.")
        try:
            LumiSet.of_ranges([span])
        except InputError as error:
            raise rows.fault(row, str(error)) from None
        chosen[decision.casefold()].append(span)
    good, bad = LumiSet.of_ranges(chosen["good"]), LumiSet.of_ranges(chosen["bad"])
    for run, first, last in (good & bad).ranges():
        raise InputError(
            f"{decisions}: run {run}, lumisections {first} to {last} are marked both good and bad."
        )
    final = (read_lumi_json(golden) | (good if dcs is None else good & read_lumi_json(dcs))) - bad
    write_lumi_json(output, final)
    counts = (len(ranges) for ranges in chosen.values())
    log.info("%d ranges accepted, %d rejected, %d undecided. Wrote %s.", *counts, output)
    return final
