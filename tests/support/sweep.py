"""How much the tests of the importer try. `make onnx-sweep` makes it far more."""

import os
import random

IS_WIDE = bool(os.environ.get("HLTML_ONNX_SWEEP"))


def sample(items, usual):
    """The same few in every run, or all."""
    return list(items) if IS_WIDE else random.Random(0).sample(items, usual)
