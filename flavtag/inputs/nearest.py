"""Multiplicities by direction, which tell gluons from quarks better than a jet's own do.

A clustering hands a soft spray between two jets to one of them as a whole, and that widens the spread of both
counts. Here each particle of any jet counts for the nearest axis. Particles in no jet do not count, since
at a hadron collider they are the rest of the event.
"""

from flavtag.inputs.shapes import is_sound
from flavtag.records import InputJet, InputNeutral
from flavtag.results import Use
from flavtag.vertexing.algebra import NULL, Vector, dot, unit
from flavtag.vertexing.helix import momentum
from flavtag.vertexing.selection import is_usable
from flavtag.vertexing.structs import Array, load, store
from flavtag.vertexing.workspace import Territory, Workspace
from nn_core.freestanding import subroutine

_PILE_UP = int(Use.PILE_UP)


@subroutine
def _nearest(territories: Array[Territory], p: Vector, own: int) -> int:
    """In a tie the particle stays with its `own` jet."""
    best, most = own, dot(p, load(territories[own].axis))
    for number in range(len(territories)):
        along = dot(p, load(territories[number].axis))
        if territories[number].is_usable and along > most:
            best, most = number, along
    return best


@subroutine
def count_nearest(work: Workspace, jets: Array[InputJet], neutrals: Array[InputNeutral]) -> None:
    """Fill in the territories of an event's jets. A broken jet neither gives nor takes particles."""
    territories = work.territories[: len(jets)]
    for number in range(len(jets)):
        each = territories[number]
        each.is_usable, each.tracks, each.neutrals = is_usable(jets[number]), 0, 0
        store(each.axis, unit(load(jets[number].momentum)) if each.is_usable else NULL)
    for number in range(len(jets)):
        for index in range(work.spans[number + 1].start, work.spans[number + 1].stop):
            if territories[number].is_usable and not work.tracks[index].use & _PILE_UP:
                territories[_nearest(territories, momentum(work.tracks[index]), number)].tracks += 1
    for index in range(len(neutrals)):
        p, own = load(neutrals[index].momentum), neutrals[index].jet
        if own >= 0 and territories[own].is_usable and is_sound(p):
            territories[_nearest(territories, p, own)].neutrals += 1
