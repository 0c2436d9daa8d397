"""Any file of DQM data: what it is, the chunks that it is read in, and their histograms."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, cast

import pyarrow as pa
import pyarrow.parquet as pq

from datacert.conditions import RunTable
from datacert.histograms import Histograms
from nn_core.errors import InputError
from samples.dqm import arrow, dqmio, run_table, text
from samples.dqm.rows import Rows, Wanted
from samples.dqm.settings import InputSettings
from samples.io.sources import FileSpecs, expand, is_url, naming, open_root, split_tree

Form = Literal["csv", "parquet", "json", "dqmio"]
_SIGNATURES: dict[bytes, Form] = {b"root": "dqmio", b"PAR1": "parquet", b"{": "json", b"[": "json"}


@dataclass(frozen=True)
class Piece:
    """A file or, for parquet, some of its row groups. It pickles."""

    path: str
    form: Form
    settings: InputSettings
    groups: range = range(0)

    def read(self, wanted: Wanted = lambda _: True) -> Iterator[Histograms]:
        """The histograms that both the settings and the caller want, a bounded number of bins at a time."""

        def chosen(name: str) -> bool:
            return self.settings.wants(name) and wanted(name)

        with _reading(self.path):
            for rows in self._rows(self.settings.dataset(self.path), chosen):
                yield from rows.split(chosen)

    def _rows(self, dataset: str, wanted: Wanted) -> Iterator[Rows]:
        if self.form == "csv":
            yield from text.read_csv(self.path, dataset, wanted)
        elif self.form == "dqmio":
            with open_root(self.path) as directory:
                yield from dqmio.read_dqmio(directory, dataset, wanted)
        else:
            with _opened(self.path) as source:
                if self.form == "json":
                    yield from arrow.read_dials_json(source, dataset)
                else:
                    yield from arrow.read_parquet(source, self.groups, dataset)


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
            return [Piece(path, form, settings, groups) for groups in arrow.parquet_spans(file)]
        if form == "dqmio":
            with open_root(path) as directory:
                dqmio.require_dqmio(directory)
        if form == "csv" and not any(map((table := text.open_csv(path)).has, run_table.PER_LUMISECTION)):
            return run_table.from_csv(table, settings)
        return [Piece(path, form, settings)]


def read_histograms(files: FileSpecs, settings: InputSettings | None = None) -> Iterator[Histograms]:
    """All histograms of these files, in pieces, as `datacert.Certifier` takes them."""
    for spec in expand(files):
        pieces = inspect(spec, settings or InputSettings())
        if isinstance(pieces, RunTable):
            raise InputError(f"{spec}: it is a table of runs, with no lumisection column and no histograms.")
        for piece in pieces:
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
