"""What the tau commands all start with: the model, and the chunks of signal and background files."""

from collections.abc import Iterable
from functools import partial

from hltml.jobs import Job
from hltml.overlap import find_overlap
from hltml.tau.roles import check_roles
from samples.bundled import model_path
from samples.io.branch_map import BranchMap
from samples.io.sources import FileSpec, FileSpecs
from samples.tau.labelled import Sample, fingerprint
from samples.tau.ntuple import TREES
from tauid.identifier import Choice, Identifier
from training.seen import Overlap
from training.tau.identity import read_keys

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


def overlap_with(job: Job, samples: Iterable[Sample], identifier: Identifier) -> Overlap:
    """The files that the identifier was trained on."""
    keys = partial(read_keys, identifier.card.bdt_variables)
    return find_overlap(job, [sample.chunk for sample in samples], identifier.model, keys, fingerprint)


def paths(samples: Iterable[Sample]) -> list[str]:
    """The files that the chunks come from."""
    return list(dict.fromkeys(sample.chunk.source.path for sample in samples))
