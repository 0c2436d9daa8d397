"""The types that a model file can name."""

from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

# By class name, the operations and the records that they hold. A model file names its nodes' types.
REGISTERED: dict[str, type] = {}
# By module, the operations that few models have. To import them all would slow the start of every command.
_ON_DEMAND = {
    "axes": ("Join", "Range", "Rearrange", "Reshape", "Slice", "Spread"),
    "checks": ("CheckIntegers", "CheckSizes"),
    "filtering": ("Filtered", "Unfiltered"),
    "histogram": ("SquaredDistance", "UnitArea"),
    "indexing": ("Gather", "Nearest", "Positions", "Scatter", "TopK"),
    "loop": ("Carried", "Loop"),
    "padding": ("Padded", "Unpadded"),
    "pairs": ("PairAttention", "Pairs"),
    "products": ("Attend", "DotProducts", "WeightedSum"),
    "pulls": ("WindowPulls",),
    "recurrent_along": ("RecurrentAlong",),
    "reduce": ("Reduce", "ReduceColumns", "SoftmaxAlong"),
    "rms_norm": ("RMSNorm",),
    "tiled": ("Tiled",),
    "winograd": ("Winograd",),
}


def named(name: str) -> type | None:
    """The type that a model file means by this name."""
    for module, names in () if name in REGISTERED else _ON_DEMAND.items():
        if name in names:
            import_module(f"nn_core.ops.{module}")
    return REGISTERED.get(name)


def registered(kind: type[T]) -> type[T]:
    """Let a dataclass be stored in a model. Operations register themselves."""
    known = named(kind.__name__) or kind
    if known.__module__ != kind.__module__ and known.__module__.startswith("nn_core."):
        raise TypeError(f"{kind.__name__} is already the name of {known.__module__}.{known.__name__}")
    REGISTERED[kind.__name__] = kind
    return kind
