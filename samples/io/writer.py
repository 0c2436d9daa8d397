"""The one writer of tables: a TTree, or parquet if the name says so. It appears whole or not at all."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import awkward as ak
import numpy as np
import uproot
from numpy.typing import NDArray

from nn_core.errors import InputError
from samples.io.outputs import output_file
from samples.io.sources import INPUTS_TREE, FileSpec, open_root

if TYPE_CHECKING:
    import pyarrow.parquet

FORMAT_VERSION = 2
Columns = Mapping[str, NDArray[Any] | ak.Array]
Compression = Literal["zstd", "zlib", "lzma"]
_CODECS = {"zstd": uproot.ZSTD(1), "zlib": uproot.ZLIB(1), "lzma": uproot.LZMA(9)}


class _Backend(Protocol):
    def append(self, table: Columns) -> None: ...
    def close(self) -> None: ...


class _Root:
    def __init__(self, path: Path, separator: str, compression: Compression, about: dict[str, Any]) -> None:
        self._handle = path.open("w+b")
        self._file = uproot.recreate(self._handle, compression=_CODECS[compression])
        self._file["hltml"] = json.dumps(about)
        if about["file_ids"]:
            # hadd joins trees, but keeps each file's string apart.
            inputs = self._file.mktree(INPUTS_TREE, {"file_id": np.int64, "path": "string"})
            inputs.extend({"file_id": np.array(about["file_ids"], np.int64), "path": about["inputs"]})
        self._name, self._separator = about["tree"], separator
        self._tree: uproot.WritableTree | None = None

    def append(self, table: Columns) -> None:
        if self._tree is None:
            # Assigning to the directory would make an RNTuple, which cannot be a friend tree.
            self._tree = self._file.mktree(
                self._name,
                {name: _type_of(array) for name, array in table.items()},
                field_name=lambda outer, inner: f"{outer}{self._separator}{inner}" if outer else inner,
                initial_basket_capacity=10,
                resize_factor=4,
            )
        if len(next(iter(table.values()))):
            self._tree.extend(dict(table))

    def close(self) -> None:
        with self._handle:
            self._file.close()


class _Parquet:
    def __init__(self, path: Path, about: str) -> None:
        self._path, self._about = path, about
        self._writer: pyarrow.parquet.ParquetWriter | None = None

    def append(self, table: Columns) -> None:
        import pyarrow.parquet

        arrow = ak.to_arrow_table(ak.Array(dict(table)), extensionarray=False)
        if self._writer is None:
            schema = arrow.schema.with_metadata({"hltml": self._about})
            self._writer = pyarrow.parquet.ParquetWriter(
                self._path, schema, compression="zstd", use_dictionary=False
            )
        self._writer.write_table(arrow)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _type_of(array: NDArray[Any] | ak.Array) -> object:
    return np.dtype((array.dtype, array.shape[1:])) if isinstance(array, np.ndarray) else array.type.content


class TreeWriter:
    """Takes tables of the same columns, one after another."""

    def __init__(self, path: Path, backend: _Backend, least_rows: int) -> None:
        self._path, self._backend, self._least_rows = path, backend, least_rows
        self._columns: list[str] | None = None
        self._waiting: list[Columns] = []
        self.entries = self._written = 0

    def append(self, table: Columns) -> None:
        """Add entries: arrays of one length, by name. A jagged record shares one counter branch."""
        self._columns = self._columns or list(table)
        if odd := set(table) ^ set(self._columns):
            raise InputError(
                f"{self._path}: only some of the inputs give {', '.join(sorted(odd))}, so they cannot"
                " share one output. Run the two kinds of file separately."
            )
        self._waiting.append({name: table[name] for name in self._columns})
        self.entries += len(table[self._columns[0]])
        if self.entries - self._written >= self._least_rows or not self._written:
            self.flush()

    def flush(self) -> None:
        """Write the tables that are waiting, as one."""
        if waiting := self._waiting:
            self._waiting, self._written = [], self.entries
            joined = {name: [table[name] for table in waiting] for name in waiting[0]}
            self._backend.append({n: np.concatenate(p) if p[1:] else p[0] for n, p in joined.items()})


@contextmanager
def write_tree(
    path: FileSpec,
    tree: str,
    *,
    separator: str = ".",
    compression: Compression = "zstd",
    inputs: Sequence[str] = (),
    file_ids: Sequence[int] = (),
    overwrite: bool = False,
    least_rows: int = 0,
) -> Iterator[TreeWriter]:
    """Write a table in pieces.

    Parameters
    ----------
    path
        Ends in ``.root`` or ``.parquet``.
    separator
        Joins a record's name to those of its fields in a TTree.
    inputs
        The files that the entries come from. They are stored, with the format version, as JSON under
        the name ``hltml``: a TObjString, or parquet metadata.
    file_ids
        A number for each input that no other file has. A ROOT file also lists both in `INPUTS_TREE`.
    overwrite
        Replace even a file that is not an earlier output with this `tree`.
    least_rows
        Smaller tables are joined, since tiny baskets are slow to write and to read.
    """
    final = Path(path)
    suffix = final.suffix.lower()
    if suffix not in (".root", ".parquet") or final.is_dir():
        raise InputError(f"{final}: the output must be a file whose name ends in .root or .parquet.")
    about = {"format_version": FORMAT_VERSION, "tree": tree, "inputs": [*inputs], "file_ids": [*file_ids]}
    recognise = _is_earlier_root if suffix == ".root" else _is_earlier_parquet
    with output_file(final, partial(recognise, tree), overwrite) as temporary:
        backend: _Backend = (
            _Root(temporary, separator, compression, about)
            if suffix == ".root"
            else _Parquet(temporary, json.dumps(about))
        )
        try:
            yield (writer := TreeWriter(final, backend, least_rows))
            writer.flush()
        finally:
            backend.close()


def _is_earlier_root(tree: str, path: Path) -> bool:
    """A file that has been merged or added to has further keys, and is the user's."""
    try:
        with open_root(path) as directory:
            return {*directory.keys()} - {f"{INPUTS_TREE};1"} == {"hltml;1", f"{tree};1"}
    except InputError:
        return False


def _is_earlier_parquet(tree: str, path: Path) -> bool:
    import pyarrow.parquet

    try:
        schema = pyarrow.parquet.read_schema(path)
        about = json.loads(schema.metadata[b"hltml"])
        if about["format_version"] == 1:  # which did not name its tree
            scores, simulated = (
                "jets" if "jet" in schema.names else "taus",
                "events" if about["inputs"] else "tree",
            )
            return tree == (scores if "file" in schema.names else simulated)
        return bool(about["tree"] == tree)
    except (OSError, ValueError, LookupError, TypeError):
        return False
