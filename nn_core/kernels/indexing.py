"""Kernels that take indices, and those that find them. An index from the data is checked before its use."""

from nn_core.encoding import LANES, MAX_INTEGER, Operator, Status
from nn_core.freestanding import inline
from nn_core.kernels.elementwise import operation
from nn_core.kernels.instructions import Kernel, family, instruction
from nn_core.kernels.memory import either, load, store, transpose
from nn_core.kernels.operands import Matrix, Register, Strided, padded, row, run_of
from nn_core.kernels.primitive import Floats, Ints, Vec
from nn_core.kernels.vector import fma, if_less, splat


@instruction
def count_up(out: Matrix, count: int, start: int, step: int) -> int:
    if count and max(abs(start), abs(start + (count - 1) * step)) >= MAX_INTEGER:
        return Status.BIG_INTEGER.value
    for index in range(count):
        out.data[index] = start + index * step
    return 0


@inline
def _place(index: float, size: int) -> int:
    """-1 for an index outside the axis, or NaN."""
    if not -size <= index < size:
        return -1
    return int(index) + size if int(index) < 0 else int(index)


@instruction
def gather(
    out: Strided, x: Strided, index: Strided, size: int, pitch: int, width: int, filled: int, fill: float
) -> int:
    """The views hold each row's first float. A row's last vector spills into what is written after it."""
    for run in range(out.runs):
        to, source, indices = run_of(out, run), run_of(x, run), run_of(index, run)
        for r in range(out.rows):
            wanted, target = indices[r * index.stride], to + r * out.stride
            if filled and wanted < 0:
                for column in range(0, width, LANES):
                    store(target + column, splat(fill))
                continue
            place = _place(wanted, size)
            if place < 0:
                return Status.BAD_INDEX.value
            found = source + (r * x.stride + place * pitch)
            for column in range(0, width, LANES):
                store(target + column, load(found + column))
    return 0


@instruction
def gather_fixed(
    out: Matrix,
    x: Matrix,
    table: Ints,
    first: int,
    groups: int,
    size: int,
    rows: int,
    taps: int,
    fill: Floats,
) -> None:
    """For each group of ``size`` rows of x, ``rows`` results, from the table's ``first`` entry on."""
    for group in range(groups):
        source, places = row(x, group * size), table + first
        for r in range(group * rows, (group + 1) * rows):
            to = row(out, r)
            if x.width <= LANES:
                for tap in range(taps):
                    store(
                        to + tap * x.width, load(either(places[tap] < 0, fill, source + places[tap] * LANES))
                    )
            else:
                for tap in range(taps):
                    found = either(places[tap] < 0, fill, source + places[tap] * x.stride)
                    for column in range(0, x.width, LANES):
                        store(to + (tap * x.width + column), load(found + column))
            places = places + taps


@family
def scatter(operator: Operator) -> Kernel:
    combine = operation(operator)

    def kernel(
        updates: Strided, out: Strided, index: Strided, size: int, pitch: int, width: int, replaces: int
    ) -> int:
        for run in range(updates.runs):
            source, to, indices = run_of(updates, run), run_of(out, run), run_of(index, run)
            for r in range(updates.rows):
                place = _place(indices[r * index.stride], size)
                if place < 0:
                    return Status.BAD_INDEX.value
                target = to + (r * out.stride + place * pitch)
                for column in range(0, width, LANES):
                    value = load(source + (r * updates.stride + column))
                    store(target + column, value if replaces else combine(load(target + column), value))
        return 0

    return kernel


@instruction
def positions(out: Matrix, length: Register, x: Matrix, at_least: int) -> int:
    if x.rows > MAX_INTEGER:
        return Status.BIG_INTEGER.value
    found = 0
    for r in range(x.rows):
        found += row(x, r)[0] != 0
    missing, count = at_least - found if found or not at_least else x.rows, 0
    for r in range(x.rows):
        chosen = row(x, r)[0] != 0
        if chosen or missing > 0:
            out.data[count] = r
            count, missing = count + 1, missing - (not chosen)
    length.value[0] = count
    return 0


@inline
def _insert(keys: Floats, stride: int, places: Floats, pitch: int, k: int, key: Vec, place: int) -> None:
    """In each lane, put the item at ``place`` among the ``k`` smallest before it, without a branch."""
    last, own = min(place, k - 1), splat(place)
    held, held_place = (key, own) if place < k else (load(keys + last * stride), load(places + last * pitch))
    for rank in range(last, 0, -1):
        ahead, ahead_place = load(keys + (rank - 1) * stride), load(places + (rank - 1) * pitch)
        store(keys + rank * stride, if_less(key, ahead, ahead, if_less(key, held, key, held)))
        store(places + rank * pitch, if_less(key, ahead, ahead_place, if_less(key, held, own, held_place)))
        held, held_place = ahead, ahead_place
    store(keys, if_less(key, held, key, held))
    store(places, if_less(key, held, own, held_place))


@instruction
def top_k(
    values: Matrix, places: Matrix, x: Matrix, groups: int, size: int, k: int, pitch: int, sign: float
) -> None:
    """The smallest of ``x`` times ``sign``. The rows of all three are ``pitch`` apart."""
    for group in range(groups if k else 0):
        for column in range(0, pitch, LANES):
            first = group * k * pitch + column
            keys, found, given = (
                values.data + first,
                places.data + first,
                x.data + (group * size * pitch + column),
            )
            for place in range(size):
                _insert(keys, pitch, found, pitch, k, load(given + place * pitch) * sign, place)
            for rank in range(k):
                store(keys + rank * pitch, load(keys + rank * pitch) * sign)


@inline
def _squared(own: Vec, other: float, total: Vec) -> Vec:
    difference = own - other
    return fma(difference, difference, total)


@instruction
def nearest(out: Matrix, x: Matrix, queries: Matrix, best: Matrix, groups: int, size: int, k: int) -> None:
    """Each lane searches for one row. ``out`` has, for each rank, a padded row of all their results."""
    pitch = padded(size)
    for group in range(groups):
        points = Matrix(row(x, group * size), size, x.width, x.stride)
        for first in range(0, size, LANES):
            for column in range(0, x.width, LANES):
                to, source = queries.data + column * LANES, row(points, first) + column
                transpose(to, LANES, source, x.stride, size - first, x.width - column)
            places = out.data + (group * k * pitch + first)
            for other in range(0, size, 4):  # Four sums hide the latency of the multiply-add.
                a, b = row(points, other), row(points, min(other + 1, size - 1))
                c, d = row(points, min(other + 2, size - 1)), row(points, min(other + 3, size - 1))
                to_a = to_b = to_c = to_d = splat(0.0)
                for column in range(x.width):
                    own = load(queries.data + column * LANES)
                    to_a, to_b = _squared(own, a[column], to_a), _squared(own, b[column], to_b)
                    to_c, to_d = _squared(own, c[column], to_c), _squared(own, d[column], to_d)
                for place in range(other, min(other + 4, size)):
                    _insert(best.data, LANES, places, pitch, k, to_a, place)
                    to_a, to_b, to_c = to_b, to_c, to_d
