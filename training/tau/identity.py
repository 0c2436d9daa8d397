"""What identifies a tau candidate, in whatever file."""

from collections.abc import Sequence

from nn_core.runtime.arrays import stack
from samples.io.reader import Chunk
from samples.tau.labelled import Labelled, Sample, Selection, read_labelled
from training.sketch import Keys, object_keys


def candidate_keys(labelled: Labelled, variables: Sequence[str]) -> Keys:
    """From the BDT's `variables`, which every file that a model can score has."""
    return object_keys([stack([labelled.candidates.columns[name] for name in variables])], labelled.event)


def read_keys(variables: Sequence[str], chunk: Chunk) -> Keys:
    return candidate_keys(read_labelled(Sample(chunk, False), Selection(), variables), variables)
