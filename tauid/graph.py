"""The whole identifier as one graph: routing by prongs, the BDT fallback, flattening, working points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nn_core import InputError, Model, Output, ops
from nn_core.formats.rescale import in_units
from nn_core.stats.requirements import met
from nn_core.units import expressed
from tauid import working_points
from tauid.card import Card
from tauid.domains import DOMAINS, Sentinels, presumed_sentinels, requirement
from tauid.layout import CLASSES, INPUT_NAMES, OUR_UNITS, PRONGS, SCALARS, Decider, ProngClass, name_of
from tauid.quantiles import Floats


@dataclass(frozen=True)
class Classifier:
    """A logit, and the logits at which the flat score reaches its levels; None for a raw score."""

    logit: ops.Node
    cuts: ops.Node | None

    def reads(self, scalar: ops.Input) -> list[str]:
        """The high-level variables that it needs."""
        columns: set[int] = set()
        for node in ops.ordered(filter(None, (self.logit, self.cuts))):
            if isinstance(node, ops.Select | ops.Transform) and node.x is scalar:
                columns |= {c.source if isinstance(c, ops.Column) else c for c in node.columns}
        return [scalar.variables[column] for column in sorted(columns)]


@dataclass(frozen=True)
class Parts:
    """What an identifier is made of. Any class may lack its network or its BDT, and 0p may share 1p's forest.

    Attributes
    ----------
    inputs : by group
    levels : the flat scores at the classifiers' cuts
    """

    inputs: Mapping[str, ops.Input]
    networks: Mapping[ProngClass, Classifier]
    bdts: Mapping[ProngClass, Classifier]
    levels: Floats
    sentinels: Sentinels

    @classmethod
    def of(cls, model: Model) -> "Parts":
        """Take apart an identifier of any format version, whose inputs are in MeV and mm."""
        card, levels = Card.of(model), np.empty(0)
        inputs = {group: model.inputs[name] for group, name in INPUT_NAMES.items() if name in model.inputs}
        networks: list[Classifier] = []
        bdts: dict[ProngClass, Classifier] = {}
        (route,) = model.outputs["score"].node.sources
        for branch in route.sources[2:]:
            score, flat, *_ = branch.sources
            (logit,) = score.sources
            cuts, levels = (flat.knots, flat.levels) if isinstance(flat, ops.Interpolate) else (None, levels)
            if not isinstance(logit, ops.Forest):
                networks.append(Classifier(logit, cuts))
            elif isinstance(cuts, ops.Route):
                zero, one, _ = cuts.branches[-3:]
                bdts |= {"1p": Classifier(logit, one), "0p": Classifier(logit, zero)}
            else:
                bdts["mp"] = Classifier(logit, cuts)
        sentinels = presumed_sentinels(inputs[SCALARS]) if card.sentinels is None else card.sentinels
        return cls(inputs, dict(zip(card.networks, networks, strict=True)), bdts, levels, sentinels)

    def reads(self, prongs: ProngClass) -> set[str]:
        """The high-level variables that a class's classifiers need."""
        classifiers = (each[prongs] for each in (self.networks, self.bdts) if prongs in each)
        return {name_of(PRONGS)}.union(*(one.reads(self.inputs[SCALARS]) for one in classifiers))

    def outputs(self, efficiencies: Mapping[ProngClass, Sequence[float]]) -> dict[str, Output]:
        """Join the classifiers.

        A candidate goes to its network if all that this reads is possible, otherwise to its BDT if the same
        holds. Otherwise its scores are NaN and it passes nothing.
        """
        scalar, points = self.inputs[SCALARS], len(working_points.NAMES)
        branches: list[ops.Node] = [ops.Constant.of(np.nan, np.nan, Decider.UNSCORED, *[0] * points)]
        requirements, classes, targets = [], [], []
        for decider, classifiers in ((Decider.BDT, self.bdts), (Decider.NETWORK, self.networks)):
            inputs = self.inputs if decider == Decider.NETWORK else {SCALARS: scalar}
            for logit in dict.fromkeys(classifier.logit for classifier in classifiers.values()):
                served = {prongs: c for prongs, c in classifiers.items() if c.logit is logit}
                for prongs, classifier in served.items():
                    requirements.append(requirement(inputs, prongs, classifier.reads(scalar), self.sentinels))
                    classes.append(CLASSES.index(prongs))
                    targets.append(len(branches))
                flat, passes = self._flattened(served, efficiencies)
                score = ops.Activate(logit, ops.SIGMOID)
                branches.append(ops.Concat((score, flat, ops.Constant.of(decider), passes)))

        # Of a class's requirements that are met, only the later one counts, which is the network's.
        later = np.tril(np.equal.outer(classes, classes), -1)
        taken = ops.Dense(met(requirements), np.eye(len(classes)) - later, np.zeros(len(classes)), ops.RELU)
        choice = ops.Dense(taken, np.c_[targets].astype(float), np.zeros(1))
        result = ops.Route(choice, tuple(branches))
        names = ("score", "flat_score", "identifier")
        outputs = {name: Output(ops.Select(result, (column,)), (name,)) for column, name in enumerate(names)}
        return outputs | {
            "pass": Output(ops.Select(result, tuple(range(3, 3 + points))), working_points.NAMES)
        }

    def _flattened(
        self, served: Mapping[ProngClass, Classifier], efficiencies: Mapping[ProngClass, Sequence[float]]
    ) -> tuple[ops.Node, ops.Node]:
        """The flat score and the working points, of the classes that share one logit."""
        first = next(iter(served.values()))
        tables = {prongs: one.cuts for prongs, one in served.items() if one.cuts}
        if not tables:
            return ops.Constant.of(np.nan), ops.Constant(np.zeros(len(working_points.NAMES)))

        scalar = self.inputs[SCALARS]
        flat = ops.Interpolate(first.logit, by_class(scalar, tables), self.levels)
        least = {prongs: ops.Constant(1 - np.array(efficiencies[prongs])) for prongs in served}
        return flat, ops.Arithmetic("greater", flat, by_class(scalar, least))


