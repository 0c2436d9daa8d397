"""What identifies jets, their events and their files, in whatever copy."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from flavtag.events import Events
from samples.io.reader import Chunk
from samples.jets.reader import InputSettings, read_bookkeeping, read_events
from training.sketch import Keys, object_keys

_FINGERPRINTED_EVENTS = 10


def fingerprint(settings: InputSettings, chunk: Chunk) -> str:
    """A name for the chunk's file that follows from its tracks, so that it survives copying and renaming."""
    helix = read_events(chunk.head(_FINGERPRINTED_EVENTS), settings).tracks.helix
    return hashlib.sha256(helix.astype(np.float32).tobytes()).hexdigest()[:12]


def event_numbers(chunk: Chunk) -> NDArray[np.int64]:
    """By which events are split. In a file without numbers, the entries."""
    number, first = (read_bookkeeping(part).number for part in (chunk, chunk.head(_FINGERPRINTED_EVENTS)))
    # Some writers give every event the same number.
    if number is None or first is None or len(set(first)) < 2:
        return np.arange(chunk.start, chunk.stop)
    return number


def jet_keys(events: Events, chunk: Chunk) -> Keys:
    """From the four-momenta, which a skim of the tracks leaves as they are."""
    return object_keys([events.jets.momentum], event_numbers(chunk)[events.jets.event])


def read_keys(settings: InputSettings, chunk: Chunk) -> Keys:
    return jet_keys(read_events(chunk, settings), chunk)
