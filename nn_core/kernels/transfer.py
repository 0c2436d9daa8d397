"""Moving objects between the caller's arrays and the block."""

import math

from nn_core.encoding import MAX_INTEGER, Element, Status
from nn_core.freestanding import inline
from nn_core.kernels.instructions import Kernel, family, instruction
from nn_core.kernels.memory import copy, copy_padded, is_null, item_reader
from nn_core.kernels.operands import (
    Buffer,
    Layout,
    Lists,
    Matrix,
    Members,
    Register,
    Strided,
    kept,
    list_of,
    row,
    step,
)
from nn_core.kernels.primitive import Floats, Ints


@instruction
def read_rows(out: Matrix, source: Buffer, members: Members) -> None:
    for b in range(members.size):
        copy_padded(row(out, b), source.data + (members.ids[b] & source.mask) * out.width, out.width)


@instruction
def write_rows(to: Buffer, x: Strided, members: Members) -> None:
    for b in range(members.size):
        if x.width == 1:
            to.data[members.ids[b] & to.mask] = x.data[b * x.stride]
        else:
            copy(to.data + (members.ids[b] & to.mask) * x.width, x.data + b * x.stride, x.width)


@instruction
def arrange(layout: Layout, source: Buffer, members: Members) -> None:
    for b in range(members.size):
        layout.length[b] = kept(source, members.ids[b])
    rank(layout, members.size)


@inline
def rank(layout: Layout, objects: int) -> None:
    """Rank the block's objects by falling length, with a counting sort."""
    length, start = layout.length, layout.start
    longest = 0
    for b in range(objects):
        longest = max(longest, length[b])
    for t in range(longest + 1):
        start[t] = 0
    for b in range(objects):
        start[length[b]] += 1
    longer = 0
    for t in range(longest, -1, -1):
        start[t], longer = longer, longer + start[t]
    for b in range(objects):
        layout.rank[b] = start[length[b]]
        start[length[b]] += 1
    # start[t] now counts the objects with at least t steps, which are the rows of step t - 1.
    start[0] = 0
    for t in range(longest):
        start[t + 1] += start[t]
    layout.totals[0], layout.totals[1] = start[longest], longest


@inline
def insert(order: Ints, held: int, index: int, keys: Floats, stride: int) -> None:
    """Add a step to those that are ``held`` by falling key. That is quickest if they come in order."""
    key, place = keys[index * stride], held
    while place > 0:
        ahead = keys[order[place - 1] * stride]
        if key <= ahead or not ahead < math.inf:  # NaN ranks as infinity does, on either side.
            break
        order[place] = order[place - 1]
        place -= 1
    order[place] = index


@instruction
def read_steps(out: Matrix, source: Buffer, layout: Layout, members: Members, key: int) -> None:
    for b in range(members.size):
        first, stop = source.offsets[members.ids[b]], source.offsets[members.ids[b] + 1]
        steps = source.data + first * out.width
        for index in range(stop - first if key >= 0 else 0):
            insert(layout.spare, min(index, layout.length[b]), index, steps + key, out.width)
        for t in range(layout.length[b]):
            place = layout.spare[t] if key >= 0 else t
            copy_padded(step(out, layout, b, t), steps + place * out.width, out.width)


@instruction
def write_steps(to: Buffer, x: Matrix, layout: Layout, members: Members, written: Register) -> int:
    if x.rows and is_null(to.data):
        return Status.NULL_POINTER.value
    for b in range(members.size):
        for t in range(layout.length[b]):
            copy(to.data + written.value[0] * x.width, step(x, layout, b, t), x.width)
            written.value[0] += 1
    return 0


@instruction
def append_rows(to: Buffer, x: Matrix, written: Register) -> int:
    if x.rows and is_null(to.data):
        return Status.NULL_POINTER.value
    for r in range(x.rows):
        copy(to.data + (written.value[0] + r) * x.width, row(x, r), x.width)
    written.value[0] += x.rows
    return 0


@family
def read_tensor(element: Element) -> Kernel:
    item = item_reader(element.name.lower())
    as_it_is, is_whole = element == Element.FLOAT32, element != Element.FLOAT64

    def read(out: Matrix, source: Buffer, members: Members, items: int) -> int:
        for b in range(members.size):
            to, first = out.data + b * items, members.ids[b] * items
            if as_it_is:
                copy(to, source.data + first, items)
                continue
            for index in range(items):
                to[index] = value = item(source.data, first + index)
                if is_whole and abs(value) >= MAX_INTEGER:
                    return Status.BIG_INTEGER.value
        return 0

    return read


@instruction
def deal(lists: Lists, selector: Matrix, members: Members, targets: Ints, categories: int) -> None:
    """Add each object to the list of its category. The last target takes those that have none."""
    for b in range(members.size):
        value = row(selector, b)[0]
        known = 0 <= value < categories and int(value) == value
        chosen = list_of(lists, targets[int(value) if known else categories])
        chosen[0] += 1
        chosen[chosen[0]] = members.ids[b]
