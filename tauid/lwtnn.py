"""The tau networks as Athena's RNN tool holds them: an lwtnn graph for each prong class.

Athena applies the logarithms and clamps in C++, by the variable's name. The JSON holds only offsets and
scales, and a high-level variable or a cluster moment keeps its raw name though it is transformed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nn_core import InputError, LoadError, Model, Output, ops
from nn_core.formats.lwtnn.layers import scaled
from nn_core.formats.rescale import in_units
from nn_core.ops.rewrite import rewritten
from nn_core.stats.requirements import met
from tauid.card import Card
from tauid.domains import presumed_sentinels, requirement
from tauid.features import FEATURES, Features, model_inputs
from tauid.graph import Classifier, Parts
from tauid.layout import (
    CLASSES,
    CLUSTERS,
    INPUT_NAMES,
    LEADING,
    OUR_UNITS,
    SCALARS,
    TITLES,
    TRACKS,
    ProngClass,
)
from tauid.quantiles import Floats
from tauid.settings import Variables, WorkingPoints

OUTPUT, LABEL = "rnnid_output", "sig_prob"

_RENAMED = {
    SCALARS: {},
    TRACKS: {
        "pt": "pt_log",
        "ptJetSeed": "pt_jetseed_log",
        "d0": "d0_abs_log",
        "z0sinThetaTJVA": "z0sinThetaTJVA_abs_log",
    },
    CLUSTERS: {"et": "et_log", "ptJetSeed": "pt_jetseed_log"},
}
_AS_IT_IS = ops.Column(0)
# Our own networks also clamp these to their physical range, which Athena does on one side or not at all.
_ATHENAS_CLAMPS = {
    "centFrac": ops.Column(0, high=1),
    "absipSigLeadTrk": ops.Column(0, absolute=True, high=30),
    "ptRatioEflowApprox": ops.Column(0, high=4),
    **dict.fromkeys(("innerTrkAvgDist", "SumPtTrkFrac", "dRmax"), _AS_IT_IS),
}
#: By group and by our name, what Athena does to each variable that both know.
_RECIPES = {
    group: {name: replace(feature.column, scale=1.0) for name, feature in features.items()}
    for group, features in FEATURES.items()
}
_RECIPES[TRACKS] |= dict.fromkeys(("nInnermostPixelHits", "nPixelHits", "nSCTHits"), _AS_IT_IS)
_RECIPES[SCALARS] |= _ATHENAS_CLAMPS
del _RECIPES[SCALARS]["ChPiEMEOverCaloEME"]


def export(model: Model) -> dict[ProngClass, Model]:
    """Each network of an identifier, on Athena's transformed inputs. The rest has no lwtnn form."""
    card = Card.of(model)
    if not card.networks:
        raise InputError("the identifier has only BDTs, and lwtnn holds only networks")
    networks = Parts.of(in_units(model, OUR_UNITS)).networks
    return {prongs: _exported(ops.Activate(one.logit, ops.SIGMOID)) for prongs, one in networks.items()}


def _exported(score: ops.Node) -> Model:
    changes: dict[ops.Node, ops.Node] = {}
    inputs = {}
    for node in ops.ordered([score]):
        if isinstance(node, ops.Transform) and (held := _variables(node.x)):
            group = next((g for g in LEADING if node.steps and node.steps.name == INPUT_NAMES[g]), SCALARS)
            names = [held[column.source] for column in node.columns]
            if unknown := [name for name in names if name not in _RECIPES[group]]:
                raise InputError(f"Athena's RNN tool cannot compute {group}.{unknown[0]}; train without it")
            columns = tuple(ops.Variable(_RENAMED[group].get(name, name)) for name in names)
            inputs[group] = ops.Input(INPUT_NAMES[group], columns, group != SCALARS)
            changes[node] = scaled(
                inputs[group], [c.offset for c in node.columns], [c.scale for c in node.columns]
            )
    output = Output(rewritten([score], changes)[score], (LABEL,))
    return Model({OUTPUT: output}, inputs=tuple(inputs[group] for group in INPUT_NAMES))


def _variables(node: ops.Node) -> list[str]:
    """The names of the columns of a node that only rearranges inputs; for any other, nothing."""
    match node:
        case ops.Input():
            return node.variables
        case ops.Repeat():
            return _variables(node.x)
        case ops.Select() if held := _variables(node.x):
            return [held[column] for column in node.columns]
        case ops.Concat() if all(parts := list(map(_variables, node.parts))):
            return [name for part in parts for name in part]
    return []


