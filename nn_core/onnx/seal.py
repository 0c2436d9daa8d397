"""The metadata of a model file, and the digest that ties it to the ONNX graph.

We read a model back from its description, and other runtimes run its ONNX graph. If a tool changed one of
them, the model that we validate would not be the one that is deployed; the digest rules that out.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from nn_core.ops.messages import set_properties

if TYPE_CHECKING:
    from onnx import ModelProto

FORMAT_VERSION = 1
VERSION, GRAPH, ATTRIBUTES, DIGEST = "hltml.format", "hltml.model", "hltml.attributes", "hltml.sha256"


def properties(proto: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.metadata_props}


def digest(proto: ModelProto) -> str:
    found = properties(proto)
    summed = hashlib.sha256(proto.graph.SerializeToString(deterministic=True))
    summed.update((found.get(GRAPH, "") + found.get(ATTRIBUTES, "")).encode())
    return summed.hexdigest()


def seal(proto: ModelProto) -> ModelProto:
    """Stamp a finished file. A profile that wraps the graph calls this again."""
    set_properties(proto, properties(proto) | {DIGEST: digest(proto)})
    return proto
