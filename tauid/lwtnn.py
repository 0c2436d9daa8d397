"""The tau networks as Athena's RNN tool holds them: an lwtnn graph for each prong class.

Athena applies the logarithms and clamps in C++, by the variable's name. The JSON holds only offsets and
scales, and a high-level variable or a cluster moment keeps its raw name though it is transformed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nn_core import InputError, LoadError, Model, Output, ops
from nn_core.formats.lwtnn.layers import scaled
from nn_core.ops.rewrite import rewritten
from nn_core.stats.requirements import met
from tauid.athena import CLASS_OF, Pieces, joined
from tauid.card import Card
from tauid.domains import HITS, presumed_sentinels, requirement
from tauid.features import FEATURES, select
from tauid.graph import Classifier, Parts
from tauid.layout import (
    CLASSES,
    CLUSTERS,
    INPUT_NAMES,
    LEADING,
    OUR_UNITS,
    PILEUP,
    PRONGS,
    PT,
    SCALARS,
    TRACKS,
    Net,
    group_of,
    name_of,
    unit_of,
)
from tauid.quantiles import Floats
from tauid.settings import Variables, WorkingPoints

OUTPUT, LABEL = "rnnid_output", "sig_prob"

#: One of our variables, such as ``TauTracks.d0``, and what Athena does to it.
Recipe = tuple[str, ops.Column]
_AS_IT_IS, _LOG = ops.Column(0), ops.Column(0, function="log10")


def _bare(column: ops.Column) -> ops.Column:
    return replace(column, source=0, offset=0.0, scale=1.0)


def _like_ours(group: str, *names: str, **renamed: str) -> dict[str, Recipe]:
    pairs = {name: name for name in names} | renamed
    return {
        theirs: (f"{group}.{ours}", _bare(FEATURES[group][ours].column)) for theirs, ours in pairs.items()
    }


def _untouched(group: str, *names: str, **renamed: str) -> dict[str, Recipe]:
    pairs = {name: name for name in names} | renamed
    return {theirs: (f"{group}.{ours}", _AS_IT_IS) for theirs, ours in pairs.items()}


_OF_THE_TAU = {"pt_jetseed_log": ("TauJets.ptJetSeed", _LOG), "pt_tau_log": (PT, replace(_LOG, low=1e-6))}
#: By group and by Athena's name. Our own networks also clamp the fractions and distances from below.
_RECIPES: dict[str, dict[str, Recipe]] = {
    SCALARS: {
        **_like_ours(SCALARS, "pt", "ptDetectorAxis", "ptIntermediateAxis", "etOverPtLeadTrk", "massTrkSys"),
        **_like_ours(SCALARS, "EMPOverTrkSysP", "mEflowApprox", "trFlightPathSig"),
        **_untouched(SCALARS, "innerTrkAvgDist", "SumPtTrkFrac", "dRmax"),
        "centFrac": ("TauJets.centFrac", ops.Column(0, high=1)),
        "absipSigLeadTrk": ("TauJets.absipSigLeadTrk", ops.Column(0, absolute=True, high=30)),
        "ptRatioEflowApprox": ("TauJets.ptRatioEflowApprox", ops.Column(0, high=4)),
        "pt_tau_log": (PT, replace(_LOG, factor=1e-3, low=1e-6)),
        "ptJetSeed_log": ("TauJets.ptJetSeed", replace(_LOG, low=1e-3)),
    },
    TRACKS: {
        **_like_ours(TRACKS, pt_log="pt", d0_abs_log="d0", z0sinThetaTJVA_abs_log="z0sinThetaTJVA"),
        **_untouched(TRACKS, "dEta", "dPhi", *HITS, "d0SigTJVA", "z0sinthetaSigTJVA"),
        **_untouched(TRACKS, d0TJVA="d0", z0sinthetaTJVA="z0sinThetaTJVA"),
        **_OF_THE_TAU,
    },
    CLUSTERS: {
        **_like_ours(CLUSTERS, "dEta", "dPhi", "SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA", et_log="et"),
        **_OF_THE_TAU,
    },
}
# Older networks have it, but Athena no longer computes it.
_WITHDRAWN = "ptIntermediateAxis"


def export(model: Model) -> dict[Net, Model]:
    """Each network of an identifier, on Athena's transformed inputs."""
    nets = Pieces.of(model).nets
    if Card.of(model).architecture == "pooled" or INPUT_NAMES[CLUSTERS] not in model.inputs:
        raise InputError(
            "Athena's RNN tool runs only ATLAS's design: train with clusters and --set network.kind=rnn,"
            " or convert for its ONNX tool with --profile athena"
        )
    return {net: _exported(one.logit) for net, one in nets.items()}


def _exported(logit: ops.Node) -> Model:
    score = ops.Activate(logit, ops.SIGMOID)
    changes: dict[ops.Node, ops.Node] = {}
    inputs = {}
    for node in ops.ordered([score]):
        if isinstance(node, ops.Transform) and (held := _variables(node.x)):
            group = next((g for g in LEADING if node.steps and node.steps.name == INPUT_NAMES[g]), SCALARS)
            columns = tuple(ops.Variable(_their_name(group, held[c.source], c)) for c in node.columns)
            inputs[group] = ops.Input(INPUT_NAMES[group], columns, group != SCALARS)
            changes[node] = scaled(
                inputs[group], [c.offset for c in node.columns], [c.scale for c in node.columns]
            )
    output = Output(rewritten([score], changes)[score], (LABEL,))
    return Model({OUTPUT: output}, inputs=tuple(inputs[group] for group in INPUT_NAMES))


