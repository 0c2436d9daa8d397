"""Finds what a foreign file says about its variables, beside it or inside it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from nn_core.errors import LoadError
from nn_core.onnx.named.preprocessing import Preprocessing
from nn_core.ops.inputs import TensorInput

SIDE_FILE, GNN_CONFIG = "preprocess.json", "gnn_config"
MAX_BYTES = 16 << 20


def side_file(model: Path) -> Path | None:
    own = model.with_name(f"{Path(model.name.removesuffix('.gz')).stem}.{SIDE_FILE}")
    return next((path for path in (own, model.with_name(SIDE_FILE)) if path.is_file()), None)


def preprocessing_of(
    tensors: Sequence[TensorInput], path: Path | None, properties: Mapping[str, str]
) -> Preprocessing | None:
    """A description that does not fit costs only the named variables: it may be another model's."""
    side = side_file(path) if path else None
    origins: list[Path | str | None] = [side, GNN_CONFIG if GNN_CONFIG in properties else None]
    for origin in filter(None, origins):
        # Each reader is imported when it is needed, to keep the first score quick.
        from pydantic import ValidationError

        from nn_core.onnx.named import athena, weaver

        try:
            if isinstance(origin, str):
                return athena.from_gnn_config(properties[origin], tensors, origin)
            if origin.stat().st_size > MAX_BYTES:
                raise LoadError(f"it has more than {MAX_BYTES >> 20} MiB, which is the limit")
            return weaver.from_side_file(origin.read_text("utf-8-sig"), tensors, origin.name)
        except ValidationError as error:
            first = error.errors()[0]
            fault = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
        except (LoadError, OSError, UnicodeDecodeError) as error:
            fault = str(error)
        logging.getLogger("nn_core").warning("%s cannot name the model's variables: %s", origin, fault)
    return None
