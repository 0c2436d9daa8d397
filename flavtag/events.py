"""What the chain takes: events of jets and tracks, as flat arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nn_core.ragged import offsets_of

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

B, C, LIGHT, UNKNOWN = 5, 4, 1, 0
"""The values of `Jets.flavour`."""

HELIX = ("d0", "phi", "omega", "z0", "tanLambda")

GEV_PER_TESLA_MM = 2.99792458e-4
"""pT = GEV_PER_TESLA_MM * field / abs(omega)."""


def flavours(codes: Integers) -> Integers:
    """`B`, `C`, `LIGHT` or `UNKNOWN`, from those values or from the PDG codes of quarks and antiquarks."""
    quark = np.abs(codes)
    return np.select([quark == B, quark == C, np.isin(quark, (1, 2, 3))], [B, C, LIGHT], UNKNOWN).astype("i4")


@dataclass(frozen=True)
class Jets:
    """The jets of all events, one event after another.

    Attributes
    ----------
    offsets : (events + 1,)
        Event i has the jets ``offsets[i]:offsets[i + 1]``.
    momentum : (jets, 4)
        px, py, pz and energy in GeV, neutral particles included.
    flavour : (jets,), optional
        Truth: `B`, `C`, `LIGHT` or `UNKNOWN`. The chain never reads it.
    parton : (jets,), optional
        Finer truth: the PDG code of a quark or an antiquark, 21 for a gluon, 15 for a tau, 0 if unknown.
    extras : by name, arrays of shape (jets,)
        For a model that takes further branches.
    """

    offsets: Integers
    momentum: Floats
    flavour: Integers | None = None
    parton: Integers | None = None
    extras: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.momentum)

    @property
    def event(self) -> Integers:
        """The event that each jet belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @property
    def cos_theta(self) -> Floats:
        """The cosine of each jet's polar angle; NaN for a jet with no direction."""
        with np.errstate(all="ignore"):
            cosine: Floats = self.momentum[:, 2] / np.linalg.norm(self.momentum[:, :3], axis=1)
        return cosine


@dataclass(frozen=True)
class Tracks:
    """The tracks of all events, one event after another and in any order within an event.

    Attributes
    ----------
    offsets : (events + 1,)
        Event i has the tracks ``offsets[i]:offsets[i + 1]``.
    jet : (tracks,)
        The index of the track's jet within its event, or -1. Tracks outside jets still help to fit the
        primary vertex.
    charge : (tracks,)
        +1 or -1; 0 marks a track that reconstruction gave to a V0, which the chain leaves out.
    helix : (tracks, 5)
        d0 (mm), phi, omega (1/mm, with the sign of the charge), z0 (mm) and tan(lambda), as in LCIO: the
        point closest to the z axis is (-d0 sin(phi), d0 cos(phi), z0).
    covariance : (tracks, 15)
        The lower triangle by rows, so the variances are at 0, 2, 5, 9 and 14.
    hits : (tracks, 3), optional
        Hits in the vertex detector, the forward disks and the TPC; -1 where a count is not known.
    lepton : (tracks,), optional
        11 for an identified electron, 13 for an identified muon, -1 if the identity is not known, and
        otherwise 0. Left out, it is not known for any track.
    ionisation : (tracks, 2), optional
        dN/dx or dE/dx in any unit, and its error; each 0 where it is not known.
    flight : (tracks, 2), optional
        The time in ns from the collision to the timing layer, and the path there in mm; 0 likewise.
    extras : by name, arrays of shape (tracks,)
    """

    offsets: Integers
    jet: Integers
    charge: Integers
    helix: Floats
    covariance: Floats
    hits: Integers | None = None
    lepton: Integers | None = None
    ionisation: Floats | None = None
    flight: Floats | None = None
    extras: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.helix)


@dataclass(frozen=True)
class Neutrals:
    """The neutral particles of all events, one event after another. Only the track tagger reads them.

    Attributes
    ----------
    offsets : (events + 1,)
    jet : (particles,)
        As for tracks.
    momentum : (particles, 3)
        In GeV.
    hadron : (particles,)
        False for a photon.
    """

    offsets: Integers
    jet: Integers
    momentum: Floats
    hadron: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.momentum)


Particles = TypeVar("Particles", Tracks, Neutrals)


def without(particles: Particles, lost: NDArray[np.bool_]) -> Particles:
    """All but the particles that a mask marks."""
    left: dict[str, Any] = {
        name: {key: column[~lost] for key, column in own.items()} if isinstance(own, Mapping) else own[~lost]
        for name, own in vars(particles).items()
        if own is not None and name != "offsets"
    }
    return replace(particles, offsets=offsets_of(~lost)[particles.offsets], **left)


@dataclass(frozen=True)
class Events:
    """Events to tag. Any float or integer width will do, and the arrays are never modified.

    Attributes
    ----------
    field : (events,)
        The solenoid's field in tesla.
    beam_spot : (events, 4), optional
        Its x and y, and its widths in x and y, in mm. It constrains the primary vertex.
    primary_z : (events,), optional
        The z of the experiment's own primary vertex, in mm. Under pile-up it chooses the collision.
    """

    field: Floats
    jets: Jets
    tracks: Tracks
    neutrals: Neutrals | None = None
    beam_spot: Floats | None = None
    primary_z: Floats | None = None

    def __len__(self) -> int:
        return len(self.field)
