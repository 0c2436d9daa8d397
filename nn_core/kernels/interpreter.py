"""The one native entry point: it checks a call, and runs a program chunk by chunk and block by block.

Python and compiled models both call `run`. It allocates nothing and keeps nothing between calls.
"""

from nn_core.encoding import ACROSS_TILE, LANES, Status
from nn_core.freestanding import freestanding_kernel, inline, subroutine
from nn_core.kernels import arguments as at
from nn_core.kernels.instructions import execute
from nn_core.kernels.memory import as_ints, count_from, floats_at, ints_at
from nn_core.kernels.operands import CHUNK, LIST_SIZE, Lists, list_of
from nn_core.kernels.primitive import Ints

# A model is three addresses: those of its program, of its constants and of its instructions' addresses.
MODEL_WORDS = 3
# A program is these words, a record for each input, a word for each output, and the stages.
WORDS, CONSTANTS_BYTES, INSTRUCTIONS, REGISTERS, LISTS, LISTS_BYTES, CAPACITY = range(7)
INPUTS, OUTPUTS, HEADER = range(7, 10)
# An input's record: the most steps that are used, or 0 if it is no sequence; whether its shape is needed;
# and its rank. Its axes follow, each a size or one of the two marks.
LIMIT, NEEDS_SHAPE, RANK, RECORD = range(4)
# A stage is these words and its instructions. It serves the objects of one list, in blocks of up to BLOCK.
# Two stages may share a list: the one that is ACROSS takes whole tiles, of which the last may lack SPARE
# objects, and the other takes the rest. A stage that has its list to itself has a SPARE of -CHUNK.
LENGTH, SERVED, SPARE, ACROSS, BLOCK, STAGE_HEADER = range(6)
FREE_AXIS, OBJECTS_AXIS = -1, -2
ALIGNMENT = 64
_ABSURD = 2**40


@inline
def _offsets_status(given: Ints, objects: int, limit: int, capacity: int) -> int:
    if not given[1]:
        return Status.NULL_POINTER.value
    offsets, longest = ints_at(given[1], objects + 1), 0
    for index in range(objects):
        if not 0 <= offsets[index] <= offsets[index + 1] < _ABSURD:
            return Status.BAD_OFFSETS.value
        longest = max(longest, offsets[index + 1] - offsets[index])
    if longest and not given[0]:
        return Status.NULL_POINTER.value
    return Status.TOO_LONG.value if min(longest, limit) > capacity else 0


@inline
def _shape_status(given: Ints, objects: int, record: Ints, capacity: int) -> int:
    if not given[2]:
        return Status.NULL_POINTER.value if record[NEEDS_SHAPE] or not given[0] else 0
    shape, empty = ints_at(given[2], record[RANK]), False
    for axis in range(record[RANK]):
        size, wanted = shape[axis], record[RECORD + axis]
        if size < 0 or (wanted != FREE_AXIS and size != (objects if wanted == OBJECTS_AXIS else wanted)):
            return Status.BAD_SHAPE.value
        if wanted == FREE_AXIS and size > capacity:
            return Status.TOO_LONG.value
        empty |= size == 0
    return 0 if given[0] or empty else Status.NULL_POINTER.value


@inline
def _checked(program: Ints, objects: int, inputs: int, outputs: int) -> tuple[int, Ints]:
    """The status of the arguments, and the first stage. An output's word says whether it can be empty."""
    record = program + HEADER
    for index in range(program[INPUTS]):
        given = ints_at(inputs + 8 * at.INPUT_WORDS * index, at.INPUT_WORDS)
        if record[LIMIT]:
            status = _offsets_status(given, objects, record[LIMIT], program[CAPACITY])
        else:
            status = _shape_status(given, objects, record, program[CAPACITY])
        if status:
            return status, record
        record = record + (RECORD + record[RANK])
    for index in range(program[OUTPUTS]):
        if not record[index] and not ints_at(outputs, program[OUTPUTS])[index]:
            return Status.NULL_POINTER.value, record
    return 0, record + program[OUTPUTS]


