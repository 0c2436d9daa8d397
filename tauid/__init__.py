"""Tau inputs, prong classes, the BDT fallback, working points and trigger chains."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tauid.identifier import Identifier

__all__ = ["Identifier"]


def __getattr__(name: str) -> object:
    """Import awkward only for those who use the identifier."""
    if name == "Identifier":
        from tauid.identifier import Identifier

        return Identifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
