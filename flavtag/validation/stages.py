"""What can be seen at each stage of the chain, from the tracks to the tags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM, Events, Floats, Integers
from flavtag.results import INPUTS, TAGS, Tagged, Use

STAGES = ("tracks", "vertices", "inputs", "networks")
_CAP = 5.0


@dataclass(frozen=True, eq=False)
class Observable:
    """A quantity to histogram. Values beyond the `edges`, sentinels among them, count in the outer bins."""

    name: str
    stage: str
    label: str
    edges: NDArray[np.float64]


def _count(last: int, first: int = 0) -> NDArray[np.float64]:
    return np.arange(first - 0.5, last + 1)


def _span(low: float, high: float) -> NDArray[np.float64]:
    return np.linspace(low, high, 41)


def _decades(low: float, high: float) -> NDArray[np.float64]:
    return np.geomspace(low, high, 41)


_TABLE = {
    "tracks": (
        ("n_tracks", "Selected tracks in the jet", _count(35)),
        ("track_pt", "Track pT [GeV]", _decades(0.1, 300)),
        ("d0_error", "Track d0 error [mm]", _decades(1e-3, 1)),
        ("d0_significance", "Signed r-phi significance", _span(-10, 20)),
        ("z0_significance", "Signed z significance", _span(-10, 20)),
        ("d0_spread", "RMS r-phi significance in the jet", _span(0, _CAP)),
        ("z0_spread", "RMS z significance in the jet", _span(0, _CAP)),
    ),
    "vertices": (
        ("primary_tracks", "Tracks in the primary vertex fit", _count(60)),
        ("NumVertices", "Vertices in the jet, the primary included", _count(5, first=1)),
        ("vertex_distance", "Secondary vertex distance [mm]", _decades(0.03, 300)),
        ("vertex_tracks", "Tracks in a secondary vertex", _count(10, first=2)),
    ),
    "inputs": (
        ("JetEnergy", "Jet energy [GeV]", _decades(3, 1000)),
        ("JointProbRPhi", "Joint probability in r-phi", _span(0, 1)),
        ("JointProbZ", "Joint probability in z", _span(0, 1)),
        ("D0Significance1", "r-phi significance of track 1 (one vertex)", _span(-5, 35)),
        ("D0Significance2", "r-phi significance of track 2 (one vertex)", _span(-5, 15)),
        ("Z0Significance1", "z significance of track 1 (one vertex)", _span(-10, 30)),
        ("Z0Significance2", "z significance of track 2 (one vertex)", _span(-10, 20)),
        ("Momentum1", "Momentum of track 1 (one vertex) [GeV]", _decades(0.5, 200)),
        ("Momentum2", "Momentum of track 2 (one vertex) [GeV]", _decades(0.5, 200)),
        ("NumTracksInVertices", "Tracks in secondary vertices", _count(14, first=2)),
        ("DecayLength", "Decay length [mm]", _decades(0.03, 300)),
        ("DecayLengthSignificance", "Decay length significance", _decades(1, 3000)),
        ("RawMomentum", "Vertex momentum [GeV]", _decades(0.5, 500)),
        ("PTCorrectedMass", "pT-corrected vertex mass [GeV]", _span(0, 8)),
        ("SecondaryVertexProbability", "Secondary vertex probability", _span(0, 1)),
    ),
    "networks": tuple((tag, tag.replace("tag", " tag"), _span(0, 1)) for tag in TAGS),
}
OBSERVABLES = {
    name: Observable(name, stage, label, edges) for stage in STAGES for name, label, edges in _TABLE[stage]
}

TAIL_SENSITIVE = frozenset(
    {"d0_spread", "z0_spread", "JointProbRPhi", "JointProbZ", "D0Significance1", "Z0Significance1", *TAGS}
)
"""The observables that one mismeasured track moves for a whole light jet."""

_EVERY_JET = ("NumVertices", "JetEnergy", "JointProbRPhi", "JointProbZ")


def observe(
    events: Events, tagged: Tagged, stored: bool = False
) -> dict[str, tuple[Floats | Integers, Integers]]:
    """The values of each of `OBSERVABLES`, and the jet that each value belongs to.

    An input is taken only from the jets whose nets use it. If the inputs and tags are `stored` ones, of
    another program, then our own vertices are left out, and so is an input that some of those jets lack.
    """
    found, tracks = tagged.reconstruction, events.tracks
    jets, n_vertices = np.arange(len(events.jets)), found.n_vertices
    event = np.repeat(np.arange(len(events)), np.diff(tracks.offsets))
    selected = np.flatnonzero((found.use & Use.INPUTS != 0) & (tracks.jet >= 0))
    of_track = events.jets.offsets[event[selected]] + tracks.jet[selected]
    of_vertex = np.repeat(jets, np.diff(found.secondary_offsets))
    flight = found.secondary.position - found.primary.position[events.jets.event[of_vertex]]

    values: dict[str, tuple[Floats | Integers, Integers]] = {
        "n_tracks": (np.bincount(of_track, minlength=len(jets)), jets),
        "track_pt": (
            GEV_PER_TESLA_MM * np.abs(events.field[event[selected]] / tracks.helix[selected, 2]),
            of_track,
        ),
        "d0_error": (np.sqrt(tracks.covariance[selected, 0]), of_track),
        "d0_significance": (found.significance[selected, 0], of_track),
        "z0_significance": (found.significance[selected, 1], of_track),
        "primary_tracks": (found.primary.n_tracks[events.jets.event], jets),
        "vertex_distance": (np.linalg.norm(flight, axis=1), of_vertex),
        "vertex_tracks": (found.secondary.n_tracks, of_vertex),
    }
    # A tail too thin to show among tracks adds up over a jet, and would otherwise first show in the inputs.
    for column, name in enumerate(("d0_spread", "z0_spread")):
        squares = np.bincount(
            of_track, np.minimum(found.significance[selected, column] ** 2, _CAP**2), len(jets)
        )
        values[name] = np.sqrt(squares / np.maximum(values["n_tracks"][0], 1)), jets
    for column, tag in enumerate(TAGS):
        values[tag] = tagged.tags[:, column], jets
    for name in OBSERVABLES.keys() - values.keys():
        # The inputs of one-vertex jets are those of tracks 1 and 2.
        used = (
            n_vertices > 0 if name in _EVERY_JET else n_vertices == 1 if name[-1] in "12" else n_vertices > 1
        )
        values[name] = found.input(name)[used], jets[used]
    if stored:
        lacking = [name for name in OBSERVABLES.keys() & set(INPUTS) if np.isnan(values[name][0]).any()]
        values |= dict.fromkeys(
            ("primary_tracks", "vertex_distance", "vertex_tracks", *lacking), (jets[:0], jets[:0])
        )
    return values
