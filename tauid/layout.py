"""The variables of a tau ntuple: ATLAS's names and units, and the other spellings in use.

A variable is known by its branch in ATLAS's ntuple, such as ``TauTracks.d0``. Names that are not listed here
are welcome too; they have no unit and only the spellings that follow from their group.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Literal

SCALARS, TRACKS, CLUSTERS = "TauJets", "TauTracks", "TauClusters"

#: The name of each group as an input of the model, and (but for the scalars) as a field of a candidate.
INPUT_NAMES = {SCALARS: "scalar", TRACKS: "tracks", CLUSTERS: "clusters"}

PT, ETA, PRONGS, PILEUP = "TauJets.pt", "TauJets.eta", "TauJets.nTracks", "TauJets.mu"
EVENT, WEIGHT, MATCHED = "TauJets.mcEventNumber", "TauJets.mcEventWeight", "TauJets.IsTruthMatched"
TRUE_PT, TRUE_PRONGS = "TauJets.truthPtVis", "TauJets.truthProng"

#: Constituents are kept in falling order of these.
LEADING = {TRACKS: "TauTracks.pt", CLUSTERS: "TauClusters.et"}

ProngClass = Literal["0p", "1p", "mp"]
#: Athena has a network for each of these.
Net = Literal["0p", "1p", "2p", "3p"]

#: The prong classes, in the order of ``min(nTracks, 2)``.
CLASSES: tuple[ProngClass, ...] = ("0p", "1p", "mp")
TITLES = {"0p": "0-prong", "1p": "1-prong", "mp": "multi-prong"}


class Decider(IntEnum):
    """The values of the output ``identifier``."""

    UNSCORED = 0
    NETWORK = 1
    BDT = 2


@dataclass(frozen=True)
class Unit:
    """A unit, and where the median size of a variable lies in it for any detector at a hadron collider."""

    name: str
    typical: tuple[float, float]


#: Those of `Candidates`, and of the graph behind any conversion.
OUR_UNITS = ("MeV", "mm")

_CANDIDATE_PT = Unit("MeV", (4e3, 7e6))
_CONSTITUENT_PT = Unit("MeV", (200, 3e6))
_MASS = Unit("MeV", (60, 3e5))

UNITS = {
    "TauJets.pt": _CANDIDATE_PT,
    "TauJets.ptJetSeed": _CANDIDATE_PT,
    "TauJets.ptDetectorAxis": _CANDIDATE_PT,
    "TauJets.ptIntermediateAxis": _CANDIDATE_PT,
    "TauJets.truthPtVis": _CANDIDATE_PT,
    "TauJets.massTrkSys": _MASS,
    "TauJets.mEflowApprox": _MASS,
    "TauTracks.pt": _CONSTITUENT_PT,
    "TauTracks.d0": Unit("mm", (0.011, 5)),
    "TauTracks.z0sinThetaTJVA": Unit("mm", (0.018, 200)),
    "TauClusters.e": _CONSTITUENT_PT,
    "TauClusters.et": _CONSTITUENT_PT,
    "TauClusters.SECOND_R": Unit("mm^2", (300, 1e6)),
    "TauClusters.SECOND_LAMBDA": Unit("mm^2", (800, 1e7)),
    "TauClusters.CENTER_LAMBDA": Unit("mm", (90, 1e4)),
}

_OWNERS = ("TauJets.", "TauJetsAuxDyn.", "TAU_", "taus.", "")
_PREFIXES = {
    SCALARS: _OWNERS,
    TRACKS: ("TauTracks.", *(owner + part for part in ("tracks.", "trk_", "track") for owner in _OWNERS)),
    CLUSTERS: (
        "TauClusters.",
        *(owner + part for part in ("clusters.", "cls_", "cluster") for owner in _OWNERS),
    ),
}
_RENAMINGS = {
    PILEUP: ("averageInteractionsPerCrossing", "EventInfoAuxDyn.averageInteractionsPerCrossing"),
    EVENT: ("eventNumber", "EventInfoAuxDyn.mcEventNumber", "EventInfoAuxDyn.eventNumber", "event"),
    WEIGHT: ("eventWeight", "weight"),
    "TauTracks.d0": ("d0TJVA",),
    "TauTracks.z0sinThetaTJVA": ("z0sinTheta",),
}


@cache
def group_of(variable: str) -> str:
    """Return ``TauTracks`` for ``TauTracks.d0``."""
    return variable.partition(".")[0]


@cache
def name_of(variable: str) -> str:
    """Return ``d0`` for ``TauTracks.d0``."""
    return variable.partition(".")[2]


def unit_of(variable: str) -> str:
    """Return ``mm`` for ``TauTracks.d0``, and nothing for a pure number or an unknown variable."""
    return UNITS[variable].name if variable in UNITS else ""


@cache
def spellings(variable: str) -> tuple[str, ...]:
    """Return the names that a variable goes by, best first. Case, dots and underscores do not matter."""
    names = (name_of(variable), *_RENAMINGS.get(variable, ()))
    return tuple(prefix + name for name in names for prefix in _PREFIXES[group_of(variable)])
