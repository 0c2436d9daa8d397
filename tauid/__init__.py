"""Tau inputs, prong classes, the BDT fallback, working points and trigger chains."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tauid.identifier import Identifier
    from tauid.trigger import Trigger

__all__ = ["Identifier", "Trigger"]


def __getattr__(name: str) -> object:
    """Import awkward only for those who use it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tauid.{name.lower()}"), name)
