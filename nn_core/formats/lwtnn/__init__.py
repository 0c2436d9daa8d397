"""lwtnn's JSON files, in the graph and the sequential form."""

import json

from nn_core.atomic import atomic_write
from nn_core.errors import naming_model
from nn_core.formats.lwtnn.graph import from_json
from nn_core.formats.lwtnn.writer import document_of
from nn_core.formats.source import PathLike, contents, text_of
from nn_core.runtime.model import Model

__all__ = ["from_json", "json_of", "read", "write"]


def read(path: PathLike) -> Model:
    with naming_model(path):
        return from_json(text_of(contents(path)))


def json_of(model: Model) -> str:
    """A model in the graph form. An operation that lwtnn lacks is refused by name."""
    return json.dumps(document_of(model), indent=1, sort_keys=True) + "\n"


def write(model: Model, path: PathLike) -> None:
    """Save `json_of` to a file."""
    text = json_of(model)
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
