"""From physical values to the inputs of the networks, with ATLAS's transforms. MeV, mm and base-10 logs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nn_core import Model, Ragged, ops
from tauid.layout import (
    CLASSES,
    CLUSTERS,
    INPUT_NAMES,
    LEADING,
    SCALARS,
    TRACKS,
    ProngClass,
    name_of,
    unit_of,
)
from tauid.settings import Variables

Arrays = Mapping[str, NDArray[np.float32] | Ragged]

#: The candidate's own variable that each track and cluster is given too.
REPEATED = "ptJetSeed"
# A tau's structure lies at a tenth of the cone's size. The first layer could learn to magnify angles, but
# does so only for some seeds; on a small sample, magnified angles only help it to overfit.
_CANDIDATES_PER_MAGNIFICATION, _MOST_MAGNIFICATION = 8000, 10


@dataclass(frozen=True)
class Feature:
    """How one variable is transformed, and how its offset and scale are then fitted."""

    column: ops.Column
    scaling: Literal["mean_std", "min_max", "angle"] = "mean_std"


def _log(low: float = -np.inf, shift: float = 0.0, absolute: bool = False) -> Feature:
    return Feature(ops.Column(0, absolute=absolute, low=low, shift=shift, function="log10"))


def _within(low: float, high: float) -> Feature:
    return Feature(ops.Column(0, low=low, high=high))


_PLAIN = Feature(ops.Column(0))
_ANGLE = Feature(ops.Column(0, scale=1 / 0.4), "angle")
_HITS = Feature(ops.Column(0), "min_max")

# The floors also absorb the -1111 that stands for "undefined", where `tauid.domains` lets it through.
FEATURES: dict[str, dict[str, Feature]] = {
    TRACKS: {
        "pt": _log(),
        "ptJetSeed": _log(),
        "d0": _log(shift=1e-6, absolute=True),
        "z0sinThetaTJVA": _log(shift=1e-6, absolute=True),
        "dEta": _ANGLE,
        "dPhi": _ANGLE,
        "nIBLHitsAndExp": _HITS,
        "nPixelHitsPlusDeadSensors": _HITS,
        "nSCTHitsPlusDeadSensors": _HITS,
    },
    CLUSTERS: {
        "et": _log(),
        "ptJetSeed": _log(),
        "dEta": _ANGLE,
        "dPhi": _ANGLE,
        "SECOND_R": _log(shift=0.1),
        "SECOND_LAMBDA": _log(shift=0.1),
        "CENTER_LAMBDA": _log(shift=1e-6),
    },
    SCALARS: {
        "centFrac": _within(0, 1),
        "etOverPtLeadTrk": _log(low=0.1),
        "innerTrkAvgDist": _within(0, 1),
        "absipSigLeadTrk": _within(0, 30),
        "SumPtTrkFrac": _within(0, 1),
        "dRmax": _within(0, 1),
        "trFlightPathSig": _log(low=0.01),
        "massTrkSys": _log(low=140),
        "ChPiEMEOverCaloEME": _within(-4, 5),
        "EMPOverTrkSysP": _log(low=1e-3),
        "ptRatioEflowApprox": _within(0, 4),
        "mEflowApprox": _log(low=140),
        **dict.fromkeys(
            ("pt", "ptDetectorAxis", "ptIntermediateAxis"),
            Feature(ops.Column(0, factor=1e-3, high=100, function="log10")),
        ),
    },
}


def model_inputs(variables: Variables, networks: bool = True) -> dict[str, ops.Input]:
    """The inputs of an identifier by group; without `networks`, only what the BDT reads."""
    names = {SCALARS: [name_of(variable) for variable in variables.for_bdt()]}
    if networks:
        names[SCALARS] += [name for prongs in CLASSES for name in variables.of_network(prongs)]
        for group in variables.groups:
            wanted = variables.of_constituents(group)
            names[SCALARS] += [name for name in wanted if name == REPEATED]
            names[group] = [name for name in wanted if name != REPEATED]
    limits = {TRACKS: variables.max_tracks, CLUSTERS: variables.max_clusters}
    inputs = {}
    for group, listed in names.items():
        columns = tuple(ops.Variable(name, unit_of(f"{group}.{name}")) for name in dict.fromkeys(listed))
        order = name_of(LEADING[group]) if group in LEADING else None
        inputs[group] = ops.Input(INPUT_NAMES[group], columns, group in LEADING, limits.get(group, 0), order)
    return inputs


def select(scalar: ops.Input, names: tuple[str, ...]) -> ops.Select:
    """Some of a candidate's own variables, untransformed."""
    return ops.Select(scalar, tuple(map(scalar.variables.index, names)))


@dataclass(frozen=True)
class Features:
    """The transformed inputs of one network, and their names, by group."""

    nodes: Mapping[str, ops.Transform]
    names: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, inputs: Mapping[str, ops.Input], variables: Variables, prongs: ProngClass) -> "Features":
        """The transforms, with no offset or scale fitted yet."""
        names = {group: variables.of_constituents(group) for group in variables.groups}
        names[SCALARS] = variables.of_network(prongs)
        nodes = {}
        for group, wanted in names.items():
            source: ops.Node = inputs[group]
            held = inputs[group].variables
            if group != SCALARS and REPEATED in wanted:
                source = ops.Concat((source, ops.Repeat(select(inputs[SCALARS], (REPEATED,)), source)))
                held.append(REPEATED)
            columns = (replace(FEATURES[group].get(n, _PLAIN).column, source=held.index(n)) for n in wanted)
            nodes[group] = ops.Transform(source, tuple(columns))
        return cls(nodes, names)

    def scaled(self, sample: Arrays) -> "Features":
        """The same with offsets and scales fitted to a sample, pooled over the places in a sequence."""
        size = len(sample[INPUT_NAMES[SCALARS]])
        fitted = partial(_fitted, min(max(size / _CANDIDATES_PER_MAGNIFICATION, 1), _MOST_MAGNIFICATION))
        nodes = {}
        for group, result in Model(self.nodes)(sample).items():
            values = (result.values if isinstance(result, Ragged) else result).astype(np.float64)
            node = self.nodes[group]
            scalings = [FEATURES[group].get(name, _PLAIN).scaling for name in self.names[group]]
            nodes[group] = replace(node, columns=tuple(map(fitted, node.columns, scalings, values.T)))
        return Features(nodes, self.names)


def _fitted(
    magnification: float, column: ops.Column, scaling: str, values: NDArray[np.float64]
) -> ops.Column:
    if scaling == "angle":
        return replace(column, scale=column.scale * magnification)
    if not len(values):
        return column
    centre, width = (values.min(), np.ptp(values)) if scaling == "min_max" else (values.mean(), values.std())
    # Nothing can be learnt from a variable that never changes, so its untrained weights must not act later.
    constant = width <= 1e-6 * abs(centre)
    return replace(column, offset=-float(centre), scale=0.0 if constant else 1 / float(width))
