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
def naming_model(path: object) -> Iterator[None]:
    """Put the model file's name in front of a `LoadError` that the block raises."""
    try:
        yield
    except LoadError as error:
        raise LoadError(f"{path}: {error}") from None
