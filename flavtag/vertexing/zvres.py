"""ZVRES, the topological vertex finder (D. Jackson, NIM A388 (1997) 247)."""

from flavtag.results import Use
from flavtag.vertexing.algebra import NULL, inverse, minus, norm, plus, unit
from flavtag.vertexing.fitting import Prior, fit, fit_pair, free, store_vertex, trim
from flavtag.vertexing.helix import displacement, momentum
from flavtag.vertexing.primary import widened_primary
from flavtag.vertexing.sorting import sort
from flavtag.vertexing.structs import copy, load, store
from flavtag.vertexing.vertex_function import climb, evaluate, make_tube, resolved
from flavtag.vertexing.workspace import PAIRING_TRACKS, Finder, Workspace
from nn_core.freestanding import subroutine

_VERTEXING = int(Use.VERTEXING)
_GONE, _UNSEEN = -1, -2


@subroutine
def _make_tubes(work: Workspace) -> None:
    """Set up V from the jet's selected tracks, the most significantly displaced first."""
    finder, cuts, primary, count = work.finder, work.settings.vertexing, widened_primary(work), 0
    for index in range(work.jet.start, work.jet.stop):
        if work.tracks[index].use & _VERTEXING:
            work.ranking[count].key, work.ranking[count].item = -displacement(work.tracks[index]), index
            count += 1
    sort(work.ranking, 0, count)
    total = NULL
    for row in range(count):
        tube = finder.tubes[row]
        tube.track = work.ranking[row].item
        make_tube(work.tracks[tube.track], primary.position, tube)
        total = plus(total, 1.0, momentum(work.tracks[tube.track]))
    store(finder.primary, primary.position)
    store(finder.primary_inverse_covariance, inverse(primary.covariance))
    store(finder.axis, unit(total))
    finder.n_tubes, finder.primary_weight = count, cuts.primary_weight
    finder.angle_weight, finder.resolver_cut = cuts.angle_weight * work.jet.energy, cuts.resolver_cut


@subroutine
def _primary_prior(finder: Finder) -> Prior:
    return Prior(load(finder.primary), load(finder.primary_inverse_covariance))


@subroutine
def _pair_up(work: Workspace) -> None:
    """The candidates: two tracks that meet where V is not negligible, or a track and the primary."""
    finder, max_chi2, seed = work.finder, work.settings.vertexing.pair_chi2, load(work.finder.primary)
    pairing = finder.n_tubes if finder.n_tubes < PAIRING_TRACKS else PAIRING_TRACKS
    finder.n_candidates = 0
    for first in range(finder.n_tubes):
        for partner in range(first, pairing if first < pairing else first + 1):
            alone = partner == first
            if alone:
                work.members[0] = finder.tubes[first].track
                vertex = fit(work, 1, seed, _primary_prior(finder))
            else:
                vertex = fit_pair(work, finder.tubes[first].track, finder.tubes[partner].track, seed)
            if work.planes[0].chi2 <= max_chi2 and vertex.chi2 - work.planes[0].chi2 <= max_chi2:
                candidate = finder.candidates[finder.n_candidates]
                if evaluate(finder, vertex.position, candidate.spot) > 0.001 or alone:
                    candidate.members[0], candidate.members[1] = first, finder.n_tubes if alone else partner
                    finder.n_candidates += 1


@subroutine
def _rank_by_height(work: Workspace) -> None:
    finder = work.finder
    for index in range(finder.n_candidates):
        work.ranking[index].key, work.ranking[index].item = -finder.candidates[index].spot.height, index
    sort(work.ranking, 0, finder.n_candidates)
    for rank in range(finder.n_candidates):
        finder.by_height[rank] = work.ranking[rank].item


@subroutine
def _thin(finder: Finder) -> None:
    """Leave each track only in its high, mutually resolved candidates, and the primary in its highest."""
    kept = finder.queue
    for member in range(finder.n_tubes + 1):
        count = 0
        for rank in range(finder.n_candidates):
            candidate = finder.candidates[finder.by_height[rank]]
            side = 0 if candidate.members[0] == member else 1
            if candidate.members[side] != member:
                continue
            stays = count == 0 or (
                member < finder.n_tubes
                and candidate.spot.height >= 0.1 * finder.candidates[kept[0]].spot.height
            )
            for higher in range(count):
                stays = stays and resolved(finder, candidate.spot, finder.candidates[kept[higher]].spot)
            if stays:
                kept[count] = finder.by_height[rank]
                count += 1
            else:
                candidate.members[side] = _GONE


