"""The list of ranges for an expert, and ``hltml cert review``, which applies their decisions."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from datacert.lumiset import WHOLE_RUN, LumiSet
from datacert.verdicts import Cause, Range
from nn_core.errors import InputError
from samples.dqm.lumi_json import read_dcs, read_lumi_json, write_lumi_json
from samples.io.outputs import is_text, protect
from samples.io.sources import FileSpec, protect_inputs
from samples.io.tables import CsvTable, write_csv

log = logging.getLogger(__name__)

REVIEW = "review.csv"
JUDGED = "judged.json"
HEADER = ("run", "first", "last", "status", "score", "reason", "decision")


def write_ranges(path: Path, ranges: Iterable[Range], decisions: bool = True) -> None:
    """Write the list, with an empty last column for `decisions`."""
    columns = len(HEADER) - (not decisions)
    rows = ((r.run, r.first, r.last, str(r.status), round(r.score, 3), r.account, "") for r in ranges)
    write_csv(path, HEADER[:columns], (row[:columns] for row in rows))


def review(
    decisions: FileSpec,
    output: FileSpec,
    *,
    golden: FileSpec,
    dcs: FileSpec | None = None,
    overwrite: bool = False,
) -> LumiSet:
    """Add the ranges marked ``good`` to `golden`, remove those marked ``bad``, and write the result.

    A range with no decision stays as it is. Rows may be split, reordered or added. No decision can certify
    a lumisection that `hltml.cert_run` did not see, or whose DCS bits were off then or are off in `dcs`.
    """
    protect_inputs(output, [path for path in (decisions, golden, dcs) if path is not None])
    protect(output, is_text, overwrite)
    rows = CsvTable(decisions, dict.fromkeys((*HEADER[:3], "decision"), ())).read()
    judged, off = _judged(Path(golden).parent, Path(decisions).parent)
    spans = zip(*(rows.integers(name).tolist() for name in HEADER[:3]), strict=True)
    chosen: dict[str, list[tuple[int, int, int]]] = {"good": [], "bad": [], "": []}
    for row, (span, decision) in enumerate(zip(spans, rows.text("decision"), strict=True)):
        if decision.casefold() not in chosen:
            raise rows.fault(row, f"the decision is {decision!r:.40}; expected good, bad or nothing.")
        try:
            _require_known(span, judged, off, decision.casefold())
        except InputError as error:
            raise rows.fault(row, str(error)) from None
        chosen[decision.casefold()].append(span)
    good, bad = LumiSet.of_ranges(chosen["good"]), LumiSet.of_ranges(chosen["bad"])
    for run, first, last in (good & bad).ranges():
        raise InputError(
            f"{decisions}: run {run}, lumisections {first} to {last} are marked both good and bad."
        )
    final = (read_lumi_json(golden) | (good & judged if dcs is None else good & judged & read_dcs(dcs))) - bad
    write_lumi_json(output, final)
    counts = (len(ranges) for ranges in chosen.values())
    log.info("%d ranges accepted, %d rejected, %d undecided. Wrote %s.", *counts, output)
    return final


def _judged(*folders: Path) -> tuple[LumiSet, LumiSet]:
    """From the output of ``cert run``: what a person may certify, and what had its DCS bits off."""
    folder = next((folder for folder in folders if (folder / "lumisections.csv").is_file()), None)
    if folder is None:
        raise InputError(
            f"{folders[0]} has no lumisections.csv, so the ranges cannot be checked against the data."
            " Give the golden.json in the folder that `hltml cert run` wrote."
        )
    seen = off = LumiSet()
    for rows in CsvTable(folder / "lumisections.csv", dict.fromkeys(("run", "lumi", "reason"), ())).chunks():
        run, lumi, dark = (
            rows.integers("run"),
            rows.integers("lumi"),
            np.equal(rows.text("reason"), str(Cause.DCS_OFF)),
        )
        seen, off = (
            seen | LumiSet.of_lumisections(run, lumi),
            off | LumiSet.of_lumisections(run[dark], lumi[dark]),
        )
    if (folder / JUDGED).is_file():
        return read_lumi_json(folder / JUDGED), off
    # Version 0.1 wrote no such file, and for a table of runs no lumisections.
    return seen - off or LumiSet.whole_runs(
        CsvTable(folder / "runs.csv", {"run": ()}).read().integers("run")
    ), off


def _require_known(span: tuple[int, int, int], judged: LumiSet, off: LumiSet, decision: str) -> None:
    """A mistyped number would certify what does not exist, or leave in what was meant to go."""
    (run, first, last), members = span, LumiSet.of_ranges([span])
    if not decision:
        return
    known = (judged | off) & LumiSet.whole_runs([run])
    if not (ranges := list(known.ranges())):
        raise InputError(f"run {run} is not among the runs that were certified. Check its number.")
    # A range may be left open at either end, and a person may reject more than the inputs held.
    ends = [end for end in (first, last) if 1 < end < WHOLE_RUN and decision == "good"]
    if not members & known or not known.contains(run, ends).all():
        unknown = next((end for end in ends if not known.contains(run, end)), first)
        raise InputError(
            f"the inputs had no lumisection {unknown} of run {run}; they had {ranges[0][1]} to"
            f" {ranges[-1][2]}. Check the range."
        )
    if decision == "good" and not members & judged:
        raise InputError(
            f"run {run} had its DCS bits off from {first} to {last}, so that cannot be certified."
        )
