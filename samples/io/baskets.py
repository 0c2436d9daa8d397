"""Decode a TTree branch of plain numbers straight from its baskets into flat arrays.

Once the branch, its type and its baskets are found, going on by ourselves avoids the objects that
uproot builds for each basket and the byte mask with which it strips ``std::vector`` headers, and
inflates with libdeflate, which also never writes more than a block declares.
"""

import lzma
import math
import queue
import struct
from collections.abc import Iterator
from functools import cached_property

import cramjam
import deflate
import numpy as np
import uproot
import xxhash
from numpy.typing import NDArray
from uproot.containers import AsVector
from uproot.interpretation.numerical import TruncatedNumerical

from nn_core.errors import Error, InputError
from nn_core.ragged import offsets_of
from samples.io.column import Column
from samples.io.sources import aligned
from samples.io.tree_record import BasketTable, Layout
from samples.io.unpacking import Bytes, unpack_lists, unpack_nested

MAX_BYTES = 1 << 30
_KEY = struct.Struct(">ihiIh")  # fNbytes, version, fObjlen, fDatime, fKeylen
_BASKET = struct.Struct(">iix")  # fNevBuf, fLast, flag: the last bytes of the key
_BLOCK_HEADER = 9
_VECTOR_HEADER = 6  # a byte count and a version, before the length

# A basket's payload, and where each entry starts in it (None if all are of one size).
Basket = tuple[Bytes, NDArray[np.int64] | None]


class Baskets:
    """Reads ranges of entries from one branch."""

    def __init__(
        self,
        file: uproot.ReadOnlyFile,
        table: BasketTable,
        layout: Layout,
        branch: uproot.TBranch | None = None,
        packed: TruncatedNumerical | None = None,
    ) -> None:
        self._file, self._table, self._starts = file, table, table.starts
        self._dtype, self._depth, self._header = layout.dtype, layout.depth, layout.header
        self._branch, self._packed = branch, packed
        # The next chunk usually starts inside the basket in which this one ends.
        self._unfinished: dict[int, Basket] = {}

    @classmethod
    def of(cls, branch: uproot.TBranch) -> "Baskets | None":
        """A reader for the branch, or None if it is of a kind to leave to uproot."""
        try:
            kind = branch.interpretation
        except Exception as error:  # No data have been read yet, so this is no sign of damage.
            raise NotImplementedError(f"uproot {uproot.__version__} does not know its type") from error
        depth = header = 0
        if type(kind) is uproot.AsJagged:
            kind, depth, header = kind.content, 1, kind.header_bytes
        dtype = kind.from_dtype if type(kind) is uproot.AsDtype else None
        if type(kind) is uproot.AsObjects and type(outer := kind.model) is AsVector and outer.header:
            inner = outer.values
            if type(inner) is AsVector and not inner.header and isinstance(inner.values, np.dtype):
                dtype, depth, header = inner.values, 2, _VECTOR_HEADER
        if branch.embedded_baskets:
            return None
        seeks, sizes = branch.member("fBasketSeek"), branch.member("fBasketBytes")
        table = BasketTable(branch.name, np.asarray(branch.entry_offsets), seeks, sizes)
        if depth and isinstance(kind, TruncatedNumerical):  # Float16_t or Double32_t
            packed = np.dtype((np.uint8, (kind.itemsize * math.prod(kind.to_dims),)))
            return cls(branch.file, table, Layout(packed, depth, header), branch, kind)
        if dtype is None or dtype.base.kind not in "biuf":
            return None
        return cls(branch.file, table, Layout(dtype, depth, header), branch)

    def read(self, start: int, stop: int) -> Column:
        """The entries from `start` up to `stop`, in the machine's byte order."""
        if stop > self._starts[-1]:
            raise ValueError(f"it has {self._starts[-1]} entries, fewer than its tree")
        first = int(np.searchsorted(self._starts, start, "right")) - 1
        numbers = range(first, int(np.searchsorted(self._starts, stop)) if stop > start else first)
        size = self._dtype.itemsize
        pieces = [np.empty(0, np.uint8)]
        offsets = np.zeros(stop - start + 1 if self._depth else 1, np.int64)
        inner_counts = [np.zeros(1, np.int64)]
        for number, (data, bounds) in zip(numbers, self._baskets(numbers, stop), strict=True):
            origin, end = self._starts[number : number + 2].tolist()
            low, high = max(start, origin) - origin, min(stop, end) - origin
            if self._depth and bounds is None and self._counter:
                bounds = offsets_of(self._counter.read(origin, end).values) * size
            if self._depth == 0:
                piece, sound = data[low * size : high * size], len(data) == (end - origin) * size
            elif bounds is None or len(bounds) != end - origin + 1:
                raise ValueError("a basket lacks its table of entries")
            else:
                filled = offsets[origin + low - start : origin + high - start + 1]
                if self._depth == 1:
                    piece, sound = unpack_lists(data, bounds[low : high + 1], self._header, size, filled)
                else:
                    piece, counts, sound = unpack_nested(
                        data, bounds[low : high + 1], self._header, size, filled
                    )
                    inner_counts.append(counts)
            if not sound:
                raise ValueError("a basket does not hold the entries that it should")
            pieces.append(piece)
        stored = self._dtype.base
        values = np.concatenate([piece.view(stored) for piece in pieces], dtype=stored.newbyteorder("="))
        levels = (offsets, np.concatenate(inner_counts).cumsum())
        if self._packed:
            return Column(
                self._packed.basket_array(values, None, None, self._branch, {}, 0, None, {}), levels[:1]
            )
        return Column(values.reshape(-1, *self._dtype.shape), levels[: self._depth])

    @cached_property
    def _counter(self) -> "Baskets | None":
        """With ROOT's kGenerateOffsetMap, only the branch of counts says where the entries start."""
        counts = None if self._branch is None else self._branch.count_branch
        return None if counts is None else Baskets.of(aligned(counts))

    def _baskets(self, numbers: range, stop: int) -> Iterator[Basket]:
        kept, self._unfinished = self._unfinished, {}
        seeks, sizes = self._table.seeks, self._table.sizes
        ranges = [(int(seeks[n]), int(seeks[n]) + int(sizes[n])) for n in numbers if n not in kept]
        chunks = self._file.source.chunks(ranges, queue.SimpleQueue()) if ranges else []
        records = [memoryview(chunk.raw_data) for chunk in chunks]
        if sum(_KEY.unpack_from(record)[2] for record in records) > MAX_BYTES:
            raise InputError(
                f"{self._file.file_path}: one chunk of {self._table.name} would decompress to more"
                f" than the limit of {MAX_BYTES >> 30} GB. Write the file with smaller baskets."
            )
        unread = iter(records)
        for number in numbers:
            basket = kept.get(number) or _basket(next(unread))
            if self._starts[number + 1] > stop:
                self._unfinished = {number: basket}
            yield basket


