"""A job's passes over its files: open them, reduce every histogram, and fetch the bins of a chosen few."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.conditions import Conditions, RunTable
from datacert.histograms import Histograms
from datacert.lumiset import Keys, positions
from datacert.runs import Records, Run, concatenated, reduce
from hltml.cert.store import RunStore
from hltml.jobs import Job
from nn_core.errors import InputError
from nn_core.stats.values import ENOUGH_TO_JUDGE
from samples.dqm.files import Piece, gathered, inspect
from samples.dqm.lumi_json import read_dcs
from samples.dqm.luminosity import read_luminosity
from samples.dqm.run_table import stacked
from samples.dqm.settings import InputSettings
from samples.io.sources import FileSpec, naming

log = logging.getLogger(__name__)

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


def scored_runs(
    job: Job, inputs: Inputs, certifier: Certifier, runs: Collection[int] | None, output: Path
) -> Iterator[Run]:
    """Run the autoencoders over every piece, for all runs or for some.

    A run is yielded as soon as no later piece can hold it, so files in the order of their runs need no disk.
    """
    names, others = certifier.spec.names, set()
    pieces = [piece for piece in inputs.pieces if runs is None or any(run in piece.runs for run in runs)]
    origins = {id(piece): origin for origin, piece in enumerate(inputs.pieces)}
    starts, stops = np.array([(piece.runs.start, piece.runs.stop) for piece in pieces]).reshape(-1, 2).T
    seen, impossible = np.zeros((2, len(names)), np.int64)
    with RunStore(output) as store:
        for done, (records, ignored) in enumerate(
            job.map(partial(score, certifier, runs), pieces, "scoring"), 1
        ):
            records["origin"] = origins[id(pieces[done - 1])]
            store.add(records)
            column = records["histogram"].astype(np.intp)
            seen += np.bincount(column, minlength=len(names))
            impossible += np.bincount(column[records["entries"] < 0], minlength=len(names))
            others |= ignored
            for run in store.numbers:
                if not ((starts[done:] <= run) & (run < stops[done:])).any():
                    yield Run.join(store.pop(run), names, inputs.origins)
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
