"""Simulated tau candidates: Pythia, pile-up, the detector, then the association that real inputs get."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import awkward as ak
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from samples.simulation import pythia
from samples.simulation.tau import collisions, pileup
from samples.simulation.tau.calorimeter import read_calorimeter
from samples.simulation.tau.cells import region_cells
from samples.simulation.tau.settings import SimulationSettings
from tauid.association import build_candidates
from tauid.derived import delta_phi
from tauid.regions import CORE_CONE, Records, Regions

Process = Literal["signal", "background"]

#: Events of one `Batch`. The cross-section is estimated within each, so they must not be few.
BATCH_EVENTS = 5000
WIDEST_ETA = 2.5
#: An event number holds the seed, the process and the position in the sample.
LARGEST_SEED, MOST_EVENTS = 2**30 - 1, 10**9

# Both spectra are flattened by a power of pT, to reach several hundred GeV; the weights undo that.
_PROCESSES: dict[Process, tuple[str, ...]] = {
    "signal": (
        "WeakSingleBoson:ffbar2ffbar(s:gmZ) = on",
        "WeakZ0:gmZmode = 1",
        "23:onMode = off",
        "23:onIfAny = 15",
        "15:offIfAny = 11 13",
        # Unpolarised, as from a photon, with the full hadronic currents. The spin correlation between the
        # two taus would take most of the time.
        "TauDecays:mode = 3",
        "PhaseSpace:bias2SelectionPow = 2.4",
    ),
    "background": ("HardQCD:all = on", "PhaseSpace:bias2SelectionPow = 3.5"),
}
# The pool stands in for multiple interactions, at a fifth of the time.
_COMMON = ("PartonLevel:MPI = off", "PhaseSpace:bias2Selection = on", *collisions.DETECTOR_DECAYS)
# Pile-up and fluctuations can lift a jet with this share of the threshold above it.
_SOFTEST_JET = 0.7
_EVENTS_AT_ONCE = 250


@dataclass(frozen=True)
class Batch:
    """Events ``first`` to ``first + count`` of a sample of ``total``, with their own random numbers."""

    process: Process
    seed: int
    first: int
    count: int
    total: int


def batches(process: Process, events: int, seed: int) -> list[Batch]:
    """Cut a sample into batches of equal size, in a way that does not depend on who runs them."""
    edges = np.linspace(0, events, 1 + -(-events // BATCH_EVENTS)).astype(int).tolist()
    return [Batch(process, seed, first, end - first, events) for first, end in pairwise(edges)]


def simulate(batch: Batch, settings: SimulationSettings) -> ak.Array:
    """Simulate a batch and return its candidates, as `tauid.association.build_candidates` lays them out.

    They also have ``mu``, ``mcEventNumber`` (different for every seed and process) and ``mcEventWeight``.
    Background weights are in pb. Signal candidates are those matched to a hadronic tau; they have its
    ``truth...`` fields and a weight of 1.
    """
    stream = 2 * batch.seed + (batch.process == "signal")
    lines = (
        *_PROCESSES[batch.process],
        *_COMMON,
        f"Beams:eCM = {settings.energy}",
        f"PhaseSpace:pTHatMin = {settings.min_pt_hat}",
        f"PhaseSpace:pTHatMax = {settings.max_pt_hat}",
    )
    generator = pythia.Generator(lines, (stream, batch.first))
    rng = np.random.default_rng((stream, batch.first, 1))
    parts, event_numbers, weights = [], [], []
    for done in range(0, batch.count, _EVENTS_AT_ONCE):
        events = generator.events(min(_EVENTS_AT_ONCE, batch.count - done))
        candidates, event = _reconstruct(events, batch.process, settings, rng)
        parts.append(candidates)
        event_numbers.append(done + event)
        weights.append(events.weight)

    candidates, event, weight = ak.concatenate(parts), np.concatenate(event_numbers), np.concatenate(weights)
    weight *= generator.cross_section / weight.sum() * batch.count / batch.total
    if batch.process == "signal":
        weight[:] = 1
    candidates["mcEventNumber"] = (stream << 32) + batch.first + event
    candidates["mcEventWeight"] = weight[event].astype(np.float32)
    for group in ("tracks", "clusters"):
        candidates[group] = ak.zip(
            {name: _rounded(candidates[group, name]) for name in candidates[group].fields}
        )
    return ak.to_packed(candidates)


def _rounded(lists: ak.Array) -> ak.Array:
    """Keep 11 significant bits, far more than the detector measures. The file shrinks by a third."""
    values = ak.to_numpy(ak.flatten(lists))
    if values.dtype != np.float32:
        return lists
    fraction, exponent = np.frexp(values)
    return ak.unflatten(np.ldexp(fraction.astype(np.float16).astype(np.float32), exponent), ak.num(lists))


def _distance(eta: NDArray[np.float32], phi: NDArray[np.float32], others: Records) -> NDArray[np.float32]:
    return np.asarray(np.hypot(eta - others["eta"], delta_phi(phi, others["phi"])))


def _nearest_tau(
    taus: Records, eta: NDArray[np.float32], phi: NDArray[np.float32], event: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the closest tau of the same event to each direction, and how far it is."""
    distance = _distance(eta[:, None], phi[:, None], taus)
    distance[event[:, None] != taus["event"]] = np.inf
    return distance.argmin(axis=1), distance.min(axis=1)


