"""One deep set for all prong classes, from the general task's parts: the default tau network.

On tens of thousands of candidates, ATLAS's three networks overfit before they learn what a tau looks like.
This one is told the number of prongs and some `derived` inputs, and learns from all classes at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nn_core import Model, ops
from nn_core.agreement import rows_of
from nn_core.ops.rewrite import rewritten
from tauid.features import Arrays, Features
from tauid.graph import by_class
from tauid.layout import CLASSES, ETA, PRONGS, PT, SCALARS, ProngClass, name_of
from tauid.settings import Architecture, Variables
from training.task import settings as task
from training.task.features import feature_of, scaled
from training.task.networks import joined, trunk
from training.tau.derived import ANGLES, derived

_UNUSED = -(2.0**100)
_SIGNED = (*ANGLES, name_of(ETA))


@dataclass(frozen=True)
class Pooled:
    """The untrained `logit`. It reads `high_level`, which for each class is that class's node in `own`."""

    logit: ops.Node
    high_level: ops.Node
    own: Mapping[ProngClass, ops.Node]

    @classmethod
    def of(
        cls, inputs: Mapping[str, ops.Input], variables: Variables, sizes: Architecture, sample: Arrays
    ) -> "Pooled":
        """`sample` holds typical candidates of all classes, by which the features are scaled."""
        scalar, per_class = inputs[SCALARS], {p: Features.of(inputs, variables, p) for p in CLASSES}
        recipes = {
            p: dict(zip(f.names[SCALARS], _unsigned(f, SCALARS).columns, strict=True))
            for p, f in per_class.items()
        }
        tracks, pt = (scalar.variables.index(name_of(variable)) for variable in (PRONGS, PT))
        wanted = list(dict.fromkeys(name for own in recipes.values() for name in own))

        def high_level(fills: list[float]) -> dict[ProngClass, ops.Node]:
            """A variable that a class does without is a constant."""
            blanks = [ops.Column(pt, factor=0, offset=fill) for fill in fills]
            counts = [
                ops.Column(pt, factor=0),
                ops.Column(pt, factor=0, offset=1),
                ops.Column(tracks, high=3),
            ]
            return {
                p: ops.Transform(scalar, (*map(recipes[p].get, wanted, blanks), count))
                for p, count in zip(CLASSES, counts, strict=True)
            }

        more = derived(inputs, variables.groups)
        nodes = {g: joined([_unsigned(per_class["mp"], g), own.of_constituents]) for g, own in more.items()}
        nodes["sums"] = joined([own.of_candidate for own in more.values()])
        marked = by_class(scalar, high_level([_UNUSED] * len(wanted)))
        values = Model(nodes | {SCALARS: marked}, inputs=tuple(inputs.values()))(sample)
        scalings = {
            group: [feature_of(group, x[x != _UNUSED], warn=False) for x in rows_of(result).T]
            for group, result in values.items()
        }
        own = high_level([feature.centre for feature in scalings[SCALARS][:-1]])
        nodes[SCALARS] = by_class(scalar, own)
        features = {group: scaled(node, scalings[group]) for group, node in nodes.items()}
        last, _ = trunk("deepset", features, task.Architecture(width=sizes.width, head=sizes.head))
        return cls(ops.Dense.blank(last, 1), nodes[SCALARS], own)

    def for_class(self, trained: ops.Node, prongs: ProngClass) -> ops.Node:
        """The trained logit, reading only that class's variables."""
        return rewritten([trained], {self.high_level: self.own[prongs]})[trained]


def _unsigned(atlas: Features, group: str) -> ops.Transform:
    """ATLAS's features, without the signs of the angles."""
    pairs = zip(atlas.names[group], atlas.nodes[group].columns, strict=True)
    return replace(
        atlas.nodes[group], columns=tuple(replace(c, absolute=True) if n in _SIGNED else c for n, c in pairs)
    )
