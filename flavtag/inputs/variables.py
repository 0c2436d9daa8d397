"""What the track tagger sees, and the scale on which it sees each quantity.

Only what a detector measures is here: no truth. Nothing depends on the azimuth or on the origin of the
coordinates, and only `SIGNED` on the overall sign of the charges.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from flavtag.results import INPUTS
from nn_core.ops import Column

CONES = (0.08, 0.16, 0.3, 0.6)
"""The radii within which neutral particles are summed, in radians."""
RAPIDITIES = (1.5, 2.0, 2.5)
"""Those above which tracks are summed."""
LEPTONS = ("electron", "muon")
"""Flags that are both -1 for a track whose identity is not known."""
MOST_NEUTRALS = 16
"""So many neutral particles of a jet, the hardest, have a row of their own."""

_Entry = tuple[str, str, *tuple[Column, ...]]


@dataclass(frozen=True)
class Quantity:
    """A physical value, and the one or two network inputs of order 1 that are made from it."""

    name: str
    unit: str
    views: tuple[Column, ...]


def _log(low: float, high: float) -> Column:
    """The magnitude, from about -1.5 at `low` and below to 1.5 at `high` and above."""
    bottom, top = math.log10(low), math.log10(high)
    middle, scale = (bottom + top) / 2, 3 / (top - bottom)
    return Column(0, absolute=True, high=high, shift=low, function="log10", offset=-middle, scale=scale)


def _tanh(size: float) -> Column:
    return Column(0, factor=1 / size, function="tanh", scale=1.5)


def _quantities(*rows: _Entry) -> tuple[Quantity, ...]:
    return tuple(Quantity(name, unit, tuple(views)) for name, unit, *views in rows)


def _split(axis: str) -> tuple[_Entry, ...]:
    """The results of `misses.split_miss`."""
    return (
        (f"{axis}_forward", "", _tanh(4), _log(0.5, 300)),
        (f"{axis}_sideways", "", _log(0.5, 300)),
        (f"{axis}_crossing", "mm", _tanh(3), _log(0.03, 100)),
    )


_FLAG, _ANGLE, _PT = Column(0), _log(0.005, 1), _log(0.02, 5)

_FIRST_OF_TRACKS = _quantities(
    # Kinematics and identity.
    ("momentum_fraction", "", _log(1e-3, 1), _tanh(0.4)),
    ("pt_rel", "GeV", _log(0.03, 10)),
    ("jet_angle", "rad", _log(0.01, 3)),
    *((name, "", Column(0, low=0)) for name in LEPTONS),
    ("selected", "", _FLAG),
    # Against the primary vertex and the jet axis.
    ("significance_xy", "", _tanh(4)),
    ("significance_z", "", _tanh(4)),
    ("significance_3d", "", _log(0.5, 1000), _tanh(5)),
    ("impact_3d", "mm", _log(0.003, 100)),
    ("impact_error", "mm", _log(0.002, 1)),
    *_split("jet"),
    ("in_primary_fit", "", _FLAG),
    # Against the line to the last secondary vertex.
    ("attached", "", _FLAG),
    ("chain_fraction", "", _tanh(1.5)),
    ("chain_significance", "", _log(0.5, 100)),
    ("nearest_vertex_chi2", "", _log(0.5, 1000)),
    # The vertex that the track joined.
    ("in_primary", "", _FLAG),
    ("in_first", "", _FLAG),
    ("in_later", "", _FLAG),
    ("vertex_flight", "mm", _log(0.05, 100)),
    ("vertex_significance", "", _log(1, 1000)),
    ("vertex_tracks", "", _tanh(5)),
    ("vertex_mass", "GeV", _tanh(2.5)),
    ("vertex_momentum_fraction", "", _tanh(0.6)),
    ("vertex_missing_pt", "GeV", _tanh(1.5)),
    ("vertex_charge", "", _tanh(2)),
    # Two-track vertices with the other displaced tracks.
    ("v0", "", _FLAG),
    ("partners", "", _tanh(4)),
    ("heaviest_pair", "GeV", _tanh(2.5)),
    ("pair_chi2", "", _tanh(5)),
    ("pair_mass", "GeV", _tanh(2)),
    ("pair_flight", "mm", _log(0.05, 300)),
    ("pair_significance", "", _log(1, 1000)),
    ("pair_pointing", "rad", _log(0.003, 3)),
    ("pair_jet_angle", "rad", _log(0.01, 3)),
    ("pair_charge", "", _FLAG),
    # Against the axes of `flavtag.inputs.shapes`, and together with other tracks.
    ("displaced", "", _FLAG),
    *((f"pt_{axis}", "GeV", _PT) for axis in ("core", "flight", "displaced", "hard")),
    ("rapidity", "", Column(0, offset=-2, scale=0.7)),
    *_split("core"),
    *_split("flight"),
    ("mass_with_displaced", "GeV", _tanh(3)),
    ("mass_with_leading", "GeV", _tanh(2)),
    ("charge_with_leading", "", _FLAG),
    ("charge_with_displaced", "", _tanh(2)),
    ("charge_with_jet", "", _tanh(4)),
)

_FIRST_OF_JETS = _quantities(
    # `results.INPUTS`.
    ("JointProbRPhi", "", _FLAG, _log(1e-12, 1)),
    ("JointProbZ", "", _FLAG, _log(1e-12, 1)),
    ("D0Significance1", "", _tanh(20)),
    ("D0Significance2", "", _tanh(10)),
    ("Z0Significance1", "", _tanh(20)),
    ("Z0Significance2", "", _tanh(10)),
    ("Momentum1", "GeV", _log(0.5, 200)),
    ("Momentum2", "GeV", _log(0.5, 200)),
    ("NumTracksInVertices", "", _tanh(5)),
    ("DecayLength", "mm", _log(0.05, 100)),
    ("DecayLengthSignificance", "", _log(1, 1000)),
    ("RawMomentum", "GeV", _log(1, 300)),
    ("PTCorrectedMass", "GeV", _tanh(3)),
    ("SecondaryVertexProbability", "", _FLAG),
    ("NumVertices", "", Column(0, high=5, offset=-2)),
    ("JetEnergy", "GeV", _log(5, 500)),
    # The jet as a whole.
    ("abs_cos_theta", "", _FLAG),
    ("n_tracks", "", _log(2, 60)),
    ("charged_fraction", "", _tanh(1)),
    ("mass_fraction", "", _log(0.03, 1)),
    # Sums over displaced tracks that are in no V0: loosely, tightly, and those in secondary vertices.
    *(
        row
        for group in ("loose", "tight", "vertexed")
        for row in (
            (f"{group}_tracks", "", _tanh(5)),
            (f"{group}_mass", "GeV", _tanh(3)),
            (f"{group}_momentum_fraction", "", _tanh(0.6)),
            (f"{group}_missing_pt", "GeV", _tanh(1.5)),
            (f"{group}_abs_charge", "", _tanh(2)),
        )
    ),
    # The momentum flow of `flavtag.inputs.shapes`. "Unseen" is the jet less its tracks.
    *((f"{axes}_angle", "rad", _ANGLE) for axes in ("core_jet", "flight_core", "flight_jet", "flight_hard")),
    ("unseen_pt", "GeV", _log(0.1, 20)),
    ("unseen_pl", "GeV", _tanh(30), _log(2, 300)),
    *(
        row
        for place in range(len(RAPIDITIES))
        for row in (
            (f"slice{place}_mass", "GeV", _tanh(4)),
            (f"slice{place}_energy", "GeV", _log(3, 300)),
            (f"slice{place}_pt", "GeV", _log(0.03, 5)),
        )
    ),
    *(
        row
        for place in range(len(CONES))
        for row in (
            (f"cone{place}_neutrals", "", _tanh(6)),
            (f"cone{place}_energy", "GeV", _log(0.5, 100)),
            (f"cone{place}_hadron_energy", "GeV", _log(0.5, 100)),
            (f"cone{place}_mass_with_displaced", "GeV", _tanh(5)),
            (f"cone{place}_pt_with_displaced", "GeV", _log(0.05, 5)),
        )
    ),
)

FIRST_WIDTHS = len(_FIRST_OF_JETS), len(_FIRST_OF_TRACKS)
"""A model of `Depth.TRACK_TAGGER_INPUTS` takes only so many quantities of a jet, and of a track."""

TRACK_QUANTITIES = _FIRST_OF_TRACKS + _quantities(
    # From ionisation and time of flight.
    *((name, "", _FLAG) for name in ("identified", "kaon", "proton")),
    ("kaon_odds", "", _tanh(5)),
    # The K0S or Lambda that the track is in.
    *((name, "", _FLAG) for name in ("in_k0s", "in_lambda")),
    ("v0_flight", "mm", _log(3, 2000)),
    ("v0_momentum_fraction", "", _tanh(0.3)),
    # Against the jet's other tracks.
    ("strange_fraction", "", _tanh(0.3)),
    ("harder_fraction", "", _tanh(0.5)),
    ("charge_with_kaons", "", _tanh(0.5)),
    ("charge_with_displaced_kaons", "", _tanh(1.5)),
    ("charge", "", _FLAG),
    ("kaon_charge", "", _FLAG),
)

JET_QUANTITIES = _FIRST_OF_JETS + _quantities(
    # Sums over all particles, of z^2, sqrt(z), z angle and z sqrt(angle); z is the share of the energy.
    ("dispersion", "", _log(0.02, 1)),
    ("soft_count", "", _log(1, 10)),
    ("width", "", _log(0.03, 1)),
    ("core_width", "", _log(0.1, 1)),
    ("n_neutrals", "", _log(2, 60)),
    ("neutral_hadron_fraction", "", _tanh(0.4)),
    # The counts of `flavtag.inputs.nearest`.
    *((f"nearest_{kind}", "", _log(2, 60), _tanh(30)) for kind in ("tracks", "neutrals")),
    # With the hadrons' identities.
    *((name, "", _tanh(3)) for name in ("kaons", "v0s", "displaced_kaons")),
    ("leading_strange_fraction", "", _tanh(0.3)),
    ("abs_kaon_charge", "", _tanh(0.5)),
    ("displaced_mass", "GeV", _tanh(3)),
    ("displaced_pt", "GeV", _tanh(1.5)),
    *((f"{name}_charge", "", _tanh(2)) for name in ("b_vertex", "c_vertex", "displaced_kaon")),
    *((f"{name}_charge", "", _tanh(0.7)) for name in ("jet", "jet_kaon")),
)

NEUTRAL_QUANTITIES = _quantities(
    ("momentum_fraction", "", _log(3e-3, 1), _tanh(0.3)),
    ("hadron", "", _FLAG),
    ("jet_angle", "rad", _log(0.01, 3)),
    ("track_angle", "rad", _log(0.01, 1)),
    ("pt_flight", "GeV", _PT),
    ("rapidity", "", Column(0, high=6, offset=-2, scale=0.7)),
    ("mass_with_displaced", "GeV", _tanh(3)),
)

SIGNED = frozenset(
    {
        "charge",
        *(f"{of}_charge" for of in ("kaon", "b_vertex", "c_vertex", "displaced_kaon", "jet", "jet_kaon")),
    }
)
"""The quantities that only a tagger of quarks against antiquarks is shown."""


class Row(Protocol):
    """A row of float32 as a struct, whose fields are the quantities' names."""

    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: float) -> None: ...


def _row(quantities: tuple[Quantity, ...], **groups: tuple[str, ...]) -> np.dtype[Any]:
    """The dtype of a `Row`. Quantities that repeat under a group's prefixes become an array of structs."""
    names = [quantity.name for quantity in quantities]
    fields: list[tuple[str, Any]] = [(name, np.float32) for name in names]
    for group, prefixes in groups.items():
        members = [
            (name.removeprefix(prefixes[0]), np.float32) for name in names if name.startswith(prefixes[0])
        ]
        first = [name for name, _ in fields].index(prefixes[0] + members[0][0])
        fields[first : first + len(members) * len(prefixes)] = [(group, (members, (len(prefixes),)))]
    return np.dtype(fields, align=True)


LCFI_ROW = _row(JET_QUANTITIES[: len(INPUTS)])
TRACK_ROW, NEUTRAL_ROW = _row(TRACK_QUANTITIES), _row(NEUTRAL_QUANTITIES)
JET_ROW = _row(
    JET_QUANTITIES,
    groups=("loose_", "tight_", "vertexed_"),
    slices=tuple(f"slice{place}_" for place in range(len(RAPIDITIES))),
    cones=tuple(f"cone{place}_" for place in range(len(CONES))),
)
