"""Tables with a list of bins in each row: DIALS and dqmiotools parquet, and pages of DIALS JSON."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from datacert.histograms import MAX_BINS
from nn_core.errors import InputError
from nn_core.ragged import offsets_of
from samples.dqm.rows import ANY_RUN, AXES, BLOCK_VALUES, COLUMNS, NOT_HISTOGRAMS, Rows, full_name
from samples.io.numerals import is_plain

PIECE_VALUES = 10_000_000
"""About how many bins make one chunk of a job. The records of more would not reuse the same memory."""

_PUNCTUATION = str.maketrans("[](){},;", " " * 8)
_NUMPY_WORDS = re.compile(r"np\.\w+|array|dtype=\w+")


def known_columns(names: Sequence[str]) -> dict[str, str]:
    """By our name, the file's name for each column that we know."""
    given = {name.strip().casefold().replace(" ", "_"): name for name in reversed(names)}
    spellings = {ours: [s.casefold() for s in (ours, *others)] for ours, others in COLUMNS.items()}
    return {ours: given[s] for ours, choices in spellings.items() for s in reversed(choices) if s in given}


def require_columns(known: Collection[str], found: Sequence[str]) -> None:
    """Refuse a table that lacks what places and describes a histogram."""
    absent = [name for name in ("run", "lumi", "hname", *AXES[:3]) if name not in known]
    lacking = [" or ".join((name, *COLUMNS[name][:2])) for name in absent]
    if lacking := lacking + ["histo or data"] * ("histo" not in known and "data" not in known):
        raise InputError(f"it lacks the column {'; '.join(lacking)}. Found {', '.join(found[:20])}.")


def parse_lists(
    cells: Sequence[str], fault: Callable[[int, str], InputError] = lambda _, message: InputError(message)
) -> tuple[pa.Array, NDArray[np.bool_]]:
    """Lists written by Python, JSON or NumPy (``[ 1.  2. ]``), flattened; and which of them were nested."""
    bare = [(_NUMPY_WORDS.sub("", cell) if "a" in cell or "p" in cell else cell) for cell in cells]
    nested = np.array([cell.count("[") > 1 for cell in cells], bool)
    texts = pa.array([cell.translate(_PUNCTUATION).strip() or None for cell in bare], pa.large_string())
    words = pc.ascii_split_whitespace(texts)
    try:
        return words.cast(pa.list_(pa.float32())), nested
    except pa.ArrowInvalid:
        for row, cell in enumerate(words):
            if "..." in cells[row]:
                raise fault(row, "NumPy shortened the list of bins with '...'. Save it as parquet.") from None
            if wrong := [word for word in cell.as_py() or () if not is_plain(word) and word != "nan"]:
                raise fault(row, f"the list of bins holds {wrong[0]!r:.40}, which is not a number.") from None
        raise


