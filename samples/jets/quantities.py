"""The quantities that have units, under the ntuple's names. A branch map uses those for every layout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flavtag import layout
from flavtag.events import HELIX as PARAMETERS
from flavtag.events import Events, Floats
from samples.io.branch_map import BranchMap
from samples.io.fields import Field

_LENGTH_POWERS = (1, 0, -1, 1, 0)
_UNITS = {2: "mm^2", 1: "mm", 0: "", -1: "1/mm", -2: "1/mm^2"}

MOMENTUM = (
    *(Field(f"Jet_{axis}", unit="GeV", typical=(0.05, 1000.0)) for axis in ("px", "py", "pz")),
    Field("Jet_e", ("Jet_energy",), "GeV", (0.5, 2000.0)),
)
HELIX = tuple(
    Field(f"Track_{name}", unit=_UNITS[power]) for name, power in zip(PARAMETERS, _LENGTH_POWERS, strict=True)
)
COVARIANCE = tuple(
    Field(f"Track_{name}", unit=_UNITS[_LENGTH_POWERS[row] + _LENGTH_POWERS[column]])
    for name, row, column in zip(layout.COVARIANCE, *np.tril_indices(5), strict=True)
)
ENERGY, OMEGA = MOMENTUM[3], HELIX[2]


def in_our_units(events: Events, branches: BranchMap) -> Events:
    """Apply the units that a user has stated to events that were read under other names."""

    def scaled(values: Floats, fields: Sequence[Field]) -> Floats:
        factors = np.array([branches.scale(field) for field in fields])
        return values if np.all(factors == 1) else values * factors

    jets, tracks, neutrals = events.jets, events.tracks, events.neutrals
    return replace(
        events,
        jets=replace(jets, momentum=scaled(jets.momentum, MOMENTUM)),
        primary_z=None if events.primary_z is None else events.primary_z * branches.scale(HELIX[3]),
        neutrals=neutrals and replace(neutrals, momentum=scaled(neutrals.momentum, MOMENTUM[:3])),
        tracks=replace(
            tracks, helix=scaled(tracks.helix, HELIX), covariance=scaled(tracks.covariance, COVARIANCE)
        ),
    )
