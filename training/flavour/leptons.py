"""Make a trained track tagger right for files that have no lepton identity."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs
from flavtag.inputs.variables import LEPTONS
from flavtag.network import shifted_for_unknown_leptons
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
    blind = Model({"p": ops.Softmax(logits)})(
        {"jet": inputs["jet"], "tracks": Ragged(hidden, tracks.offsets)}
    )
    # One more jet of each class keeps a small sample's odds finite.
    prior, odds = np.abs(weight).mean(), np.ones(logits.width)
    true = np.maximum(np.bincount(classes, weight, logits.width), 0) + prior
    for _ in range(200):
        scaled = blind["p"] * odds
        odds *= true / (np.maximum(weight @ (scaled / scaled.sum(axis=1, keepdims=True)), 0) + prior)
    columns = tuple(replace(c, low=-1.0) if c.name in LEPTONS else c for c in source.columns)
    logits = rewritten([logits], {source: replace(source, columns=columns)})[logits]
    return shifted_for_unknown_leptons(logits, np.log(odds / odds[-1]))
