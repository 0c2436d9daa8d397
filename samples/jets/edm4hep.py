"""EDM4hep files, from Delphes or from full simulation, with the old branch names or the new."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flavtag.events import Events, Floats, Integers, Jets, Neutrals, Tracks
from nn_core.errors import InputError
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.jets.field import implied_field, median_field
from samples.jets.podio import Relation, events_of, members
from samples.jets.settings import InputSettings
from samples.jets.truth import Generated

# The usual names, in order of preference, and a member that tells a collection of each kind.
_USUAL = {
    "jets": (("Jet", "RefinedVertexJets"), "particles_begin"),
    "particles": (("ReconstructedParticles", "PandoraPFOs"), "particles_begin"),
    "tracks": (("EFlowTrack", "SiTracks_Refitted", "MarlinTrkTracks", "SiTracks"), "trackStates_begin"),
}
_GENERATED = ("Particle", "MCParticles", "MCParticlesSkimmed")
_MOMENTUM = ("momentum.x", "momentum.y", "momentum.z")
_HELIX = ("D0", "phi", "omega", "Z0", "tanLambda")
_FIELD = Field("magFieldBz", required=False)
# Delphes leaves the location of its one state unset.
_UNSET, _AT_IP = 0, 1
_LEPTON_MASSES = {11: 0.000511, 13: 0.105658}


def recognises(chunk: Chunk) -> bool:
    """Whether the tree has EDM4hep's tracks."""
    return any(name.endswith(".trackStates_begin") for name in chunk.names)


def read(chunk: Chunk, settings: InputSettings) -> Events:
    """The events of a chunk, with one track for each charged particle. Hit counts are not read.

    If they are to be clustered, they have no jets.
    """
    names = _Collections.of(chunk, settings)
    charged = names.charged(chunk)
    jets = Jets(np.zeros(len(chunk) + 1, np.int64), np.empty((0, 4)))
    jet = np.full(len(charged.charge.values), -1, np.int32)
    if not settings.cluster:
        name = _collection(chunk, "jets", settings.jets)
        axis = _read(chunk, name, (*_MOMENTUM, "energy"))
        jets = Jets(axis[0].offsets[0], _stack(axis))
        owner, particle = Relation(name, "particles", 2, "particles").follow(
            chunk, charged.charge, names.particles
        )
        jet[particle] = owner - jets.offsets[jets.event[owner]]

    field = Field(f"{charged.states}.covMatrix", (f"{charged.states}.covMatrix.values",))
    tracks = Tracks(
        offsets=np.searchsorted(events_of(charged.charge)[charged.particle], np.arange(len(jets.offsets))),
        jet=jet[charged.particle],
        charge=np.sign(charged.charge.values[charged.particle]).astype(np.int32),
        helix=charged.helix,
        # Newer files append the elements for the time.
        covariance=chunk.read([field])[field.name].values[charged.state, :15],
        lepton=_leptons(chunk, names.particles)[charged.particle],
        ionisation=_ionisation(chunk, names.tracks, charged.track) if settings.ionisation else None,
        flight=_flight(chunk, names.tracks, charged.track) if settings.time else None,
    )
    fields = np.full(len(jets.offsets) - 1, settings.field or np.nan)
    stored = chunk.read([_FIELD]).get(_FIELD.name)
    if settings.field is None and stored is not None and len(stored.values) == len(fields):
        fields = np.abs(stored.values)
        _check_field(chunk, fields, charged)
    elif settings.field is None:
        fields[:] = implied_field(chunk, names.pt_and_omega)
    return Events(fields, jets, tracks, _neutrals(chunk, names.particles, jet), None, _primary_z(chunk))


def particles_of_tracks(chunk: Chunk, settings: InputSettings) -> tuple[Integers, Integers]:
    """The offsets of the reconstructed particles, and the row among them of each track that `read` gives."""
    charged = _Collections.of(chunk, settings).charged(chunk)
    return charged.charge.offsets[0], charged.particle