def _their_name(group: str, variable: str, column: ops.Column) -> str:
    """That of the very same transform or, failing that, of one that differs only in its clamps."""
    alike = {
        name: recipe
        for name, (source, recipe) in _RECIPES[group].items()
        if source == variable and recipe.function == column.function and name != _WITHDRAWN
    }
    if not alike:
        raise InputError(f"Athena's RNN tool cannot compute {variable}; train without it")
    return max(alike, key=lambda name: alike[name] == _bare(column))


def _variables(node: ops.Node) -> list[str]:
    """The variables in the columns of a node that only rearranges inputs; for any other, nothing."""
    match node:
        case ops.Input():
            group = next(group for group, name in INPUT_NAMES.items() if name == node.name)
            return [f"{group}.{name}" for name in node.variables]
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
    logits, usable : by network, its logit, and the node that is 1 where its inputs are sound
    """

    inputs: Mapping[str, ops.Input]
    logits: Mapping[Net, ops.Node]
    usable: Mapping[Net, ops.Node]

    @classmethod
    def of(cls, nets: Mapping[Net, Model]) -> "Assembly":
        """Join models that were read from lwtnn files. A class without one is left unscored."""
        if "2p" in nets and "3p" not in nets:
            raise LoadError("a 2-prong network needs a 3-prong one beside it, as in Athena")
        recipes = {net: _recipes(nets[net], net) for net in CLASS_OF if net in nets}
        used = (variable for own in recipes.values() for group in own.values() for variable, _ in group)
        variables = dict.fromkeys([PT, PILEUP, PRONGS, *LEADING.values(), *used])
        limits = {SCALARS: 0, TRACKS: Variables().max_tracks, CLUSTERS: Variables().max_clusters}
        inputs, logits, usable = {}, {}, {}
        for group, name in INPUT_NAMES.items():
            columns = tuple(ops.Variable(name_of(v), unit_of(v)) for v in variables if group_of(v) == group)
            order = name_of(LEADING[group]) if group in LEADING else None
            inputs[group] = ops.Input(name, columns, group in LEADING, limits[group], order)
        scalar = inputs[SCALARS]
        for net, own in recipes.items():
            logit = _logit(nets[net], net)
            changes: dict[ops.Node, ops.Node] = {
                nets[net].inputs[name]: _computed(inputs[group], scalar, own[group])
                for group, name in INPUT_NAMES.items()
            }
            logits[net] = rewritten([logit], changes)[logit]
            reads = [*Classifier(logits[net], None).reads(scalar), name_of(PT), name_of(PILEUP)]
            usable[net] = met([requirement(inputs, CLASS_OF[net], reads, presumed_sentinels(scalar))])
        return cls(inputs, logits, usable)

    def identifier(
        self, cuts: Mapping[Net, ops.Table] | None, levels: Floats, points: WorkingPoints
    ) -> Model:
        """The tau identifier, which has no BDT to fall back on.

        Parameters
        ----------
        cuts : from `flattening.fit_cuts` at `levels`. Without them the flat score is NaN, and nothing passes.
        """
        logits, tables = (joined(self.inputs[SCALARS], nodes) for nodes in (self.logits, cuts or {}))
        networks = {prongs: Classifier(logit, tables.get(prongs)) for prongs, logit in logits.items()}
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


def _recipes(net: Model, title: str) -> dict[str, list[Recipe]]:
    """Those of a net's variables, by group."""
    expected = {name: group != SCALARS for group, name in INPUT_NAMES.items()}
    if {name: node.sequence for name, node in net.inputs.items()} != expected:
        raise LoadError(f"the {title} net has the inputs {list(net.inputs)}; Athena's are {list(expected)}")
    recipes = {}
    for group, name in INPUT_NAMES.items():
        known = _RECIPES[group]
        if unknown := [variable for variable in net.inputs[name].variables if variable not in known]:
            raise LoadError(
                f"the {title} net's variable {unknown[0]!r} in {name} is not supported, since its transform "
                f"is not known. The known ones are {', '.join(known)}"
            )
        recipes[group] = [known[variable] for variable in net.inputs[name].variables]
    return recipes


def _computed(source: ops.Node, scalar: ops.Input, recipes: list[Recipe]) -> ops.Transform:
    """What Athena hands to one of a net's inputs."""
    held = _variables(source)
    if repeated := tuple(dict.fromkeys(name_of(variable) for variable, _ in recipes if variable not in held)):
        source = ops.Concat((source, ops.Repeat(select(scalar, repeated), source)))
        held = _variables(source)
    return ops.Transform(
        source, tuple(replace(column, source=held.index(variable)) for variable, column in recipes)
    )


def _logit(net: Model, title: str) -> ops.Node:
    match net.outputs.get(OUTPUT):
        case Output(ops.Activate(activation=ops.SIGMOID, steps=None) as node, labels) if labels == (LABEL,):
            return node.x
        case Output(ops.Dense(activation=ops.SIGMOID, steps=None) as layer, labels) if labels == (LABEL,):
            return replace(layer, activation=ops.LINEAR)
    raise LoadError(f"the {title} net needs the output {OUTPUT!r}, a sigmoid with the one label {LABEL!r}")