def _reconstruct(
    events: pythia.Events, process: Process, settings: SimulationSettings, rng: Generator
) -> tuple[ak.Array, NDArray[np.int64]]:
    """Return the selected candidates and the event of each."""
    jets, event = collisions.jets(events, _SOFTEST_JET * 1000 * settings.min_pt)
    wanted = np.abs(jets["eta"]) < WIDEST_ETA + 0.1
    if process == "signal":
        taus = collisions.hadronic_taus(events)
        wanted &= _nearest_tau(taus, jets["eta"], jets["phi"], event)[1] < 2 * CORE_CONE
    jets, event = jets[wanted], event[wanted]

    mu = rng.uniform(settings.min_pileup, settings.max_pileup, len(events))
    regions = _detect(events, jets, event, mu, settings, rng)
    candidates = build_candidates(regions)
    candidates["mu"] = mu[event].astype(np.float32)
    pt, eta, phi, prongs = (ak.to_numpy(candidates[name]) for name in ("pt", "eta", "phi", "nTracks"))
    keep = (pt > 1000 * settings.min_pt) & (np.abs(eta) < WIDEST_ETA)
    # A seed that has wandered off has found a harder neighbour, which has a region of its own.
    keep &= _distance(regions.seeds["eta"], regions.seeds["phi"], jets) < CORE_CONE
    if settings.max_tracks is not None:
        keep &= prongs <= settings.max_tracks
    if process == "signal":
        nearest, distance = _nearest_tau(taus, eta, phi, event)
        keep &= distance < CORE_CONE
        candidates["IsTruthMatched"] = np.ones(len(keep), np.int8)
        for name, field in _TRUTH.items():
            candidates[name] = taus[field][nearest]
    return ak.to_packed(candidates[keep]), event[keep]


_TRUTH = {
    "truthPtVis": "pt",
    "truthEtaVis": "eta",
    "truthPhiVis": "phi",
    "truthProng": "prongs",
    "truthDecayMode": "mode",
}


def _detect(
    events: pythia.Events,
    jets: Records,
    event: NDArray[np.int64],
    mu: NDArray[np.float64],
    settings: SimulationSettings,
    rng: Generator,
) -> Regions:
    """Add the soft collisions, and read the detector around the jets."""
    soft = pileup.pool(settings.pool, settings.energy)
    vertex_z = rng.normal(0, pileup.BEAM_SPOT, len(events))
    hard = pileup.Response.of(collisions.particles(events, vertex_z), rng)
    underlying, others = pileup.underlying_event(soft, vertex_z, rng), pileup.pileup(soft, mu, rng)
    own = pileup.merged(hard.impacts, underlying.impacts).take(event)
    seeds, clusters, cells = read_calorimeter(
        jets, own, others.impacts.take(event), mu[event], region_cells(), rng
    )
    tracks = pileup.merged(hard.tracks, underlying.tracks, others.tracks).take(event)
    return Regions(seeds, tracks, clusters, cells)
