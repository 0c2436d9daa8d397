"""Choosing and joining columns, a vector at a time."""

from llvmlite import ir

from nn_core.encoding import LANES
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import BITS, I32, VECTOR, Code, Floats, Ints, Value, Vec, primitive
from nn_core.kernels.tile import FEATURES
from nn_core.kernels.vector import if_less


@primitive(Vec)
def _permuted(code: Code, x: Value, lanes: Value) -> Value:
    """For each lane, the value of x in the lane that ``lanes`` names."""
    b, half = code.builder, LANES // 2
    places = b.fptosi(lanes, BITS)
    if "+avx512f" in FEATURES:
        return code.call("llvm.x86.avx512.permvar.sf.512", VECTOR, x, places)
    if "+avx2" not in FEATURES:
        result, places = x, b.and_(places, BITS([LANES - 1] * LANES))
        for lane in map(I32, range(LANES)):
            result = b.insert_element(result, b.extract_element(x, b.extract_element(places, lane)), lane)
        return result

    def halves(whole: Value) -> list[Value]:
        orders = (ir.VectorType(I32, half)(list(range(first, first + half))) for first in (0, half))
        return [b.shuffle_vector(whole, whole, order) for order in orders]

    def from_half(source: Value) -> Value:
        found = (code.call("llvm.x86.avx2.permps", source.type, source, part) for part in halves(places))
        return b.shuffle_vector(*found, BITS(list(range(LANES))))

    return b.select(b.icmp_signed("<", places, BITS([half] * LANES)), *map(from_half, halves(x)))


@instruction
def move_columns(out: Matrix, x: Matrix, starts: Ints, lanes: Floats, moves: int) -> None:
    """A move has the start of a vector in ``out`` and in x, and for each lane its source, or -1 for none."""
    for r in range(out.rows):
        for move in range(moves):
            to, wanted = row(out, r) + starts[2 * move], load(lanes + move * LANES)
            found = _permuted(load(row(x, r) + starts[2 * move + 1]), wanted)
            store(to, if_less(wanted, 0.0, load(to), found))