def _basket(record: memoryview) -> Basket:
    stored, _, size, _, key_size = _KEY.unpack_from(record)
    entries, last = _BASKET.unpack_from(record, key_size - _BASKET.size)
    body = record[key_size:stored]
    # Always writable, since a read-only array would need the kernels compiled a second time.
    raw = np.array(body) if len(body) == size else _inflated(body, size)
    border = last - key_size
    if border == size:
        return raw, None
    bounds = np.subtract(np.frombuffer(raw, ">i4", entries + 1, border + 4), key_size, dtype=np.int64)
    bounds[-1] = border
    return raw[:border], bounds


def _inflated(body: memoryview, size: int) -> Bytes:
    blocks = []
    while body:
        packed, unpacked = int.from_bytes(body[3:6], "little"), int.from_bytes(body[6:9], "little")
        size -= unpacked
        if size < 0 or not packed:
            raise ValueError("a basket's compressed blocks do not add up")
        block = _block(bytes(body[:2]), body[_BLOCK_HEADER : _BLOCK_HEADER + packed], unpacked)
        if len(block) != unpacked:
            raise ValueError("a compressed block is shorter than it declares")
        blocks.append(block)
        body = body[_BLOCK_HEADER + packed :]
    if size:
        raise ValueError("a basket is shorter than it declares")
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _block(algorithm: bytes, data: memoryview, size: int) -> Bytes:
    if algorithm == b"ZL":
        return np.frombuffer(deflate.zlib_decompress(data, size), np.uint8)
    if algorithm == b"XZ":
        return np.frombuffer(bytearray(lzma.LZMADecompressor().decompress(data, size + 1)), np.uint8)
    block = np.empty(size, np.uint8)
    if algorithm == b"ZS":
        return block[: cramjam.zstd.decompress_into(data, block)]
    if algorithm == b"CS":
        raise NotImplementedError("the compression of ROOT 3")
    if algorithm != b"L4":
        raise ValueError(f"unknown compression {algorithm!r}")
    if xxhash.xxh64(data[8:]).digest() != data[:8]:
        raise ValueError("a compressed block fails its checksum")
    try:
        return block[: cramjam.lz4.decompress_block_into(data[8:], block, size)]
    except Exception as error:
        if tuple(map(int, cramjam.__version__.split(".")[:2])) < (2, 11):
            raise Error(f"LZ4 needs cramjam 2.11, and this is {cramjam.__version__}. Upgrade it.") from error
        raise
