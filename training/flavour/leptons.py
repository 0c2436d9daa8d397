"""Make a trained track tagger right for files that have no lepton identity."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs
from flavtag.inputs.variables import LEPTONS
from nn_core import Model, Ragged, ops
from nn_core.ops.rewrite import rewritten


def allowing_unknown_leptons(
    logits: ops.Node, inputs: NetworkInputs, classes: NDArray[np.int8], weight: NDArray[np.float64]
) -> ops.Node:
    """Logits that take -1 for a lepton flag, and then still predict the right share of each class.

    The logits' inputs have their training ranges. If those show no lepton, nothing is to be done.
    """
    source, tracks = Model({"logits": logits}).inputs["tracks"], inputs["tracks"]
    flags = [source.variables.index(name) for name in LEPTONS]
    if not any(source.columns[flag].high for flag in flags):
        return logits
    assert isinstance(tracks, Ragged)
    hidden = np.array(tracks.values)
    hidden[:, flags] = 0
    blind = Model({"p": ops.Softmax(logits)})({**inputs, "tracks": Ragged(hidden, tracks.offsets)})
    # One more jet of each class keeps a small sample's odds finite.
    prior, odds = np.abs(weight).mean(), np.ones(logits.width)
    true = np.maximum(np.bincount(classes, weight, logits.width), 0) + prior
    for _ in range(200):
        scaled = np.nan_to_num(blind["p"], nan=1) * odds
        odds *= true / (np.maximum(weight @ (scaled / scaled.sum(axis=1, keepdims=True)), 0) + prior)
    columns = tuple(replace(c, low=-1.0) if c.name in LEPTONS else c for c in source.columns)
    logits = rewritten([logits], {source: replace(source, columns=columns)})[logits]
    return _shifted(logits, np.log(odds / odds[-1]))


def _shifted(logits: ops.Node, shift: NDArray[np.float64]) -> ops.Node:
    """The logits, plus a shift for each class times the share of the jet's tracks of unknown identity.

    The network sees such tracks as hadrons. A jet without leptons is less often heavy than one that may have
    some, and the shift gives that back.
    """
    tracks = Model({"logits": logits}).inputs["tracks"]
    unknown = ops.Transform(tracks, (ops.Column(tracks.variables.index(LEPTONS[0]), high=0, scale=-1),))
    weights = shift[None].astype(np.float32)
    return ops.Arithmetic(
        "add", logits, ops.Dense(ops.Pool(unknown, "mean"), weights, np.zeros(len(shift), np.float32))
    )
