"""Cuts on a tagger's outputs that keep a given efficiency or mis-tag rate."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs
from flavtag.classes import USUAL, sides_of
from flavtag.tagger import Cut, score_node
from nn_core import InputError, Model
from nn_core.metrics import Roc
from training.flavour.settings import FlavourSettings, TagPoint, TrackSettings

_USUAL = {"b70": ("btag", 0.7), "b80": ("btag", 0.8), "c50": ("ctag", 0.5)}


def wanted_points(settings: FlavourSettings, classes: Sequence[str]) -> dict[str, TagPoint]:
    """The user's, which must fit the classes, or else the usual ones."""
    tags = [
        "btag",
        "ctag",
        "bctag",
        *(f"p_{name}" for name in classes if isinstance(settings, TrackSettings)),
    ]
    tags = [tag for tag in tags if all(sides_of(tag, classes))]
    if settings.working_points is None:
        usual = _USUAL | {f"{name}80": (f"p_{name}", 0.8) for name in classes if name not in USUAL}
        return {
            name: TagPoint(tag=tag, efficiency=share) for name, (tag, share) in usual.items() if tag in tags
        }
    for name, point in settings.working_points.items():
        if point.tag not in tags:
            raise InputError(f"working_points.{name}.tag is {point.tag}; it can be {', '.join(tags)}.")
    return settings.working_points


def fitted_cuts(
    model: Model,
    points: Mapping[str, TagPoint],
    classes: Sequence[str],
    jets: tuple[NetworkInputs, NDArray[np.int8], NDArray[np.float64]],
) -> dict[str, Cut]:
    """`jets` are the inputs, classes and weights of jets that the model was not trained on."""
    if not points:
        return {}
    (inputs, labels, weight), cuts = jets, {}
    scores = Model({point.tag: score_node(model, point.tag) for point in points.values()})(inputs)
    for name, point in points.items():
        signal, background = (np.isin(labels, side) for side in sides_of(point.tag, classes))
        score = np.ravel(scores[point.tag])
        roc = Roc.of(score[signal], score[background], weight[signal], weight[background])
        cuts[name] = Cut(tag=point.tag, threshold=point.threshold(name, roc))
    return cuts