def by_class(scalar: ops.Input, nodes: Mapping[ProngClass, ops.Node]) -> ops.Node:
    """For each candidate, the node of its prong class; the first one for a class that has none."""
    usual, *others = nodes.values()
    prongs = ops.Transform(scalar, (ops.Column(scalar.variables.index(name_of(PRONGS)), high=2),))
    return ops.Route(prongs, tuple(nodes.get(p, usual) for p in CLASSES)) if others else usual


def with_rule(model: Model) -> Model:
    """An identifier as it is or, if it is of format 1, with the rule on impossible values in its graph."""
    card = Card.of(model)
    if card.sentinels is not None:
        return model
    parts = Parts.of(model)
    metadata = {**model.metadata, **card.model_copy(update={"sentinels": parts.sentinels}).metadata()}
    return Model(parts.outputs(card.efficiencies), metadata, tuple(model.inputs.values()))


def exported(model: Model, units: Sequence[str] = ()) -> Model:
    """An identifier `with_rule`, whose inputs are all in these units; where none is given, in its own."""
    model = with_rule(model)
    card = Card.of(model)
    new = tuple(expressed(unit, units) for unit in card.units or OUR_UNITS)
    if new == (card.units or OUR_UNITS):
        return model
    for group, name in INPUT_NAMES.items():
        variables = model.inputs[name].variables if name in model.inputs else []
        if unknown := [variable for variable in variables if variable not in DOMAINS[group]]:
            raise InputError(
                f"the unit of {group}.{unknown[0]} is not known, so the model cannot be given other"
                " units than those of its training files"
            )
    model = in_units(model, new)
    metadata = {**model.metadata, **card.model_copy(update={"units": new}).metadata()}
    return Model(model.outputs, metadata, tuple(model.inputs.values()))
