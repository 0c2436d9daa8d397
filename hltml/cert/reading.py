"""A job's passes over its files: open them, reduce every histogram, and fetch the bins of a chosen few."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from datacert.certifier import Certifier
from datacert.conditions import Conditions, RunTable
from datacert.histograms import Histograms
from datacert.lumiset import Keys, positions
from datacert.runs import Integers, Records, Run, by_run, concatenated, reduce
from hltml.cert.store import RunStore
from hltml.jobs import Job
from nn_core.errors import InputError
from nn_core.stats.values import ENOUGH_TO_JUDGE
from samples.dqm.files import Piece, gathered, inspect
from samples.dqm.lumi_json import read_dcs
from samples.dqm.luminosity import read_luminosity
from samples.dqm.rows import ANY_RUN
from samples.dqm.run_table import stacked
from samples.dqm.settings import InputSettings
from samples.io.sources import FileSpec, naming

log = logging.getLogger(__name__)

Result = TypeVar("Result")
MAX_HISTOGRAMS = 5000


@dataclass(frozen=True)
class Inputs:
    """The chunks of the histogram files, and all that is known beside them."""

    pieces: list[Piece]
    conditions: Conditions

    @classmethod
    def open(
        cls,
        job: Job,
        files: Sequence[str],
        dcs: FileSpec | None,
        lumi: FileSpec | None,
        settings: InputSettings,
    ) -> "Inputs":
        """Open every file before any work starts."""
        conditions = read_conditions(dcs, lumi)
        found = job.open(partial(inspect, settings=settings), files)
        tables = [item for item in found if isinstance(item, RunTable)]
        pieces = [piece for item in found if not isinstance(item, RunTable) for piece in item]
        return cls(gathered(pieces), replace(conditions, table=stacked(tables) if tables else None))

    @cached_property
    def origins(self) -> list[str]:
        """The file of each piece."""
        return [piece.path for piece in self.pieces]


def read_conditions(dcs: FileSpec | None, lumi: FileSpec | None) -> Conditions:
    """From the files of ``--dcs`` and ``--lumi``."""
    return Conditions(None if dcs is None else read_dcs(dcs), None if lumi is None else read_luminosity(lumi))


def score(certifier: Certifier, runs: Collection[int] | None, piece: Piece) -> tuple[Records, set[str]]:
    """The records of a piece, for all runs or for some, and the names that the model does not watch."""
    others: set[str] = set()

    def watched(name: str) -> bool:
        if certifier.column(name) is None:
            others.add(name)
        return name not in others

    with naming(piece.path):
        chosen = (
            item if runs is None else item[np.isin(item.run, list(runs))] for item in piece.read(watched)
        )
        return concatenated([certifier.reduce(item) for item in chosen]), others


@dataclass(frozen=True)
class _Scored(Generic[Result]):
    """Of one piece: the results of its own runs, and the records of those that it shares with others."""

    results: list[Result]
    records: Records
    counted: Integers
    """How often each histogram occurs, and how often with impossible bins, shape (2, h)."""
    others: set[str]


def _score_and_finish(
    certifier: Certifier,
    runs: Collection[int] | None,
    finish: Callable[[Run], Result],
    item: tuple[Piece, int, range],
) -> _Scored[Result]:
    piece, origin, own = item
    (records, others), names = score(certifier, runs, piece), certifier.spec.names
    records["origin"], column = origin, records["histogram"].astype(np.intp)
    counted = np.array(
        [np.bincount(at, minlength=len(names)) for at in (column, column[records["entries"] < 0])]
    )
    parts = dict(by_run(records))
    results = [
        finish(Run.join(parts.pop(run), names, {origin: piece.path})) for run in list(parts) if run in own
    ]
    return _Scored(results, concatenated(parts.values()), counted, others)


def _own_runs(starts: Integers, stops: Integers) -> Iterator[range]:
    """For each of these ranges of runs, a part that no other one has."""
    order = np.argsort(starts, kind="stable")
    taken, following = np.empty_like(starts), np.empty_like(starts)
    taken[order] = np.maximum.accumulate(np.append(0, stops[order]))[:-1]
    following[order] = np.append(starts[order], ANY_RUN.stop)[1:]
    return map(range, np.maximum(starts, taken).tolist(), np.minimum(stops, following).tolist())


def each_run(
    job: Job,
    inputs: Inputs,
    certifier: Certifier,
    runs: Collection[int] | None,
    output: Path,
    finish: Callable[[Run], Result],
) -> Iterator[Result]:
    """Run the autoencoders over every piece, and `finish` each run, or each of some. It must pickle.

    A run that lies in one piece is finished where that is read, and only the result is kept for resuming.
    Any other is finished as soon as no later piece can hold it.
    """
    names, others = certifier.spec.names, set[str]()
    origins = [
        at for at, piece in enumerate(inputs.pieces) if runs is None or any(run in piece.runs for run in runs)
    ]
    pieces = [inputs.pieces[at] for at in origins]
    starts, stops = np.array([(p.runs.start, p.runs.stop) for p in pieces], np.int64).reshape(-1, 2).T
    items = zip(pieces, origins, _own_runs(starts, stops), strict=True)
    counted = np.zeros((2, len(names)), np.int64)
    with RunStore(output) as store:
        task = partial(_score_and_finish, certifier, runs, finish)
        for done, scored in enumerate(job.map(task, items, "scoring"), 1):
            store.add(scored.records)
            counted += scored.counted
            others |= scored.others
            yield from scored.results
            for run in store.numbers:
                if not ((starts[done:] <= run) & (run < stops[done:])).any():
                    yield finish(Run.join(store.pop(run), names, inputs.origins))
    seen, impossible = counted
    for at in np.flatnonzero((2 * impossible > seen) & (seen >= ENOUGH_TO_JUDGE)):
        raise InputError(
            f"{names[at]!r} has negative, undefined or impossibly large bins in {impossible[at]:,} of its"
            f" {seen[at]:,} lumisections. Check how the file was exported."
        )
    if not seen.any() and runs is not None:
        raise InputError(f"the inputs hold none of the model's histograms for run {min(runs)}.")
    if not seen.any():
        found = f"others, such as {min(others)!r}" if others else "no per-lumisection histograms"
        raise InputError(f"the model watches histograms such as {names[0]!r}, but the inputs hold {found}.")
    if not seen.all():
        log.warning(
            "%d of the model's histograms, such as %r, are in no input, so nothing can be certified.",
            np.sum(seen == 0),
            names[np.argmin(seen)],
        )
    if others and runs is None:
        log.info(
            "Passed over %d histogram(s) that the model does not watch, such as %r.", len(others), min(others)
        )


def _note(catalogue: dict[str, Histograms], item: Histograms) -> None:
    """Keep each name's first row, as the example of its binning."""
    first = catalogue.setdefault(item.name, item[np.arange(1)])
    first.binning.require(item, f"run {first.run[0]}")
    if len(catalogue) > MAX_HISTOGRAMS:
        raise InputError(
            f"there are over {MAX_HISTOGRAMS:,} histograms. Choose some with the setting input.include."
        )


