"""Finding a model's training data among the files that are to judge it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import Job
from nn_core import InputError
from samples.io.reader import Chunk, Source
from training.seen import Overlap, Seen
from training.sketch import SIZE, Keys, Sketch

_TO_CLEAR = 10


def find_overlap(
    job: Job,
    chunks: Sequence[Chunk],
    seen: Seen,
    keys: Callable[[Chunk], Keys],
    fingerprint: Callable[[Chunk], str] | None = None,
) -> Overlap:
    """Find the files that hold training objects, however they were skimmed, reordered or merged.

    Parameters
    ----------
    keys : of a chunk's objects, made as training made them
    fingerprint : of a chunk's file, for a model that recorded only its files
    """
    if seen.files and fingerprint:
        firsts = [chunk for chunk in chunks if chunk.start == 0]
        names = zip(firsts, job.map(fingerprint, firsts, "recognising training files"), strict=True)
        return Overlap(tuple(chunk.source for chunk, name in names if name in seen.files), seen.split)
    if not seen.objects:
        return Overlap((), seen.split)
    sketch = Sketch.decode(seen.objects)
    counts: dict[Source, NDArray[np.int64]] = defaultdict(lambda: np.zeros(3, np.int64))
    found = job.map(partial(_look_up, sketch, keys), chunks, "looking for training objects")
    for chunk, more in zip(chunks, found, strict=True):
        counts[chunk.source] += more
    for source, (looked_up, _, renumbered) in counts.items():
        if renumbered > sketch.by_chance(looked_up):
            raise InputError(
                f"{source.path} holds objects that the model was trained on, under other event numbers or,"
                " without those, at other entries. The events that training held out cannot be told from"
                " them. Give independent events, or the training files themselves."
            )
    if not any(same for _, same, _ in counts.values()):
        return Overlap((), seen.split)
    # Beside training data, a file too small to be cleared is likely to be more of it.
    least = _TO_CLEAR if len(sketch.keys) >= SIZE else 0
    files = (source for source, (looked_up, same, _) in counts.items() if same or looked_up < least)
    return Overlap(tuple(files), seen.split)


def _look_up(sketch: Sketch, keys: Callable[[Chunk], Keys], chunk: Chunk) -> NDArray[np.int64]:
    return sketch.look_up(keys(chunk))
