"""The chain knows no files, so its refusals get the file's name here."""

from collections.abc import Iterator
from contextlib import contextmanager

from nn_core import InputError
from samples.reader import Chunk


@contextmanager
def naming_file(chunk: Chunk) -> Iterator[None]:
    """Put the chunk's file in front of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{chunk.source.path}: {error}") from None
