"""The whole identifier as one graph: routing by prongs, the BDT fallback, flattening, working points."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nn_core import Output, ops
from tauid import flattening, working_points
from tauid.features import FEATURES, Features, select
from tauid.layout import CLASSES, CLUSTERS, LEADING, PRONGS, SCALARS, Decider, ProngClass, name_of
from tauid.quantiles import Floats
from tauid.settings import WorkingPoints

# No transformed input of a real track or cluster comes near this; sentinels such as -999 are beyond it.
_LARGEST_FEATURE = 100.0


@dataclass(frozen=True)
class Classifier:
    """A logit, the node that is 1 where it can be trusted, and the logits at which `levels` are reached."""

    logit: ops.Node
    usable: ops.Node
    cuts: ops.Table


def bdt_usable(scalar: ops.Input, names: tuple[str, ...]) -> ops.Node:
    """1 where these variables, and those of the flattening, are finite."""
    return ops.Finite(ops.Concat((select(scalar, names), flattening.position(scalar))))


def network_usable(scalar: ops.Input, features: Features, prongs: ProngClass) -> ops.Node:
    """1 where a candidate has sound high-level variables, tracks and clusters; `features` are unscaled.

    A candidate has at least one cluster, and a track for each prong, so an empty list is a broken one.
    """
    conditions = [bdt_usable(scalar, features.names[SCALARS]), ops.Finite(features.nodes[SCALARS])]
    for group, leading in LEADING.items():
        names = features.names[group]
        peaks = ops.Pool(ops.Activate(features.nodes[group], ops.Activation("abs")), "max")
        limits = [_LARGEST_FEATURE if name in FEATURES[group] else 1e30 for name in names]
        conditions.append(ops.Arithmetic("greater", ops.Constant.of(*limits), peaks))
        if group == CLUSTERS or prongs != "0p":
            hardest = ops.Select(peaks, (names.index(name_of(leading)),))
            conditions.append(ops.Arithmetic("greater", hardest, ops.Constant.of(0)))
    met = ops.Concat(tuple(conditions))
    return ops.Arithmetic("greater_equal", ops.Sum(met, (met.width,)), ops.Constant.of(met.width))


def identifier_outputs(
    scalar: ops.Input,
    networks: Mapping[ProngClass, Classifier],
    bdts: Mapping[ProngClass, Classifier],
    levels: Floats,
    points: WorkingPoints,
) -> dict[str, Output]:
    """Join the classifiers. Any class may lack its network or its BDT, and classes may share a forest.

    A candidate goes to its network if that can use it, otherwise to its BDT if that can. Otherwise its
    scores are NaN and it passes nothing.
    """
    reached = ops.Arithmetic("greater_equal", select(scalar, (name_of(PRONGS),)), ops.Constant.of(0, 1, 2))
    category = ops.Sum(reached, (3,))  # 0 where nTracks is negative or NaN

    def by_class(nodes: Mapping[ProngClass, ops.Node], otherwise: ops.Node) -> ops.Node:
        return ops.Route(category, (otherwise, *(nodes.get(prongs, otherwise) for prongs in CLASSES)))

    branches: list[ops.Node] = [ops.Constant.of(np.nan, np.nan, Decider.UNSCORED)]
    choice: dict[ProngClass, ops.Node] = {}
    # The networks come last, so that the highest usable branch is the one to take.
    for decider, classifiers in ((Decider.BDT, bdts), (Decider.NETWORK, networks)):
        for logit in dict.fromkeys(classifier.logit for classifier in classifiers.values()):
            served = {prongs: c for prongs, c in classifiers.items() if c.logit is logit}
            tables = {prongs: classifier.cuts for prongs, classifier in served.items()}
            first, *others = tables.values()
            flat = ops.Interpolate(logit, by_class(tables, first) if others else first, levels)
            for prongs, classifier in served.items():
                offer = ops.Arithmetic("multiply", classifier.usable, ops.Constant.of(len(branches)))
                choice[prongs] = (
                    ops.Arithmetic("maximum", choice[prongs], offer) if prongs in choice else offer
                )
            branches.append(ops.Concat((ops.Activate(logit, ops.SIGMOID), flat, ops.Constant.of(decider))))

    result = ops.Route(by_class(choice, ops.Constant.of(0)), tuple(branches))
    score, flat_score, identifier = (ops.Select(result, (column,)) for column in range(3))
    least = {prongs: ops.Constant(1 - np.array(points.of(prongs))) for prongs in CLASSES}
    passes = ops.Arithmetic("greater", flat_score, by_class(least, least["mp"]))
    return {
        "score": Output(score, ("score",)),
        "flat_score": Output(flat_score, ("flat_score",)),
        "identifier": Output(identifier, ("identifier",)),
        "pass": Output(passes, working_points.NAMES),
    }
