"""All the memory that the chain works in, as one struct whose size follows from the limits.

The caller provides it, one for each thread, and need not initialise it. An ordinary event touches only the
start of each array.
"""

from typing import Annotated, Protocol

from flavtag.checks import CHECKS
from flavtag.inputs.variables import JET_ROW, TRACK_ROW, Row
from flavtag.records import MAX_EVENT_JETS, MAX_EVENT_TRACKS, MAX_JET_TRACKS, Settings, StoredVertex
from flavtag.vertexing.helix import Track
from flavtag.vertexing.sorting import Ranked
from flavtag.vertexing.structs import Array, Six, Three, dtype_of

PAIRING_TRACKS = 32
"""Only this many tracks of a jet, the most displaced, are paired with each other; all are paired with the
primary vertex, and all shape V. This keeps the cost of a crowded jet from growing as N^3."""
MAX_CANDIDATES = PAIRING_TRACKS * (PAIRING_TRACKS - 1) // 2 + MAX_JET_TRACKS


class Span(Protocol):
    start: int
    stop: int


class Beam(Protocol):
    x: float
    y: float
    z: float
    x_size: float
    y_size: float
    z_size: float
    is_given: int
    is_missed: int
    """Whether the event's tracks contradict a beam spot that was given."""


class Collision(Protocol):
    z: float
    variance: float
    hardness: float
    is_sure: int
    """Whether it has too many tracks, in too many directions, to be a decay."""


class Jet(Protocol):
    """The jet in hand. Its tracks are ``tracks[start:stop]``."""

    start: int
    stop: int
    momentum: Three
    energy: float
    n_secondaries: int
    secondaries: Annotated[Array[StoredVertex], MAX_JET_TRACKS // 2]
    """The nearest to the primary vertex first."""
    n_listed: int
    listed: Annotated[Array[int], MAX_JET_TRACKS]
    """The tracks that the track tagger sees, the most displaced first."""


class Territory(Protocol):
    """The directions that are nearer to one jet's axis than to any other's, and the particles in them."""

    axis: Three
    is_usable: int
    tracks: int
    neutrals: int


class Planes(Protocol):
    """Near a point, a track is where two planes cross. Each is a normal and an offset, over its error."""

    first: Three
    first_offset: float
    second: Three
    second_offset: float
    chi2: float


class Tube(Protocol):
    """A track as ZVRES sees it: a Gaussian tube of constant width."""

    track: int
    cos_phi: float
    sin_phi: float
    d0: float
    omega: float
    z0: float
    tan_lambda: float
    whitening: Three


class Spot(Protocol):
    """A point, the vertex function V there, and what V is made of."""

    position: Three
    height: float
    primary: float
    angular_factor: float
    tubes: Annotated[Array[float], MAX_JET_TRACKS]


class Candidate(Protocol):
    """A vertex of two tubes. The primary vertex counts as one more, after the last."""

    members: Annotated[Array[int], 2]
    leader: int
    spot: Spot


class Finder(Protocol):
    """The state of ZVRES in one jet."""

    primary: Three
    primary_inverse_covariance: Six
    primary_weight: float
    axis: Three
    angle_weight: float
    resolver_cut: float
    n_tubes: int
    n_candidates: int
    tubes: Annotated[Array[Tube], MAX_JET_TRACKS]
    by_height: Annotated[Array[int], MAX_CANDIDATES]
    queue: Annotated[Array[int], MAX_CANDIDATES]
    found: Annotated[Array[StoredVertex], MAX_JET_TRACKS // 2]
    trials: Annotated[Array[Spot], 10]
    candidates: Annotated[Array[Candidate], MAX_CANDIDATES]


class Votes(Protocol):
    cast: int
    against: int


class Workspace(Protocol):
    settings: Settings
    votes: Annotated[Array[Votes], len(CHECKS)]
    primary: StoredVertex
    factor: Annotated[Array[float], 25]
    odds: Three
    n_tracks: int
    spans: Annotated[Array[Span], MAX_EVENT_JETS + 1]
    """Of `tracks`: first those in no jet, then each jet's."""
    tracks: Annotated[Array[Track], MAX_EVENT_TRACKS]
    """The event's sound, charged tracks."""
    ranking: Annotated[Array[Ranked], MAX_EVENT_TRACKS]
    members: Annotated[Array[int], MAX_EVENT_TRACKS]
    """The tracks of the vertex that is being fitted."""
    planes: Annotated[Array[Planes], MAX_EVENT_TRACKS]
    """One for each member."""
    sharp_planes: Annotated[Array[Planes], MAX_EVENT_TRACKS]
    """The same before annealing blurs them."""
    beam: Beam
    by_z: Annotated[Array[int], MAX_EVENT_TRACKS]
    n_collisions: int
    collisions: Annotated[Array[Collision], MAX_EVENT_TRACKS // 3 + 1]
    hard: int
    has_pile_up: int
    primary_disagreement: float
    """How far the event's own primary vertex is from the nearest collision; -1 if it has none."""
    territories: Annotated[Array[Territory], MAX_EVENT_JETS]
    jet: Jet
    jet_rows: Annotated[Array[Annotated[Row, JET_ROW]], 1]
    track_rows: Annotated[Array[Annotated[Row, TRACK_ROW]], MAX_JET_TRACKS]
    """All that a track tagger can be told of the jet in hand."""
    finder: Finder


WORKSPACE = dtype_of(Workspace)
