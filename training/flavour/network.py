"""The track tagger: a task's network over a jet's tracks and neutral particles, and its tags."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flavtag.chain import NetworkInputs
from flavtag.classes import flavour_of, tell_charge
from flavtag.events import B, C
from flavtag.inputs.variables import JET_QUANTITIES, NEUTRAL_QUANTITIES, SIGNED, TRACK_QUANTITIES, Quantity
from flavtag.results import INPUTS, PROBABILITIES, TAGS
from nn_core import InputError, Model, Output, ops
from nn_core.agreement import rows_of
from nn_core.layers import hidden
from nn_core.ops.arithmetic import Where
from nn_core.ops.node import Array
from nn_core.ops.rewrite import rewritten
from training.flavour.augmentation import VARIED
from training.flavour.settings import TrackSettings
from training.task.features import feature_of, scaled
from training.task.networks import joined, trunk
from training.task.settings import Architecture

_QUANTITIES = {"jet": JET_QUANTITIES, "tracks": TRACK_QUANTITIES, "neutrals": NEUTRAL_QUANTITIES}
_CONTEXT = 32


def _views(source: ops.Input, quantities: Sequence[Quantity], rows: Array, signed: bool) -> ops.Node:
    """Columns that have mean 0 and about unit spread. What never varies in training is left out."""
    views = [
        replace(view, source=place)
        for place, quantity in enumerate(quantities)
        for view in quantity.views
        if signed or quantity.name not in SIGNED
    ]
    flat = ops.Input(source.name, source.columns)
    values = Model({"views": ops.Transform(flat, tuple(views))})(rows)["views"]
    kept = []
    for view, column in zip(views, values.T.astype(np.float64), strict=True):
        if len(column) and column.min() < column.max():
            shift, spread = column.mean() / view.scale, max(column.std(), 0.5)
            offset, scale = np.array([view.offset - shift, view.scale / spread], np.float32).tolist()
            kept.append(replace(view, offset=offset, scale=scale))
    return ops.Transform(source, tuple(kept or [replace(views[0], scale=0)]))


def _features(
    name: str, branches: Sequence[str], rows: Array, settings: TrackSettings, signed: bool
) -> ops.Node:
    """One input, ready for a network. The user's `branches` are scaled as a task's features are."""
    quantities = _QUANTITIES[name]
    if taken := {quantity.name for quantity in quantities} & set(branches):
        raise InputError(
            f"the tagger already has an input called {taken.pop()}; give the branch another name."
        )
    variables = (*(ops.Variable(q.name, q.unit) for q in quantities), *map(ops.Variable, branches))
    source = ops.Input(name, variables, name != "jet")
    if name == "tracks":
        source = ops.Input(name, variables, True, settings.network.max_tracks, "significance_3d")
    views = _views(source, quantities, rows, signed)
    if not branches:
        return views
    own = ops.Select(source, tuple(range(len(quantities), source.width)))
    return ops.Concat((views, scaled(own, list(map(feature_of, branches, rows[:, len(quantities) :].T)))))


def blank_network(settings: TrackSettings, classes: Sequence[str], typical: NetworkInputs) -> ops.Node:
    """The logits of the classes, ready to be trained. The inputs are standardised on the `typical` ones.

    With copies it has one more input, which `for_real_jets` takes away.
    """
    branches = {"jet": settings.chain.jet_branches, "tracks": settings.chain.track_branches}
    x = {
        name: _features(name, branches.get(name, ()), rows_of(values), settings, tell_charge(classes))
        for name, values in typical.items()
    }
    if settings.copies:
        x["jet"] = ops.Concat((x["jet"], ops.Input(VARIED, (ops.Variable(VARIED),))))
    # Each track sees its jet, through a narrow layer because the jet has a hundred inputs.
    network, of_tracks = settings.network, {"jet": hidden(x["jet"], [_CONTEXT]), "tracks": x["tracks"]}
    parts = [x["jet"], trunk(network.kind, of_tracks, network.of_tracks)[0]]
    if "neutrals" in x:
        of_neutrals = Architecture(width=32, depth=2, pooling=network.pooling, head=())
        parts.append(trunk("deepset", {"neutrals": x["neutrals"]}, of_neutrals)[0])
    return ops.Dense.blank(hidden(joined(parts), network.head), len(classes))


def for_real_jets(logits: ops.Node) -> ops.Node:
    flag = Model({"logits": logits}).inputs.get(VARIED)
    return rewritten([logits], {flag: ops.Constant.of(0)})[logits] if flag else logits


def track_tagger(logits: ops.Node, classes: Sequence[str]) -> Model:
    """The model with the outputs `PROBABILITIES` and ``tags``, both NaN for a jet that cannot be tagged.

    The b and c tags are the probabilities of those flavours, and the bc tag is that of c if the jet is known
    to be b or c. A tag is NaN if no class has its flavour.
    """
    inputs, undefined = Model({"logits": logits}).inputs, ops.Constant.of(np.nan)
    usable: ops.Node = ops.Select(inputs["jet"], (INPUTS.index("NumVertices"),))
    for name, source in inputs.items():
        if own := tuple(range(len(_QUANTITIES[name]), source.width)):
            usable = ops.Arithmetic("multiply", usable, ops.Finite(ops.Select(source, own)))
    logits = Where(usable, logits, undefined)
    probabilities = ops.Softmax(logits)
    b, c = (tuple(k for k, name in enumerate(classes) if flavour_of(name) == own) for own in (B, C))

    def total(x: ops.Node, columns: tuple[int, ...]) -> ops.Node:
        return ops.Sum(ops.Select(x, columns), (len(columns),)) if columns else undefined

    of_heavy = total(ops.Softmax(ops.Select(logits, c + b)), tuple(range(len(c)))) if b and c else undefined
    tags = Where(usable, ops.Concat((total(probabilities, b), total(probabilities, c), of_heavy)), undefined)
    return Model({"tags": Output(tags, TAGS), PROBABILITIES: Output(probabilities, tuple(classes))})