@dataclass(frozen=True)
class Assembly:
    """Athena's networks behind the sorting, truncation and transforms that its C++ does.

    Attributes
    ----------
    inputs : by group, the physical inputs of all the networks
    logits, usable : by class, the network's logit, and the node that is 1 where its inputs are sound
    """

    inputs: Mapping[str, ops.Input]
    logits: Mapping[ProngClass, ops.Node]
    usable: Mapping[ProngClass, ops.Node]

    @classmethod
    def of(cls, nets: Mapping[ProngClass, Model]) -> "Assembly":
        """Join models that were read from lwtnn files. A class without one is left unscored."""
        names = {prongs: _names(nets[prongs], TITLES[prongs]) for prongs in CLASSES if prongs in nets}
        together = {g: tuple(dict.fromkeys(n for own in names.values() for n in own[g])) for g in LEADING}
        variables = Variables(
            tracks=together[TRACKS],
            clusters=together[CLUSTERS],
            scalars={p: names[p][SCALARS] if p in names else ("pt",) for p in CLASSES},
            bdt={"1p": ("pt",), "mp": ("pt",)},
        )
        inputs, logits, usable = model_inputs(variables), {}, {}
        for prongs, own in names.items():
            chosen = variables.model_copy(update={"tracks": own[TRACKS], "clusters": own[CLUSTERS]})
            ours = Features.of(inputs, chosen, prongs).nodes
            features = Features({group: _as_athena(ours[group], group, own[group]) for group in own}, own)
            logit = _logit(nets[prongs], TITLES[prongs])
            changes: dict[ops.Node, ops.Node] = {
                nets[prongs].inputs[INPUT_NAMES[group]]: node for group, node in features.nodes.items()
            }
            logits[prongs] = rewritten([logit], changes)[logit]
            reads = [*Classifier(logits[prongs], None).reads(inputs[SCALARS]), *variables.of_flattening]
            usable[prongs] = met([requirement(inputs, prongs, reads, presumed_sentinels(inputs[SCALARS]))])
        return cls(inputs, logits, usable)

    def identifier(
        self, cuts: Mapping[ProngClass, ops.Table] | None, levels: Floats, points: WorkingPoints
    ) -> Model:
        """The tau identifier, which has no BDT to fall back on.

        Parameters
        ----------
        cuts : from `flattening.fit_cuts` at `levels`. Without them the flat score is NaN, and nothing passes.
        """
        networks = {p: Classifier(logit, cuts[p] if cuts else None) for p, logit in self.logits.items()}
        parts = Parts(self.inputs, networks, {}, levels, presumed_sentinels(self.inputs[SCALARS]))
        efficiencies = {prongs: list(points.of(prongs)) for prongs in CLASSES} if cuts else {}
        nodes = ops.ordered(self.logits.values())
        card = Card(
            architecture="rnn" if any(isinstance(node, ops.Recurrent) for node in nodes) else "deepset",
            networks=list(networks),
            bdt_variables=[],
            efficiencies=efficiencies,
            selection={},
            sentinels=parts.sentinels,
            units=OUR_UNITS,
        )
        metadata = card.metadata() | {"source": {"format": "lwtnn"}}
        return Model(parts.outputs(efficiencies), metadata, tuple(self.inputs.values()))


def _names(net: Model, title: str) -> dict[str, tuple[str, ...]]:
    """Our names for a net's variables, by group."""
    expected = {name: group != SCALARS for group, name in INPUT_NAMES.items()}
    if {name: node.sequence for name, node in net.inputs.items()} != expected:
        raise LoadError(f"the {title} net has the inputs {list(net.inputs)}; Athena's are {list(expected)}")
    names = {}
    for group, name in INPUT_NAMES.items():
        known = {_RENAMED[group].get(ours, ours): ours for ours in _RECIPES[group]}
        if unknown := [variable for variable in net.inputs[name].variables if variable not in known]:
            raise LoadError(
                f"the {title} net's variable {unknown[0]!r} in {name} is not supported, since its transform "
                f"is not known. The known ones are {', '.join(known)}"
            )
        names[group] = tuple(known[variable] for variable in net.inputs[name].variables)
        if group in LEADING and (first := next(iter(known))) not in net.inputs[name].variables:
            raise LoadError(f"the {title} net lacks {first}, by which its {name} are put in order")
    return names


def _as_athena(ours: ops.Transform, group: str, names: tuple[str, ...]) -> ops.Transform:
    pairs = zip(names, ours.columns, strict=True)
    return replace(ours, columns=tuple(replace(_RECIPES[group][name], source=c.source) for name, c in pairs))


def _logit(net: Model, title: str) -> ops.Node:
    match net.outputs.get(OUTPUT):
        case Output(ops.Activate(activation=ops.SIGMOID, steps=None) as node, labels) if labels == (LABEL,):
            return node.x
        case Output(ops.Dense(activation=ops.SIGMOID, steps=None) as layer, labels) if labels == (LABEL,):
            return replace(layer, activation=ops.LINEAR)
    raise LoadError(f"the {title} net needs the output {OUTPUT!r}, a sigmoid with the one label {LABEL!r}")
