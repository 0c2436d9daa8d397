"""The faults that a user can mend. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """A fault in what the user gave us, as opposed to a bug of ours."""


class LoadError(Error, ValueError):
    """A model is damaged, inconsistent or uses something that is not supported."""


class InputError(Error, ValueError):
    """The data or the settings do not fit what was asked."""


@contextmanager
def naming_model(place: object) -> Iterator[None]:
    """Put the model file's name, or a place in it, in front of a `LoadError` that the block raises."""
    try:
        yield
    except LoadError as error:
        raise LoadError(f"{place}: {error}") from None


def within(count: float, limit: int, what: str) -> None:
    """Refuse a model that has too many of something."""
    if count > limit:
        raise LoadError(f"it has more than {limit:,} {what}, which is the limit")
