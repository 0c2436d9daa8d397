"""What identifies a jet file and its events, whatever the file is called."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from samples.io.reader import Chunk
from samples.jets.reader import InputSettings, peek, read_bookkeeping

_FINGERPRINTED_EVENTS = 10


def fingerprint(settings: InputSettings, chunk: Chunk) -> str:
    """A name for the chunk's file that follows from its tracks, so that it survives copying and renaming."""
    helix = peek(chunk, settings, _FINGERPRINTED_EVENTS).tracks.helix
    return hashlib.sha256(helix.astype(np.float32).tobytes()).hexdigest()[:12]


def event_numbers(chunk: Chunk) -> NDArray[np.int64]:
    """By which events are split. In a file without numbers, the entries."""
    number, first = (read_bookkeeping(part).number for part in (chunk, chunk.head(_FINGERPRINTED_EVENTS)))
    # Some writers give every event the same number.
    if number is None or first is None or len(set(first)) < 2:
        return np.arange(chunk.start, chunk.stop)
    return number
