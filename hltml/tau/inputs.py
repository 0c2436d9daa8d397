"""What the tau commands all start with: the model, and the chunks of signal and background files."""

from collections.abc import Iterable

from hltml.jobs import Job
from hltml.tau.roles import check_roles
from samples.bundled import model_path
from samples.io.branch_map import BranchMap
from samples.io.reader import Source
from samples.io.sources import FileSpec, FileSpecs
from samples.tau.labelled import Sample, fingerprint
from samples.tau.ntuple import TREES
from tauid.card import Card
from tauid.identifier import Choice, Identifier

DEMO_MODEL = "tau_model.onnx"


def load_identifier(model: FileSpec, identifier: Choice = "network") -> Identifier:
    """Read ``--model``: a file, or ``demo`` for the bundled one."""
    return Identifier.load(model_path(model, DEMO_MODEL), identifier)


def labelled_chunks(job: Job, signal: FileSpecs, background: FileSpecs, branches: BranchMap) -> list[Sample]:
    """The chunks of the signal files, then those of the background files."""
    taus, jets = (job.chunks(files, TREES, branches) for files in (signal, background))
    samples = [Sample(chunk, True) for chunk in taus] + [Sample(chunk, False) for chunk in jets]
    check_roles(job, samples)
    return samples


def trained_on(job: Job, samples: Iterable[Sample], card: Card) -> tuple[tuple[Source, ...], list[str]]:
    """The files that training read, of which only the test events may be used, and a note on them."""
    firsts = [sample.chunk for sample in samples if sample.chunk.start == 0]
    names = job.map(fingerprint, firsts, "recognising training files")
    seen = tuple(chunk.source for chunk, name in zip(firsts, names, strict=True) if name in card.trained_on)
    if not seen:
        return (), []
    held_out = f"the {card.split['test']:.0%} of events that it held out (split.test)"
    return seen, [f"The model was trained on {len(seen)} of these files. Of those, only {held_out} are used."]


def paths(samples: Iterable[Sample]) -> list[str]:
    """The files that the chunks come from."""
    return list(dict.fromkeys(sample.chunk.source.path for sample in samples))
