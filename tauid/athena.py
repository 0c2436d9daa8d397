"""An identifier in the pieces that Athena holds: a network and a flattening for each number of prongs.

Athena chooses the network and flattens its score itself. The networks here are for its ONNX tool,
TauGNNEvaluator, which hands over physical values in MeV and mm; `tauid.lwtnn` has those for its RNN tool.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nn_core import InputError, Model, Output, ops
from nn_core.formats.rescale import in_units
from nn_core.ops.arithmetic import Where
from nn_core.ops.rewrite import rewritten
from nn_core.stats.requirements import met
from tauid.domains import HITS, requirement
from tauid.graph import Classifier, Parts
from tauid.layout import CLUSTERS, OUR_UNITS, PILEUP, PRONGS, PT, SCALARS, TRACKS, Net, ProngClass, name_of
from tauid.quantiles import Floats

#: Athena's networks. The one for two prongs is optional; without it, that for three serves them too.
CLASS_OF: dict[Net, ProngClass] = {"0p": "0p", "1p": "1p", "2p": "mp", "3p": "mp"}
TENSORS = {SCALARS: "tau_vars", TRACKS: "track_vars", CLUSTERS: "cluster_vars"}
OUTPUTS = ("ptau", "pjet")
#: Athena's score of a tau that it could not score. It passes no working point.
UNSCORED = -1111.0

_SAME_NAME = {
    SCALARS: (
        "pt", "eta", "ptJetSeed", "centFrac", "isolFrac", "etOverPtLeadTrk", "innerTrkAvgDist", "dRmax",
        "absipSigLeadTrk", "SumPtTrkFrac", "EMPOverTrkSysP", "ptRatioEflowApprox", "mEflowApprox",
        "trFlightPathSig", "massTrkSys", "sumEMCellEtOverLeadTrkPt", "etaJetSeed",
    ),
    TRACKS: ("dEta", "dPhi", "d0SigTJVA", "z0sinthetaSigTJVA", "qOverP", "eProbabilityHT", *HITS),
    CLUSTERS: ("et", "dEta", "dPhi", "SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA"),
}  # fmt: skip
#: By group and by our name, Athena's for each variable that the tool defines.
_NAMES = {group: {name: name for name in names} for group, names in _SAME_NAME.items()}
_NAMES[TRACKS] |= {"pt": "trackPt", "eta": "trackEta", "d0": "d0TJVA", "z0sinThetaTJVA": "z0sinthetaTJVA"}
# Athena interpolates the score between these bins, and we its logit between a few nodes.
_PT_BINS, _PILEUP_BINS = 60, 12


def joined(scalar: ops.Input, nodes: Mapping[Net, ops.Node]) -> dict[ProngClass, ops.Node]:
    """By class, from a node for each network. Those for two and for three prongs become one."""
    found = {CLASS_OF[net]: nodes[net] for net in CLASS_OF if net in nodes}
    if "2p" in nodes:
        prongs = ops.Column(scalar.variables.index(name_of(PRONGS)), high=3, offset=-2)
        found["mp"] = ops.Route(ops.Transform(scalar, (prongs,)), (nodes["2p"], nodes["3p"]))
    return found


@dataclass(frozen=True)
class Flattening:
    """The score at which each whole percentage of taus passes, as TauWPDecorator's histograms hold it.

    Attributes
    ----------
    cuts : shape (100, pT bins, pile-up bins), at the middle of each bin
    pt, pileup : the edges; pT is in MeV
    """

    cuts: Floats
    pt: Floats
    pileup: Floats


@dataclass(frozen=True)
class Pieces:
    """An identifier's `parts`, and its networks as Athena numbers them."""

    parts: Parts
    nets: Mapping[Net, Classifier]

    @classmethod
    def of(cls, model: Model) -> "Pieces":
        parts = Parts.of(in_units(model, OUR_UNITS))
        if not parts.networks:
            raise InputError("the identifier has only BDTs, and Athena's tau tools take only networks")
        nets: dict[Net, Classifier] = {}
        scalar = parts.inputs[SCALARS]
        for prongs, one in parts.networks.items():
            if isinstance(one.logit, ops.Route):
                cuts = one.cuts.branches if isinstance(one.cuts, ops.Route) else (None, None)
                nets["2p"], nets["3p"] = map(Classifier, one.logit.branches, cuts)
            elif name_of(PRONGS) in Classifier(one.logit, None).reads(scalar):
                nets["2p"], nets["3p"] = (
                    replace(one, logit=_with_tracks(one.logit, scalar, n)) for n in (2, 3)
                )
            else:
                nets["3p" if prongs == "mp" else prongs] = one
        return cls(parts, nets)

    def network(self, net: Net) -> Model:
        """One network on Athena's variables. A candidate with an impossible value gets `UNSCORED`."""
        inputs, logit = self.parts.inputs, self.nets[net].logit
        scalar = inputs[SCALARS]
        reads = Classifier(logit, None).reads(scalar)
        sound = requirement(inputs, CLASS_OF[net], reads, self.parts.sentinels)
        sound = replace(
            sound, domains={**sound.domains, scalar: {n: sound.domains[scalar][n] for n in reads}}
        )
        both = ops.Activate(ops.Dense(logit, np.array([[1.0, -1.0]]), np.zeros(2)), ops.SIGMOID)
        result = Where(met([sound]), both, ops.Constant.of(UNSCORED))

        theirs = {
            g: _renamed(g, node, reads if g == SCALARS else node.variables) for g, node in inputs.items()
        }
        changes: dict[ops.Node, ops.Node] = {inputs[group]: node for group, node in theirs.items()}
        # The columns that nothing reads keep their places, with any value.
        places = (reads.index(name) if name in reads else 0 for name in scalar.variables)
        changes[scalar] = ops.Select(theirs[SCALARS], tuple(places))
        output = Output(rewritten([result], changes)[result], OUTPUTS)
        return Model({"probabilities": output}, inputs=tuple(theirs.values()))

    def flattening(self, net: Net) -> Flattening | None:
        """None for a network with raw scores."""
        table, scalar = self.nets[net].cuts, self.parts.inputs[SCALARS]
        if not isinstance(table, ops.Table):
            return None
        # The outer bins lie where the cuts have become constant.
        pt = np.logspace(table.first[0] - 0.05, table.first[-1] + 0.05, _PT_BINS + 1)
        margin = max(np.ptp(table.second) / (_PILEUP_BINS - 1), 1) / 2
        pileup = np.linspace(table.second[0] - margin, table.second[-1] + margin, _PILEUP_BINS + 1)
        centres = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in (pt, pileup)), indexing="ij")
        values = {
            name_of(variable): grid.ravel() for variable, grid in zip((PT, PILEUP), centres, strict=True)
        }
        rows = np.column_stack([values.get(name, 0 * centres[0].ravel()) for name in scalar.variables])
        flat = 1 - np.arange(100) / 100
        logits = [np.interp(flat, self.parts.levels, knots) for knots in Model({"y": table})(rows)["y"]]
        return Flattening((1 / (1 + np.exp(-np.transpose(logits)))).reshape(100, _PT_BINS, -1), pt, pileup)


def _with_tracks(logit: ops.Node, scalar: ops.Input, count: int) -> ops.Node:
    """For candidates with so many tracks. Athena does not pass that number, but picks a network by it."""
    tracks = scalar.variables.index(name_of(PRONGS))
    fixed = ops.Column(scalar.variables.index(name_of(PT)), factor=0, offset=count)
    changes = {
        node: {"columns": tuple(fixed if column.source == tracks else column for column in node.columns)}
        for node in ops.ordered([logit])
        if isinstance(node, ops.Transform) and node.x is scalar
    }
    return rewritten([logit], dict(changes.items()))[logit]


def _renamed(group: str, node: ops.Input, names: list[str]) -> ops.Input:
    if unknown := [name for name in names if name not in _NAMES[group]]:
        raise InputError(f"Athena's tau tool does not define {group}.{unknown[0]}; train without it")
    columns = tuple(replace(c, name=_NAMES[group][c.name]) for c in node.columns if c.name in names)
    return replace(
        node, name=TENSORS[group], columns=columns, sort_by=node.sort_by and _NAMES[group][node.sort_by]
    )