@subroutine
def _climb_all(finder: Finder) -> None:
    """Move the candidates that still have a member to their maxima."""
    for index in range(finder.n_candidates):
        candidate = finder.candidates[index]
        candidate.leader = _GONE
        if candidate.members[0] != _GONE or candidate.members[1] != _GONE:
            climb(finder, candidate.spot)
            candidate.leader = _UNSEEN


@subroutine
def _merge(finder: Finder, head: int) -> None:
    """Make a candidate the leader of all those that a chain of unresolved maxima links to it."""
    finder.candidates[head].leader, finder.queue[0] = head, head
    done, count = 0, 1
    while done < count:
        linked = finder.candidates[finder.queue[done]].spot
        for rank in range(finder.n_candidates):
            other = finder.candidates[finder.by_height[rank]]
            if other.leader == _UNSEEN and not resolved(finder, linked, other.spot):
                other.leader, finder.queue[count] = head, finder.by_height[rank]
                count += 1
        done += 1


@subroutine
def _gather(work: Workspace, head: int) -> tuple[int, bool]:
    """Make a leader's tracks the members. Returns their number, and whether the primary is among them."""
    finder, present = work.finder, work.finder.queue
    for member in range(finder.n_tubes + 1):
        present[member] = 0
    for index in range(finder.n_candidates):
        candidate = finder.candidates[index]
        for side in range(2):
            if candidate.leader == head and candidate.members[side] != _GONE:
                present[candidate.members[side]] = 1
    count = 0
    for member in range(finder.n_tubes):
        if present[member]:
            work.members[count] = finder.tubes[member].track
            count += 1
    return count, present[finder.n_tubes] == 1


@subroutine
def _fit_group(work: Workspace, head: int) -> None:
    """Fit a leader's tracks, and give the vertex those that no higher one has taken."""
    count, is_primary = _gather(work, head)
    seed = load(work.finder.candidates[head].spot.position)
    prior = _primary_prior(work.finder) if is_primary else free()
    vertex, count = trim(work, count, seed, prior, work.settings.vertexing.trim_chi2, 0.0)
    own = 0
    for row in range(count):
        if work.tracks[work.members[row]].vertex == _GONE:
            work.members[own] = work.members[row]
            own += 1
    if not is_primary:
        if own < 2:
            return
        if own < count:
            vertex = fit(work, own, vertex.position, prior)
        store_vertex(work.finder.found[work.jet.n_secondaries], vertex, own)
        work.jet.n_secondaries += 1
    for row in range(own):
        work.tracks[work.members[row]].vertex = 0 if is_primary else work.jet.n_secondaries


@subroutine
def _number_by_distance(work: Workspace) -> None:
    """Give the jet its secondaries, the nearest to the primary first, and renumber their tracks to match."""
    finder, jet, new_number = work.finder, work.jet, work.finder.queue
    for index in range(jet.n_secondaries):
        distance = norm(minus(load(finder.found[index].position), load(finder.primary)))
        work.ranking[index].key, work.ranking[index].item = distance, index
    sort(work.ranking, 0, jet.n_secondaries)
    for rank in range(jet.n_secondaries):
        new_number[work.ranking[rank].item] = rank + 1
        copy(jet.secondaries[rank], finder.found[work.ranking[rank].item])
    for index in range(jet.start, jet.stop):
        if work.tracks[index].vertex > 0:
            work.tracks[index].vertex = new_number[work.tracks[index].vertex - 1]


@subroutine
def find_vertices(work: Workspace) -> None:
    """Find the secondary vertices of the jet in hand, and set its tracks' `vertex`."""
    finder = work.finder
    _make_tubes(work)
    _pair_up(work)
    _rank_by_height(work)
    _thin(finder)
    _climb_all(finder)
    _rank_by_height(work)
    for rank in range(finder.n_candidates):
        head = finder.by_height[rank]
        if finder.candidates[head].leader == _UNSEEN:
            _merge(finder, head)
            _fit_group(work, head)
    _number_by_distance(work)