def _ionisation(chunk: Chunk, tracks: str, rows: Integers) -> Floats | None:
    """Newer files have it in a collection that links to the tracks, and older ones in the tracks."""
    name = next((n for n in (f"{tracks}_dNdx", f"{tracks}_dQdx") if chunk.has(f"{n}.dQdx.value")), None)
    if name is None:
        return (
            _stack(_read(chunk, tracks, ("dEdx", "dEdxError")))[rows] if chunk.has(f"{tracks}.dEdx") else None
        )
    (link,), (any_member,) = (
        _read(chunk, f"_{name}_track", ("index",)),
        _read(chunk, tracks, ("trackStates_begin",)),
    )
    offsets, event = any_member.offsets[0], events_of(link)
    stored = (link.values >= 0) & (link.values < np.diff(offsets)[event])
    found = np.zeros((offsets[-1], 2), np.float32)
    found[(offsets[event] + link.values)[stored]] = _stack(_read(chunk, name, ("dQdx.value", "dQdx.error")))[
        stored
    ]
    return found[rows]


def _flight(chunk: Chunk, tracks: str, rows: Integers) -> Floats | None:
    """As the Delphes converter writes it: the path, and the time of the track's last hit in s or ns."""
    if not (chunk.has(f"{tracks}_L") and chunk.has("TrackerHits.time")):
        return None
    (path,), (hits,) = chunk.read([Field(f"{tracks}_L")]).values(), _read(chunk, "TrackerHits", ("time",))
    track, hit = Relation(tracks, "trackerHits", 0).follow(chunk, hits, "TrackerHits")
    time = np.zeros_like(path.values)
    time[track] = hits.values[hit]
    return np.column_stack([np.where(time < 1e-4, 1e9 * time, time), path.values])[rows]


def _primary_z(chunk: Chunk) -> Floats | None:
    """Of each event's first reconstructed primary vertex."""
    if not chunk.has("PrimaryVertices.position.z"):
        return None
    (z,) = _read(chunk, "PrimaryVertices", ("position.z",))
    return np.where(np.diff(z.offsets[0]) > 0, np.append(z.values, np.nan)[z.offsets[0][:-1]], np.nan)


def _check_field(chunk: Chunk, fields: Floats, charged: "_Charged") -> None:
    """Refuse a stored field that the particles' momenta and curvatures contradict."""
    implied = median_field(chunk, charged.pt, charged.helix[:, 2])
    if len(charged.pt) >= 10 and abs((stored := np.median(fields)) - implied) > 0.05 * implied:
        raise InputError(
            f"{chunk.source.path}: {_FIELD.name} is {stored:g} T, but the particles' momenta and curvatures"
            f" imply {implied:g} T. Give the field with --set input.field=B or, if their units are not GeV"
            f" and 1/mm, give --branches a YAML file with a line such as 'Track_omega: {{unit: 1/m}}'."
        )


def _neutrals(chunk: Chunk, particles: str, jet: Integers) -> Neutrals:
    """Particle flow states which are photons; the Delphes converter only gives the others a mass."""
    charge, kind, mass, *momentum = _read(
        chunk, particles, ("charge", _kind(chunk, particles), "mass", *_MOMENTUM)
    )
    rows = np.flatnonzero(charge.values == 0)
    hadron = np.where(kind.values == 0, mass.values > 0.1, kind.values != 22)
    offsets = np.searchsorted(rows, charge.offsets[0])
    return Neutrals(offsets, jet[rows], _stack(momentum)[rows], hadron[rows])


def _kind(chunk: Chunk, particles: str) -> str:
    return "PDG" if chunk.has(f"{particles}.PDG") else "type"


@dataclass(frozen=True)
class _Charged:
    """The rows of the particles that have a track, of their tracks and track states, and what those hold."""

    charge: Column
    states: str
    particle: Integers
    track: Integers
    state: Integers
    helix: Floats
    pt: Floats