def _survey(piece: Piece) -> tuple[Records, list[Histograms]]:
    catalogue: dict[str, Histograms] = {}
    columns: dict[str, int] = {}
    records = []
    with naming(piece.path):
        for item in piece.read():
            _note(catalogue, item)
            records.append(reduce(item, columns.setdefault(item.name, len(columns))))
    return concatenated(records), list(catalogue.values())


def survey_into(store: RunStore, job: Job, inputs: Inputs) -> list[Histograms]:
    """Reduce every histogram without a model. Return one row of each, in the order of the store's columns."""
    catalogue: dict[str, Histograms] = {}
    for origin, (records, examples) in enumerate(job.map(_survey, inputs.pieces, "reading")):
        with naming(inputs.pieces[origin].path):
            for item in examples:
                _note(catalogue, item)
        columns = {name: column for column, name in enumerate(catalogue)}
        records["histogram"] = np.array([columns[item.name] for item in examples], int)[records["histogram"]]
        records["origin"] = origin
        store.add(records)
    return list(catalogue.values())


def _rows_at(keys: Keys, piece: Piece) -> list[Histograms]:
    rows = (item[positions(item.keys, keys) >= 0] for item in piece.read())
    return [item for item in rows if len(item)]


def fetch(job: Job, pieces: Sequence[Piece], keys: Keys) -> Iterator[Histograms]:
    """The bins of the lumisections with these rising keys."""
    for found in job.map(partial(_rows_at, keys), pieces, "fetching histograms"):
        yield from found
