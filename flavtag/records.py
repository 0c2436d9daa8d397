"""The structs that the chain's kernel takes and gives, its limits and its statuses. Lengths are in mm."""

from enum import IntEnum
from typing import Annotated, Protocol

from flavtag.vertexing.structs import Array, Int32, Six, Three

MAX_EVENT_TRACKS = 10_000
MAX_EVENT_JETS = 1_000
MAX_JET_TRACKS = 500
MAX_EXTRAS = 16
"""Of the user's own inputs, for jets and for tracks each."""

IONISATION_KNOTS, LOWEST_KNOT, KNOT_STEP = 16, -1.0, 0.5
"""The ionisation curve is given at these values of log(beta gamma)."""


class Status(IntEnum):
    """Why an event was refused."""

    DONE = 0
    BAD_OFFSETS = 1
    TOO_MANY_TRACKS = 2
    TOO_MANY_JETS = 3
    CROWDED_JET = 4
    STRAY_TRACK = 5
    STRAY_NEUTRAL = 6


FAILED_CHECK = len(Status)
"""The status for the first of `flavtag.checks.CHECKS`. The others follow."""


class InputEvent(Protocol):
    """A row of `flavtag.events.Events`."""

    field: float
    beam_spot: Annotated[Array[float], 4]
    """All 0 if there is none."""
    primary_z: float
    has_primary_z: int


class InputJet(Protocol):
    """A row of `flavtag.events.Jets`."""

    momentum: Three
    energy: float


class InputTrack(Protocol):
    """A row of `flavtag.events.Tracks`."""

    helix: Annotated[Array[float], 5]
    covariance: Annotated[Array[float], 15]
    ionisation: Annotated[Array[float], 2]
    flight: Annotated[Array[float], 2]
    jet: Int32
    charge: Int32
    lepton: Int32
    hits: Annotated[Array[Int32], 3]


class InputNeutral(Protocol):
    """A row of `flavtag.events.Neutrals`."""

    momentum: Three
    jet: Int32
    hadron: Int32


class StoredVertex(Protocol):
    position: Three
    covariance: Six
    """The lower triangle by rows."""
    chi2: float
    n_tracks: int


class TrackResult(Protocol):
    """As in `flavtag.results.Reconstruction`."""

    impact: Annotated[Array[float], 2]
    significance: Annotated[Array[float], 2]
    use: Int32
    vertex: Int32


class VertexCharge(Protocol):
    b: Int32
    c: Int32


class TrackCuts(Protocol):
    max_d0: float
    max_z0: float
    min_pt: float


class VertexingCuts(TrackCuts, Protocol):
    max_d0_error: float
    primary_size: Three
    primary_weight: float
    angle_weight: float
    pair_chi2: float
    trim_chi2: float
    resolver_cut: float


class HitCuts(Protocol):
    vertex: int
    forward: int
    tpc: int


class PrimaryCuts(Protocol):
    max_distance: float
    min_probability: float


class BeamSpot(Protocol):
    centre: Three
    size: Three
    """All -1 if there is none."""


class PileUpCuts(Protocol):
    beam_size: float
    max_distance: float


class ResolutionShapes(Protocol):
    rphi: Annotated[Array[float], 5]
    z: Annotated[Array[float], 5]


class HadronResponse(Protocol):
    ionisation: Annotated[Array[float], IONISATION_KNOTS]
    ionisation_spread: float
    time_offset: float
    time_resolution: float


class Depth(IntEnum):
    """The last stage that the kernel runs."""

    IMPACT_PARAMETERS = 0
    LCFI_INPUTS = 1
    TRACK_TAGGER_INPUTS = 2
    PARTICLE_INPUTS = 3
    """Those and hadron identity, V0s, signed charges and the neutral particles one by one."""


class Leptons(IntEnum):
    """What a model makes of lepton identity."""

    UNUSED = 0
    UNKNOWN_AS_NONE = 1
    UNKNOWN_AS_MINUS_ONE = 2


class Settings(Protocol):
    """`flavtag.settings.ChainSettings`, field for field, then a `Depth` and a `Leptons`."""

    hits: HitCuts
    primary: PrimaryCuts
    beam_spot: BeamSpot
    pile_up: PileUpCuts
    vertexing: VertexingCuts
    inputs: TrackCuts
    resolution: ResolutionShapes
    hadrons: HadronResponse
    neutrals: int
    jet_branches: int
    track_branches: int
    """Their numbers."""
    skip_checks: int
    """A bit for each check."""
    depth: int
    leptons: int
