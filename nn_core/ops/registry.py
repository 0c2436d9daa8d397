"""The types that a model file can name."""

from typing import TypeVar

T = TypeVar("T")

# By class name, the operations and the records that they hold. A model file names its nodes' types.
REGISTERED: dict[str, type] = {}


def registered(kind: type[T]) -> type[T]:
    """Let a dataclass be stored in a model. Operations register themselves."""
    known = REGISTERED.setdefault(kind.__name__, kind)
    if known.__module__ != kind.__module__ and known.__module__.startswith("nn_core."):
        raise TypeError(f"{kind.__name__} is already the name of {known.__module__}.{known.__name__}")
    REGISTERED[kind.__name__] = kind
    return kind
