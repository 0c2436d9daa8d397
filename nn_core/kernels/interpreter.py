"""The one native entry point: it runs a program over a batch, chunk by chunk and block by block."""

from nn_core.jit import inline, kernel
from nn_core.kernels.instructions import Machine, buffer, execute
from nn_core.kernels.memory import as_ints, floats_at
from nn_core.kernels.operands import BLOCK, CHUNK, Lists, Members, kept, list_of
from nn_core.kernels.primitive import Ints

# A call is described by a table of words: these three, then an address and a size in bytes for each of the
# five regions, and then the buffers.
OBJECTS, CAPACITY, SEQUENCES, PROGRAM, CONSTANTS, SCRATCH, LAYOUTS, LISTS, BUFFERS = (
    0,
    1,
    2,
    3,
    5,
    7,
    9,
    11,
    13,
)


@inline
def _fitting(machine: Machine, sequences: int, ids: Ints, waiting: int) -> int:
    """How many of the waiting objects make the next block. The first buffers are the sequence inputs."""
    size = min(waiting, BLOCK)
    for index in range(sequences):
        source, rows = buffer(machine, index), 0
        for b in range(size):
            rows += kept(source, ids[b])
            if rows > machine.capacity:
                size = b
                break
    return size


@kernel
def run(address: int, size: int) -> None:
    """Run the call whose table is at this address.

    A program is a series of stages, each made of its length in words, the number of the list whose objects
    it serves, and its instructions. A length of 0 ends it.
    """
    call = as_ints(floats_at(address, size))
    program = as_ints(floats_at(call[PROGRAM], call[PROGRAM + 1]))
    machine = Machine(
        floats_at(call[CONSTANTS], call[CONSTANTS + 1]),
        floats_at(call[SCRATCH], call[SCRATCH + 1]),
        call[CAPACITY],
        as_ints(floats_at(call[LAYOUTS], call[LAYOUTS + 1])),
        Lists(as_ints(floats_at(call[LISTS], call[LISTS + 1]))),
        call + BUFFERS,
    )
    for first in range(0, call[OBJECTS], CHUNK):
        stage = program
        while stage[0]:
            list_of(machine.lists, stage[1])[0] = 0
            stage = stage + stage[0]
        everyone = list_of(machine.lists, 0)
        everyone[0] = min(CHUNK, call[OBJECTS] - first)
        for index in range(everyone[0]):
            everyone[1 + index] = first + index
        stage = program
        while stage[0]:
            served, done = list_of(machine.lists, stage[1]), 0
            while done < served[0]:
                ids = served + (1 + done)
                members = Members(ids, _fitting(machine, call[SEQUENCES], ids, served[0] - done))
                at = 2
                while at < stage[0]:
                    at += execute(machine, members, stage + at)
                done += members.size
            stage = stage + stage[0]