@dataclass(frozen=True)
class _Collections:
    particles: str
    tracks: str

    @classmethod
    def of(cls, chunk: Chunk, settings: InputSettings) -> "_Collections":
        return cls(*(_collection(chunk, kind, getattr(settings, kind)) for kind in ("particles", "tracks")))

    def charged(self, chunk: Chunk) -> _Charged:
        states = f"_{self.tracks}_trackStates"
        if not chunk.has(f"{states}.D0"):
            states = f"{self.tracks}_1"
        location, *helix = _read(chunk, states, ("location", *_HELIX))
        charge, *momentum = _read(chunk, self.particles, ("charge", *_MOMENTUM))
        (any_member,) = _read(chunk, self.tracks, ("trackStates_begin",))

        # Of a track's states, take the one at the interaction point.
        state_of_track = np.full(len(any_member.values), -1)
        track, state = members(chunk, self.tracks, "trackStates", location)
        for place in (_UNSET, _AT_IP):
            there = location.values[state] == place
            state_of_track[track[there][::-1]] = state[there][::-1]

        # A kinked particle has two tracks, the inner one first. A neutral one with tracks is a V0.
        relation = Relation(self.particles, "tracks", 1, "tracks")
        particle, track = relation.follow(chunk, any_member, self.tracks)
        keep = (
            (np.diff(particle, prepend=-1) > 0)
            & (charge.values[particle] != 0)
            & (state_of_track[track] >= 0)
        )
        once = np.sort(np.unique(track[keep], return_index=True)[1])
        particle, track = particle[keep][once], track[keep][once]
        state = state_of_track[track]

        px, py, pz = _stack(momentum)[particle].T
        result = _Charged(charge, states, particle, track, state, _stack(helix)[state], np.hypot(px, py))
        astray = np.abs(np.arctan2(pz, result.pt) - np.arctan(result.helix[:, 4])) > 0.05
        if 2 * np.count_nonzero(astray) > len(astray) >= 10:
            raise relation.mismatch(chunk, self.tracks)
        return result

    def pt_and_omega(self, chunk: Chunk) -> tuple[Floats, Floats]:
        charged = self.charged(chunk)
        return charged.pt, charged.helix[:, 2]


def _collection(chunk: Chunk, kind: str, chosen: str | None) -> str:
    usual, member = _USUAL[kind]
    tried = (chosen,) if chosen else usual
    for name in tried:
        if chunk.has(f"{name}.{member}"):
            return name
    present = [
        name.rpartition("/")[2].partition(".")[0] for name in chunk.names if name.endswith(f".{member}")
    ]
    raise InputError(
        f"{chunk.source.path}: there are no {kind} called {' or '.join(tried)}. Name them with"
        f" --set input.{kind}=NAME, out of {', '.join(present) or 'none'}."
        + (" Or have N jets made of each event: --set input.cluster=N" if kind == "jets" else "")
    )


def _read(chunk: Chunk, collection: str, names: Sequence[str]) -> list[Column]:
    fields = [Field(f"{collection}.{name}", dtype=None) for name in names]
    columns = chunk.read(fields)
    return [columns[field.name] for field in fields]


def _stack(columns: Sequence[Column]) -> Floats:
    return np.stack([column.values for column in columns], axis=1)


def _leptons(chunk: Chunk, particles: str) -> Integers:
    """Particle flow states a particle's kind; the Delphes converter only gives it the lepton's mass."""
    kind, mass = _read(chunk, particles, (_kind(chunk, particles), "mass"))
    lepton = np.zeros(len(mass.values), np.int32)
    for code, lepton_mass in _LEPTON_MASSES.items():
        by_mass = (kind.values == 0) & (np.abs(mass.values - lepton_mass) < 1e-4)
        lepton[(np.abs(kind.values) == code) | by_mass] = code
    return lepton


def generated(chunk: Chunk) -> Generated | None:
    """The generator's particles, if the file has them."""
    name = next((name for name in _GENERATED if chunk.has(f"{name}.PDG")), None)
    if name is None:
        return None
    pdg, *momentum = _read(chunk, name, ("PDG", *_MOMENTUM))
    child, parent = Relation(name, "parents", 0).follow(chunk, pdg, name)
    parent_pdg = np.zeros_like(pdg.values)
    parent_pdg[child[::-1]] = pdg.values[parent[::-1]]
    return Generated(events_of(pdg), pdg.values, parent_pdg, _stack(momentum))