def _to_numpy(column: pa.Array | pa.ChunkedArray, missing: int | None = None) -> NDArray[Any]:
    """Arrow's own conversion imports pandas, which takes longer than reading a small file."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if column.null_count and missing is not None:
        column = column.fill_null(missing)
    plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if plain and len(column) and not column.null_count:
        return np.from_dlpack(column)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def flattened(bins: pa.Array) -> tuple[NDArray[np.number], NDArray[np.int64], bool]:
    """All values of a column of lists, where each row starts, and whether the lists were nested."""
    offsets, depth = np.arange(len(bins) + 1), 0
    while hasattr(bins.type, "value_type"):
        lengths = _to_numpy(pc.list_value_length(bins), 0)
        offsets, bins, depth = offsets_of(lengths)[offsets], bins.flatten(), depth + 1
    values = _to_numpy(bins.cast(pa.float32()) if pa.types.is_null(bins.type) else bins)
    if values.dtype.kind not in "fiu" or not depth:
        raise InputError(f"its bins are of type {bins.type}; expected lists of numbers.")
    return values, offsets, depth > 1


def to_rows(table: pa.Table, dataset: str) -> Rows:
    """From a table whose columns bear our names. `dataset` is for a table that names none."""
    column = table["histo" if "histo" in table.column_names else "data"]
    bins = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    nested = np.zeros(len(table), bool)
    if pa.types.is_string(bins.type) or pa.types.is_large_string(bins.type):
        bins, nested = parse_lists(bins.fill_null("").to_pylist())
    values, offsets, deep = flattened(bins)

    elements, element = _categories(table["hname"])
    datasets, which = _categories(table["dataset"]) if "dataset" in table.column_names else ([dataset], 0)
    name = element + which * len(elements)
    if "metype" in table.column_names:
        name = np.where(np.isin(_numbers(table, "metype"), NOT_HISTOGRAMS), -1, name)
    return Rows(
        names=[full_name(prefix, text) for prefix in datasets for text in elements],
        name=name,
        run=_integers(table, "run"),
        lumi=_integers(table, "lumi"),
        axes=[_numbers(table, key) for key in AXES],
        values=values,
        offsets=offsets,
        y_fastest=~(nested | deep) & ("histo" in table.column_names),
    ).without_3d(_numbers(table, "metype"))


def _numbers(table: pa.Table, name: str) -> NDArray[np.float64]:
    if name not in table.column_names:
        return np.zeros(len(table))
    return _to_numpy(table[name].cast(pa.float64(), safe=False))


def _integers(table: pa.Table, name: str) -> NDArray[np.int64]:
    if pa.types.is_signed_integer(table[name].type) and not table[name].null_count:
        return np.asarray(_to_numpy(table[name]), np.int64)
    numbers = _numbers(table, name)
    if not ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)).all():
        raise InputError("a run or lumisection number is missing, or is not a whole number.")
    return numbers.astype(np.int64)


def _categories(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int64]]:
    coded = column.dictionary_encode(null_encoding="mask").combine_chunks()
    texts = [str(text) for text in coded.dictionary.to_pylist()]
    codes = _to_numpy(coded.indices, len(texts)).astype(np.int64)
    return texts + [""] * bool(coded.null_count), codes


def _sizes(file: pq.ParquetFile, group: int, known: Mapping[str, str]) -> tuple[int, float]:
    """The bins in a row group, and in its largest row, from the file's metadata."""
    metadata = file.metadata.row_group(group)
    columns = {metadata.column(i).path_in_schema: metadata.column(i) for i in range(metadata.num_columns)}
    values = max(max(column.num_values, column.total_uncompressed_size // 8) for column in columns.values())
    mean = values / max(metadata.num_rows, 1)
    if mean > 10 * MAX_BINS:
        raise InputError(
            f"its rows hold {mean:,.0f} values each, which is past the limit of {MAX_BINS:,} bins."
        )
    largest = 1.0
    for key in ("Xbins", "Ybins"):
        statistics = getattr(columns.get(known.get(key, "")), "statistics", None)
        if statistics is not None and isinstance(statistics.max, int | float):
            largest *= max(statistics.max, 1)
    return values, max(largest, mean, 1)


def parquet_spans(file: pq.ParquetFile) -> list[tuple[range, range]]:
    """The row groups of each chunk of a job, and the run numbers that they can hold."""
    known = known_columns(file.schema_arrow.names)
    require_columns(known, file.schema_arrow.names)
    starts, held = [0], 0
    for group in range(file.num_row_groups):
        if held >= PIECE_VALUES:
            starts.append(group)
            held = 0
        held += _sizes(file, group, known)[0]
    spans = map(range, starts, [*starts[1:], file.num_row_groups])
    return [(groups, _runs_in(file, groups, known["run"])) for groups in spans]


def _runs_in(file: pq.ParquetFile, groups: range, name: str) -> range:
    column, ends = [file.schema.column(i).path for i in range(len(file.schema))], []
    for group in groups if name in column else ():
        statistics = file.metadata.row_group(group).column(column.index(name)).statistics
        if statistics is None or not statistics.has_min_max or not isinstance(statistics.min, int):
            return ANY_RUN
        ends += [statistics.min, statistics.max]
    return range(min(ends), max(ends) + 1) if ends else ANY_RUN


def read_parquet(source: BinaryIO, groups: range, dataset: str) -> Iterator[Rows]:
    """Stream these row groups, however large each is."""
    names = pq.read_schema(source).names
    known = known_columns(names)
    texts = [known[key] for key in ("hname", "dataset") if key in known]
    file = pq.ParquetFile(source, read_dictionary=texts, buffer_size=1 << 20, pre_buffer=False)
    for group in groups:
        _, largest = _sizes(file, group, known)
        # Batches are small enough for the largest histogram, and are gathered until a block is full.
        size = int(max(BLOCK_VALUES // largest, 1))
        batches = file.iter_batches(size, [group], list(known.values()), use_threads=False)
        held, size_held, remaining = [], 0, file.metadata.row_group(group).num_rows
        for batch in batches:
            held.append(batch)
            remaining, size_held = remaining - len(batch), size_held + batch.get_total_buffer_size()
            if not remaining or size_held > 2 * BLOCK_VALUES:
                table = pa.Table.from_batches(held).select(list(known.values())).rename_columns(list(known))
                held, size_held = [], 0
                yield to_rows(table, dataset)


def read_dials_json(source: BinaryIO, dataset: str) -> Iterator[Rows]:
    """A page of the DIALS service, or the list of its ``results``."""
    page = json.loads(source.read().decode("utf-8-sig"))
    results = page.get("results") if isinstance(page, dict) else page
    if not isinstance(results, list) or not all(isinstance(row, dict) for row in results):
        raise InputError("it holds no DIALS `results`. A lumi JSON goes with --golden or --dcs.")
    # Each dimension has its own type of list, and 1D rows have no y axis.
    for flat in (True, False):
        rows = [row for row in results if (not row.get("y_bin")) == flat]
        if rows:
            known = known_columns(list(rows[0]))
            require_columns(known, list(rows[0]))
            yield to_rows(
                pa.table({ours: [row.get(key) for row in rows] for ours, key in known.items()}), dataset
            )
