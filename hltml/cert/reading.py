"""A job's passes over its files: open them, reduce every histogram, and fetch the bins of a chosen few."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from datacert.certifier import Certifier
from datacert.conditions import Conditions, RunTable
from datacert.histograms import Histograms
from datacert.lumiset import Keys, positions
from datacert.runs import RECORD, Records, reduce
from hltml.cert.store import RunStore
from hltml.jobs import Job
from nn_core.errors import InputError
from samples.dqm.files import Piece, inspect
from samples.dqm.lumi_json import read_lumi_json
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
        powered = None if dcs is None else read_lumi_json(dcs)
        luminosity = None if lumi is None else read_luminosity(lumi)
        found = job.open(partial(inspect, settings=settings), files)
        tables = [item for item in found if isinstance(item, RunTable)]
        pieces = [piece for item in found if not isinstance(item, RunTable) for piece in item]
        return cls(pieces, Conditions(powered, luminosity, stacked(tables) if tables else None))

    @property
    def origins(self) -> list[str]:
        """The file of each piece."""
        return [piece.path for piece in self.pieces]


def _joined(records: list[Records]) -> Records:
    return np.concatenate([np.empty(0, RECORD), *records])


def _score(certifier: Certifier, runs: Collection[int] | None, piece: Piece) -> tuple[Records, set[str]]:
    others: set[str] = set()

    def watched(name: str) -> bool:
        if certifier.column(name) is None:
            others.add(name)
        return name not in others

    with naming(piece.path):
        chosen = (
            item if runs is None else item[np.isin(item.run, list(runs))] for item in piece.read(watched)
        )
        return _joined([certifier.reduce(item) for item in chosen]), others


def score_into(
    store: RunStore, job: Job, inputs: Inputs, certifier: Certifier, runs: Collection[int] | None
) -> None:
    """Run the autoencoders over every piece, for all runs or for some."""
    names, others = certifier.spec.names, set()
    seen = np.zeros(len(names), bool)
    for origin, (records, ignored) in enumerate(
        job.map(partial(_score, certifier, runs), inputs.pieces, "scoring")
    ):
        records["origin"] = origin
        store.add(records)
        seen[records["histogram"]] = True
        others |= ignored
    if not seen.any():
        found = f"others, such as {min(others)!r}" if others else "no per-lumisection histograms"
        raise InputError(f"the model watches histograms such as {names[0]!r}, but the inputs hold {found}.")
    if not seen.all():
        log.warning(
            "%d of the model's histograms, such as %r, are in no input, so nothing can be certified.",
            np.sum(~seen),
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
    return _joined(records), list(catalogue.values())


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
