"""Histograms in DIALS's parquet layout."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datacert.histograms import Histograms, split_name
from nn_core.atomic import atomic_write
from samples.io.sources import FileSpec, writing

_AXES = [(f"{axis}_{part}", pa.float64()) for axis in "xy" for part in ("bin", "min", "max")]
SCHEMA = pa.schema(
    [
        ("dataset", pa.string()),
        ("me", pa.string()),
        ("run_number", pa.int64()),
        ("ls_number", pa.int64()),
        *_AXES,
        ("entries", pa.int64()),
        ("data", pa.list_(pa.float32())),
    ]
)


class Append(Protocol):
    """Write these histograms as one row group."""

    def __call__(self, histograms: Sequence[Histograms]) -> None: ...


def to_table(histograms: Iterable[Histograms]) -> pa.Table:
    """A row for each histogram of each lumisection. Maps are flattened, x fastest, to share the column."""
    return pa.concat_tables([SCHEMA.empty_table(), *map(_table, histograms)])


def _table(item: Histograms) -> pa.Table:
    (dataset, element), n = split_name(item.name), len(item)
    axes = [number for axis in item.binning.axes for number in (axis.bins, axis.low, axis.high)]
    offsets = np.arange(n + 1, dtype=np.int32) * item.binning.size
    columns = [
        pa.repeat(dataset, n),
        pa.repeat(element, n),
        item.run,
        item.lumi,
        *(np.full(n, float(number)) for number in [*axes, 0, 0, 0][:6]),
        np.nansum(item.counts, axis=1, dtype=np.float64).astype(np.int64),
        pa.ListArray.from_arrays(offsets, item.counts.ravel()),
    ]
    return pa.table(columns, schema=SCHEMA)


@contextmanager
def write_parquet(path: FileSpec, compression_level: int = 1) -> Iterator[Append]:
    """Open a file that appears when the block succeeds."""
    options = {"compression": "zstd", "compression_level": compression_level}
    with (
        writing(path),
        atomic_write(path) as temporary,
        pq.ParquetWriter(temporary, SCHEMA, **options) as writer,
    ):
        yield lambda histograms: writer.write_table(to_table(histograms))
