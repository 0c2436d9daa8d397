"""What the track tagger sees, and the scale on which it sees each quantity.

Only what a detector measures is here: no truth, and no particle identity beyond leptons. Nothing depends
on the azimuth, on the origin of the coordinates or on the overall sign of the charges.
"""

import math
from dataclasses import dataclass, replace

from nn_core.ops import Column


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


def _table(*rows: tuple[str, str, *tuple[Column, ...]]) -> tuple[Quantity, ...]:
    return tuple(Quantity(name, unit, tuple(views)) for name, unit, *views in rows)


def columns(quantities: tuple[Quantity, ...]) -> tuple[Column, ...]:
    """The transform from a row of these quantities to network inputs."""
    return tuple(replace(view, source=place) for place, q in enumerate(quantities) for view in q.views)


def places(quantities: tuple[Quantity, ...], first: str) -> int:
    """The column at which a group of quantities starts."""
    return [quantity.name for quantity in quantities].index(first)


_FLAG = Column(0)

TRACK_QUANTITIES = _table(
    # Kinematics and identity.
    ("momentum_fraction", "", _log(1e-3, 1), _tanh(0.4)),
    ("pt_rel", "GeV", _log(0.03, 10)),
    ("jet_angle", "rad", _log(0.01, 3)),
    ("relative_charge", "", _FLAG),
    ("electron", "", _FLAG),
    ("muon", "", _FLAG),
    ("selected", "", _FLAG),
    # Against the primary vertex and the jet axis.
    ("significance_xy", "", _tanh(4)),
    ("significance_z", "", _tanh(4)),
    ("significance_3d", "", _log(0.5, 1000), _tanh(5)),
    ("impact_3d", "mm", _log(0.003, 100)),
    ("impact_error", "mm", _log(0.002, 1)),
    ("forward_significance", "", _tanh(4), _log(0.5, 300)),
    ("sideways_significance", "", _log(0.5, 300)),
    ("jet_crossing", "mm", _tanh(3), _log(0.03, 100)),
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
    ("vertex_tracks", "", _tanh(5)),
    ("vertex_mass", "GeV", _tanh(2.5)),
    ("vertex_flight", "mm", _log(0.05, 100)),
    ("vertex_significance", "", _log(1, 1000)),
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
)

JET_QUANTITIES = _table(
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
)
