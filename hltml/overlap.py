"""Finding a model's training data among the files that are to judge it."""

from collections.abc import Callable, Iterable

from hltml.jobs import Job
from nn_core import Model
from samples.io.reader import Chunk
from training.seen import Overlap, Seen


def find_overlap(
    job: Job, chunks: Iterable[Chunk], model: Model, fingerprint: Callable[[Chunk], str]
) -> Overlap:
    """Recognise files by their contents, whatever they are called now."""
    seen = Seen.by(model)
    firsts = [chunk for chunk in chunks if chunk.start == 0 and seen.files]
    names = zip(firsts, job.map(fingerprint, firsts, "recognising training files"), strict=True)
    return Overlap(tuple(chunk.source for chunk, name in names if name in seen.files), seen.split)
