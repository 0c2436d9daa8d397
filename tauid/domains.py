"""What each tau variable can be, in MeV and mm, and what a classifier requires of a candidate."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from nn_core import ops
from nn_core.stats.requirements import Requirement
from nn_core.stats.values import POSITIVE_SENTINELS, SENTINELS, Domain
from tauid.layout import CLASSES, CLUSTERS, LEADING, PRONGS, SCALARS, TRACKS, ProngClass, name_of

#: By class and by high-level variable, the sentinels that the training sample had.
Sentinels = dict[ProngClass, dict[str, tuple[float, ...]]]


def _number(low: float, high: float) -> Domain:
    return Domain(low, high, SENTINELS + POSITIVE_SENTINELS)


# Noise takes sums of cells a little below zero, and so fractions a little beyond 0 and 1. Rounding does the
# same to masses. The upper limits are beyond any collider; those of lengths are beyond any detector.
_MOMENTUM, _MASS, _RATIO = Domain(1e-6, 1e8), Domain(-0.5, 1e8), _number(-0.5, 1e9)
_FRACTION, _DISTANCE, _SIGNED = Domain(-0.25, 1.25), Domain(0, 10), _number(-1e9, 1e9)
_ANGLES = {"dEta": Domain(-10, 10), "dPhi": Domain(-3.1416, 3.1416)}
HITS = (
    "nIBLHitsAndExp", "nPixelHitsPlusDeadSensors", "nSCTHitsPlusDeadSensors",
    "nInnermostPixelHits", "nPixelHits", "nSCTHits",
)  # fmt: skip
DOMAINS: dict[str, dict[str, Domain]] = {
    SCALARS: {
        **dict.fromkeys(("pt", "ptJetSeed", "ptDetectorAxis", "ptIntermediateAxis"), _MOMENTUM),
        **dict.fromkeys(("massTrkSys", "mEflowApprox"), _MASS),
        **dict.fromkeys(("etOverPtLeadTrk", "EMPOverTrkSysP", "ptRatioEflowApprox"), _RATIO),
        **dict.fromkeys(("innerTrkAvgDist", "dRmax"), _DISTANCE),
        **dict.fromkeys(("trFlightPathSig", "ChPiEMEOverCaloEME"), _SIGNED),
        **dict.fromkeys(("centFrac", "isolFrac"), _FRACTION),
        "SumPtTrkFrac": Domain(-1e-3, 1.001),
        "absipSigLeadTrk": _number(0, 1e9),
        "eta": Domain(-10, 10),
        "mu": _number(0, 2000),
        **dict.fromkeys(("nTracks", "nTracksIsolation"), Domain(0, 500)),
    },
    TRACKS: {
        "pt": Domain(1e-6, 1e12),  # a nearly straight track has any momentum
        **dict.fromkeys(("d0", "z0sinThetaTJVA"), Domain(-990, 990)),
        **dict.fromkeys(("d0SigTJVA", "z0sinthetaSigTJVA"), _SIGNED),
        **dict.fromkeys(HITS, Domain(0, 90)),
        **_ANGLES,
    },
    CLUSTERS: {
        "et": _MOMENTUM,
        **dict.fromkeys(("SECOND_R", "SECOND_LAMBDA"), Domain(-0.05, 1e8)),
        "CENTER_LAMBDA": Domain(0, 9000),
        **_ANGLES,
    },
}
#: The prongs that it takes for these to be defined.
PRONGS_NEEDED = {"trFlightPathSig": 2, "massTrkSys": 2} | dict.fromkeys(
    ("etOverPtLeadTrk", "EMPOverTrkSysP", "innerTrkAvgDist", "dRmax", "absipSigLeadTrk"), 1
)
_PRONGS = {"0p": Domain(0, 0), "1p": Domain(1, 1), "mp": Domain(2, 500)}


def domain(group: str, name: str, expected: Iterable[float] = ()) -> Domain:
    """That of a variable. One that is not known by name can be any number but a sentinel."""
    return replace(DOMAINS[group].get(name, Domain()), expected=tuple(expected))


def may_be_undefined(name: str) -> bool:
    """Whether a classifier can learn what a sentinel means in this high-level variable."""
    return name not in ("mu", "nTracks") and DOMAINS[SCALARS].get(name) is not _MOMENTUM


def presumed_sentinels(scalar: ops.Input) -> Sentinels:
    """Those of a model that does not record them.

    They must lie in its training range, and the class must be one in which the variable can be undefined.
    Without ranges ATLAS is assumed, whose vertex fit and calorimeter sums can also fail in any class.
    """
    found: Sentinels = {prongs: {} for prongs in CLASSES}
    for variable in scalar.columns:
        name, low = variable.name, variable.low
        classes = CLASSES[: PRONGS_NEEDED.get(name)]
        values: tuple[float, ...]
        if low is None:
            classes = CLASSES if name in ("trFlightPathSig", "ChPiEMEOverCaloEME") else classes
            values = SENTINELS if name in (*PRONGS_NEEDED, "ChPiEMEOverCaloEME") else ()
        else:
            values = tuple(value for value in SENTINELS if value == low or value == -1111 > low)
        for prongs in classes if values and may_be_undefined(name) else ():
            found[prongs][name] = values
    return found


def requirement(
    inputs: Mapping[str, ops.Input], prongs: ProngClass, names: Iterable[str], sentinels: Sentinels
) -> Requirement:
    """That a candidate is of this class, and that its high-level `names` and its constituents are possible.

    Leave the tracks and clusters out of `inputs` for a classifier that does without. A candidate has at least
    one cluster, and a track for each prong, so an empty list is a broken one.
    """
    own = {name: domain(SCALARS, name, sentinels[prongs].get(name, ())) for name in names}
    if name_of(PRONGS) in inputs[SCALARS].variables:
        own[name_of(PRONGS)] = _PRONGS[prongs]
    domains = {inputs[SCALARS]: own}
    lists = {group: inputs[group] for group in LEADING if group in inputs}
    domains |= {node: {name: domain(group, name) for name in node.variables} for group, node in lists.items()}
    return Requirement(domains, tuple(n for group, n in lists.items() if group == CLUSTERS or prongs != "0p"))