@inline
def _fitting(program: Ints, registers: Ints, ids: Ints, size: int) -> int:
    """How many of these objects make the next block."""
    record = program + HEADER
    for index in range(program[INPUTS] if size > 1 else 0):
        if record[LIMIT]:
            given = ints_at(registers[at.INPUTS] + 8 * at.INPUT_WORDS * index, at.INPUT_WORDS)
            offsets, rows = ints_at(given[1], registers[at.CALL_SIZE] + 1), 0
            for b in range(size):
                rows += min(offsets[ids[b] + 1] - offsets[ids[b]], record[LIMIT])
                if rows > program[CAPACITY]:
                    size = b
                    break
        record = record + (RECORD + record[RANK])
    return size


@subroutine
def _run_stage(program: Ints, stage: Ints, instructions: Ints, registers: Ints, lists: Lists) -> int:
    """An instruction is its number, its length, and its arguments."""
    served = list_of(lists, stage[SERVED])
    tiled = min(max(served[0] + stage[SPARE], 0) & -ACROSS_TILE, served[0])
    done, stop = (0, tiled) if stage[ACROSS] else (tiled, served[0])
    while done < stop:
        size = min(stop - done, stage[BLOCK])
        if not stage[ACROSS]:  # That reads no sequence.
            size = _fitting(program, registers, served + (1 + done), size)
        registers[at.BLOCK_SIZE] = size
        registers[at.BLOCK_IDS] = registers[at.LISTS] + 8 * (stage[SERVED] * LIST_SIZE + 1 + done)
        place = STAGE_HEADER
        while place < stage[LENGTH]:
            result = execute(instructions[stage[place]], registers, stage + (place + 2))
            if result > 0:
                return result
            place += result if result else stage[place + 1]
        done += size
    return 0


@freestanding_kernel
def run(model: int, objects: int, inputs: int, outputs: int, workspace: int) -> int:
    """Score some objects, and return a `Status`. The other arguments are addresses, as in the C interface."""
    if not 0 < objects < _ABSURD:
        return Status.BAD_COUNT.value if objects else 0
    if not (inputs and outputs and workspace):
        return Status.NULL_POINTER.value
    parts = ints_at(model, MODEL_WORDS)
    program = ints_at(parts[0], ints_at(parts[0], 1)[WORDS])
    status, stages = _checked(program, objects, inputs, outputs)
    if status:
        return status

    workspace = (workspace + ALIGNMENT - 1) & -ALIGNMENT
    registers = ints_at(workspace, program[REGISTERS])
    for index in range(at.FIRST_FREE, program[REGISTERS]):
        registers[index] = 0
    registers[at.ONE], registers[at.CALL_SIZE], registers[at.CAPACITY] = 1, objects, program[CAPACITY]
    registers[at.WORKSPACE], registers[at.INPUTS], registers[at.OUTPUTS] = workspace, inputs, outputs
    registers[at.CONSTANTS], registers[at.CONSTANTS_BYTES] = parts[1], program[CONSTANTS_BYTES]
    registers[at.LISTS], registers[at.LISTS_BYTES] = workspace + program[LISTS], program[LISTS_BYTES]
    lists = Lists(as_ints(floats_at(registers[at.LISTS], registers[at.LISTS_BYTES])))
    instructions = ints_at(parts[2], program[INSTRUCTIONS])

    for first in range(0, objects, CHUNK):
        for index in range(program[LISTS_BYTES] // (8 * LIST_SIZE)):
            list_of(lists, index)[0] = 0
        everyone = list_of(lists, 0)
        everyone[0] = min(CHUNK, objects - first)
        for index in range(0, everyone[0], LANES):
            count_from(everyone + (1 + index), first + index)
        stage = stages
        while stage[LENGTH]:  # A length of 0 ends the program.
            if list_of(lists, stage[SERVED])[0]:
                status = _run_stage(program, stage, instructions, registers, lists)
            if status:
                return status
            stage = stage + stage[LENGTH]
    return 0
