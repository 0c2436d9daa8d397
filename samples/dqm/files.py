"""Any file of DQM data: what it is, the chunks that it is read in, and their histograms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacert.conditions import RunTable
from datacert.histograms import Histograms
from datacert.lumiset import LumiSet
from nn_core.errors import InputError
from samples.dqm import arrow, dqmio, run_table, text
from samples.dqm.rows import ANY_RUN, Rows, Wanted
from samples.dqm.settings import InputSettings
from samples.io.sources import FileSpecs, expand, is_url, naming, open_root, split_tree

if TYPE_CHECKING:
    import uproot

Form = Literal["csv", "parquet", "json", "dqmio"]
_SIGNATURES: dict[bytes, Form] = {b"root": "dqmio", b"PAR1": "parquet", b"{": "json", b"[": "json"}


@dataclass(frozen=True)
class Piece:
    """A file or, for parquet, some of its row groups. It pickles.

    Attributes
    ----------
    runs : it holds no others
    lumisections : of DQMIO, those to read
    split : of DQMIO, those that the file holds in several records. See `gathered`.
    others : of DQMIO, further files whose records are added to this one's
    """

    path: str
    form: Form
    settings: InputSettings
    groups: range = range(0)
    runs: range = ANY_RUN
    lumisections: LumiSet = field(default_factory=LumiSet)
    split: LumiSet = field(default_factory=LumiSet)
    others: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        """All the files that it reads."""
        return self.path, *self.others

    def read(self, wanted: Wanted = lambda _: True) -> Iterator[Histograms]:
        """The histograms that both the settings and the caller want, a bounded number of bins at a time."""

        @cache
        def chosen(name: str) -> bool:
            return self.settings.wants(name) and wanted(name)

        with _reading(self.path):
            for rows in self._rows(self.settings.dataset(self.path), chosen):
                yield from rows.split(chosen)

    def _rows(self, dataset: str, wanted: Wanted) -> Iterator[Rows]:
        if self.form == "csv":
            yield from text.read_csv(self.path, dataset, wanted)
        elif self.form == "dqmio":
            adding = bool(self.others or self.split)
            yield from dqmio.read_dqmio(self._directories(), dataset, wanted, self.lumisections.holds, adding)
        else:
            with _opened(self.path) as source:
                if self.form == "json":
                    yield from arrow.read_dials_json(source, dataset)
                else:
                    yield from arrow.read_parquet(source, self.groups, dataset)

    def _directories(self) -> Iterator["uproot.ReadOnlyDirectory"]:
        for path in self.paths:
            with open_root(path) as directory:
                yield directory


def inspect(spec: str, settings: InputSettings) -> list[Piece] | RunTable:
    """The pieces of a file of histograms, or a table of runs. The first bytes tell the form."""
    path = split_tree(spec)[0]
    with _reading(path), _opened(path) as source:
        start = source.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
        plain: Form = "json" if path.lower().endswith(".json") else "csv"
        form = next((form for signature, form in _SIGNATURES.items() if start.startswith(signature)), plain)
        if form == "parquet":
            file = pq.ParquetFile(source)
            known = arrow.known_columns(file.schema_arrow.names)
            if "run" in known and known.keys().isdisjoint(run_table.PER_LUMISECTION):
                return run_table.from_arrow(file.read(), settings)
            return [Piece(path, form, settings, *span) for span in arrow.parquet_spans(file)]
        if form == "dqmio":
            with open_root(path) as directory:
                dqmio.require_dqmio(directory)
                held, split = (LumiSet.of_keys(keys) for keys in dqmio.lumisections(directory))
            return [Piece(path, form, settings, lumisections=held, split=split)]
        if form == "csv" and not any(map((table := text.open_csv(path)).has, run_table.PER_LUMISECTION)):
            return run_table.from_csv(table, settings)
        return [Piece(path, form, settings)]


def gathered(pieces: Sequence[Piece]) -> list[Piece]:
    """The same data, in pieces that each hold all the DQMIO records of their lumisections.

    A lumisection that several records of one dataset share goes to a piece of its own with their files, so
    only those few are held in memory to be added up.
    """
    holders: dict[tuple[str, int], list[int]] = {}
    for index, piece in enumerate(pieces):
        dataset = piece.settings.dataset(piece.path)
        for key in piece.lumisections.keys().tolist():
            holders.setdefault((dataset, key), []).append(index)
    shares: dict[tuple[int, ...], list[int]] = {}
    for (_, key), indices in holders.items():
        shares.setdefault(tuple(indices), []).append(key)
    found = [piece for piece in pieces if piece.form != "dqmio"]
    for (first, *others), keys in shares.items():
        own = LumiSet.of_keys(np.array(keys))
        piece = replace(pieces[first], runs=range(own.runs[0], own.runs[-1] + 1))
        split = own if others else own & piece.split
        paths = tuple(pieces[index].path for index in others)
        found += [replace(piece, lumisections=split, split=split, others=paths)] * bool(split)
        found += [replace(piece, lumisections=own - split, split=LumiSet())] * bool(own - split)
    return found


def read_histograms(files: FileSpecs, settings: InputSettings | None = None) -> Iterator[Histograms]:
    """All histograms of these files, in pieces, as `datacert.Certifier` takes them."""
    pieces = []
    for spec in expand(files):
        if isinstance(found := inspect(spec, settings or InputSettings()), RunTable):
            raise InputError(f"{spec}: it is a table of runs, with no lumisection column and no histograms.")
        pieces += found
    for piece in gathered(pieces):
        yield from piece.read()


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """Turn what pyarrow and the JSON parser raise for a damaged file into one message."""
    try:
        with naming(path):
            yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, RecursionError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}.") from error
        detail = (str(error).splitlines() or [""])[0][:200]
        raise InputError(f"{path}: cannot read it ({detail}). Copy it again, or leave it out.") from error


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    if is_url(path):
        from samples.io.network import RemoteFile

        with cast(BinaryIO, RemoteFile(path)) as source:
            yield source
    else:
        with Path(path).open("rb") as source:
            yield source
