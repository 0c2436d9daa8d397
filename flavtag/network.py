"""The track tagger: one network over all of a jet's tracks and its vertex inputs."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from flavtag.inputs.variables import JET_QUANTITIES, LEPTONS, TRACK_QUANTITIES, Quantity
from flavtag.results import INPUTS, TAGS
from nn_core import Model, Output, ops
from nn_core.layers import affine, hidden, normalised, transformer_block
from nn_core.settings import Strict

CLASSES = ("b", "c", "light")


class Architecture(Strict):
    """The sizes of the track tagger."""

    max_tracks: int = Field(
        default=32, ge=1, le=500, description="the most displaced tracks of a jet are used"
    )
    embedding: int = Field(default=64, ge=1, le=1024, description="the first layer over each track")
    width: int = Field(default=64, ge=1, le=1024, description="of a track's state")
    blocks: int = Field(
        default=0, ge=0, le=16, description="of self-attention; with 0 the network is a deep set"
    )
    heads: int = Field(default=2, ge=1)
    pooled: int = Field(default=64, ge=1, le=1024, description="the layer that is summed over tracks")
    head: tuple[int, ...] = Field(default=(96, 48), description="the layers after the sum")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if not all(0 < size <= 1024 for size in self.head):
            raise ValueError("each layer of the head needs 1 to 1024 neurons")
        return self


def _prepared(
    name: str, quantities: tuple[Quantity, ...], sample: NDArray[np.float32], limit: int = 0
) -> ops.Node:
    """An input, transformed into columns that have mean 0 and about unit spread on the sample."""
    variables = tuple(ops.Variable(quantity.name, quantity.unit) for quantity in quantities)
    views = tuple(replace(view, source=place) for place, q in enumerate(quantities) for view in q.views)
    values = Model({"views": ops.Transform(ops.Input(name, variables), views)})(sample)["views"]
    scaled = []
    for view, column in zip(views, values.T.astype(np.float64), strict=True):
        # What never varied in training, such as leptons in a file without any, has no meaningful weights.
        varies = len(column) > 0 and column.min() < column.max()
        mean, spread = (column.mean(), max(column.std(), 0.5)) if varies else (0.0, np.inf)
        offset, scale = np.array([view.offset - mean / view.scale, view.scale / spread], np.float32).tolist()
        scaled.append(replace(view, offset=offset, scale=scale))
    source = ops.Input(name, variables, limit > 0, limit, "significance_3d" if limit else None)
    return ops.Transform(source, tuple(scaled))


def blank_network(
    architecture: Architecture, of_jets: NDArray[np.float32], of_tracks: NDArray[np.float32]
) -> ops.Node:
    """The logits of `CLASSES`, from the inputs ``jet`` and ``tracks``, ready to be trained.

    `of_jets` and `of_tracks` are typical rows of the two inputs, by which they are standardised.
    """
    jet = _prepared("jet", JET_QUANTITIES, of_jets)
    tracks = _prepared("tracks", TRACK_QUANTITIES, of_tracks, architecture.max_tracks)
    x: ops.Node = ops.Dense.blank(tracks, architecture.embedding, ops.RELU)
    x = ops.Dense.blank(x, architecture.width, ops.LINEAR if architecture.blocks else ops.RELU)
    for _ in range(architecture.blocks):
        x = transformer_block(x, architecture.heads)
    x = ops.Pool(
        ops.Dense.blank(normalised(x) if architecture.blocks else x, architecture.pooled, ops.RELU), "sum"
    )
    # A sum over some ten tracks would otherwise drown the jet's own inputs.
    x = hidden(ops.Concat((jet, affine(x, 0.2))), architecture.head)
    return ops.Dense.blank(x, len(CLASSES))


def shifted_for_unknown_leptons(logits: ops.Node, shift: NDArray[np.float64]) -> ops.Node:
    """The logits, plus a shift for each class times the share of the jet's tracks of unknown identity.

    The network sees such tracks as hadrons. A jet without leptons is less often heavy than one that may have
    some, and the shift gives that back.
    """
    tracks = next(node for node in ops.ordered([logits]) if isinstance(node, ops.Input) and node.sequence)
    unknown = ops.Transform(tracks, (ops.Column(tracks.variables.index(LEPTONS[0]), high=0, scale=-1),))
    weights = shift[None].astype(np.float32)
    return ops.Arithmetic(
        "add", logits, ops.Dense(ops.Pool(unknown, "mean"), weights, np.zeros(len(shift), np.float32))
    )


def track_tagger(logits: ops.Node) -> Model:
    """The model with the outputs ``probabilities``, of `CLASSES`, and ``tags``.

    The b and c tags are those probabilities, and the bc tag is that of c if the jet is known to be b or c.
    """
    jet = next(node for node in ops.ordered([logits]) if isinstance(node, ops.Input) and not node.sequence)
    # 0 with a vertex, and NaN without: a jet that cannot be tagged gets NaN throughout.
    taggable = ops.Transform(jet, (ops.Column(INPUTS.index("NumVertices"), high=1),))
    nan_if_untaggable = ops.Arithmetic("divide", ops.Constant.of(0), taggable)
    logits = ops.Arithmetic("add", logits, nan_if_untaggable)
    probabilities = ops.Softmax(logits)
    c_of_heavy = ops.Select(ops.Softmax(ops.Select(logits, (0, 1))), (1,))
    tags = ops.Concat((ops.Select(probabilities, (0, 1)), c_of_heavy))
    return Model({"tags": Output(tags, TAGS), "probabilities": Output(probabilities, CLASSES)})
