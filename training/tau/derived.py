"""What the pooled network is told beyond ATLAS's inputs: radii, shares, masses and signed impact parameters.

None changes when the candidate is mirrored in eta or phi. An operation costs the same for one column as for
two, so those along eta and along phi go together, and one `Transform` takes all the logarithms.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from nn_core import ops
from nn_core.expressions.graph import Compiler
from nn_core.expressions.syntax import names, parse
from nn_core.layers import affine
from tauid.features import REPEATED, select
from tauid.layout import LEADING, SCALARS, TRACKS, name_of
from training.task.networks import joined

ANGLES, _IMPACTS = ("dEta", "dPhi"), ("z0sinThetaTJVA", "d0")

_PLAIN = ops.Column(0)
_log = partial(ops.Column, 0, absolute=True, function="log10")
# Steps are smooth, so that no runtime's rounding can move a score.
_SIDE = ops.Column(0, factor=200, function="tanh")
_WITHIN_CORE = ops.Column(0, factor=-50, shift=50 * 0.2, function="tanh", offset=1, scale=0.5)

# In MeV and mm, over the names of `_variables`. Each is used if the inputs have what it needs.
_OF_CONSTITUENTS = (
    (f"hard / {REPEATED}", _log(shift=1e-4)),
    ("share", _PLAIN),
    ("radius", _PLAIN),
    ("radius", _log(shift=0.003)),
    ("from_tracks", _log(shift=0.003)),
    ("hard * radius", _log(shift=1)),
    ("hard * impacts", _log(shift=1)),
    ("displacements", _log(shift=0.003)),
    # The tracks of a tau that flew miss the beam on the side away from which they point.
    ("impacts * sides", _PLAIN),
    ("displacements * sides_of_tracks", _PLAIN),
)
_OF_CANDIDATES = (
    ("sum(hard)", _log(shift=100)),
    (f"sum(hard) / {REPEATED}", _log(shift=0.002)),
    ("sum(hard * radius)", _log(shift=10)),
    ("sum(hard * (1 - core))", _log(shift=500)),
    ("sum(hard * core) * sum(hard * core * from_tracks**2)", _log(shift=1e4)),  # the core's mass, squared
)


@dataclass(frozen=True)
class Derived:
    """The features of each track or cluster, and those that they give their candidate."""

    of_constituents: ops.Node
    of_candidate: ops.Node


def derived(inputs: Mapping[str, ops.Input], groups: tuple[str, ...]) -> dict[str, Derived]:
    """By group. The tracks come first."""
    found, known = {}, dict[str, dict[str, ops.Node]]()
    for group in groups:
        named = known[group] = _variables(inputs, group, known.get(TRACKS, {}).get("axis"))
        compiler = Compiler([inputs[group]], named)
        features = []
        for recipes, steps in ((_OF_CONSTITUENTS, inputs[group]), (_OF_CANDIDATES, None)):
            used = [(text, how) for text, how in recipes if set(map(str, names(parse(text)))) <= set(named)]
            parts = [compiler.columns([text], steps) for text, _ in used]
            each = [how for (_, how), part in zip(used, parts, strict=True) for _ in range(part.width)]
            features.append(_transformed(joined(parts), each))
        found[group] = Derived(*features)
    return found


def _variables(inputs: Mapping[str, ops.Input], group: str, axis: ops.Node | None) -> dict[str, ops.Node]:
    """`axis` is the tracks' mean direction, if that is known already."""
    x, scalar = inputs[group], inputs[SCALARS]
    hard = select(x, (name_of(LEADING[group]),))
    share = ops.Arithmetic("divide", hard, ops.Repeat(affine(ops.Pool(hard, "sum"), offset=1), x))
    named: dict[str, ops.Node] = {"hard": hard, "share": share}

    def mean(values: ops.Node) -> ops.Node:
        return ops.Pool(ops.Arithmetic("multiply", share, values), "sum")

    if REPEATED in scalar.variables:
        named[REPEATED] = select(scalar, (REPEATED,))
    if set(ANGLES) <= set(x.variables):
        angles = select(x, ANGLES)
        named["radius"] = radius = _length(angles)
        named |= {"core": _transformed(radius, [_WITHIN_CORE]), "sides": _transformed(angles, [_SIDE] * 2)}
        if axis := mean(angles) if group == TRACKS else axis:
            offsets = ops.Arithmetic("subtract", angles, ops.Repeat(axis, x))
            sides = _transformed(offsets, [_SIDE] * 2)
            named |= {"axis": axis, "from_tracks": _length(offsets), "sides_of_tracks": sides}
    if set(_IMPACTS) <= set(x.variables):
        named["impacts"] = impacts = select(x, _IMPACTS)
        named["displacements"] = ops.Arithmetic("subtract", impacts, ops.Repeat(mean(impacts), x))
    return named


def _length(x: ops.Node) -> ops.Node:
    return ops.Activate(ops.Sum(ops.Arithmetic("multiply", x, x), (x.width,)), ops.Activation("sqrt"))


def _transformed(x: ops.Node, recipes: list[ops.Column]) -> ops.Node:
    return ops.Transform(x, tuple(replace(recipe, source=column) for column, recipe in enumerate(recipes)))
