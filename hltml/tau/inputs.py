"""What the tau commands all start with: the model, and the chunks of signal and background files."""

from collections.abc import Iterable, Sequence
from functools import partial

from hltml.jobs import Job
from hltml.overlap import find_overlap
from hltml.tau.roles import check_roles
from nn_core import InputError
from samples.bundled import model_path
from samples.io.branch_map import BranchMap
from samples.io.sources import FileSpec, FileSpecs
from samples.tau import ntuple
from samples.tau.labelled import Sample, fingerprint
from tauid.identifier import Choice, Identifier
from training.seen import Overlap, Seen
from training.tau.identity import read_keys

DEMO_MODEL = "tau_model.onnx"


def load_identifier(model: FileSpec, identifier: Choice = "network") -> Identifier:
    """Read ``--model``: a file, or ``demo`` for the bundled one."""
    return Identifier.load(model_path(model, DEMO_MODEL), identifier)


def branch_map_for(identifier: Identifier, path: FileSpec | None, variables: Iterable[str]) -> BranchMap:
    """Read ``--branches``. Refuse files in other units than the model's if it has inputs of unknown unit."""
    branches = ntuple.branch_map(path, variables)
    ours, theirs = identifier.card.units, ntuple.units(branches, identifier.variables)
    stated = {rule.field for rule in branches.rules if rule.unit is not None}
    unknown = [name for name in identifier.variables if name not in (*ntuple.KNOWN, *stated)]
    if ours not in (None, theirs) and unknown:
        raise InputError(
            f"the model was trained on files in {' and '.join(ours or ())}, and these are in"
            f" {' and '.join(theirs)}. {unknown[0]} cannot be converted, since its unit is not known."
            f" If it is a pure number, give --branches the line \"{unknown[0]}: {{unit: ''}}\"."
        )
    return branches


def labelled_chunks(job: Job, signal: FileSpecs, background: FileSpecs, branches: BranchMap) -> list[Sample]:
    """The chunks of the signal files, then those of the background files."""
    taus, jets = (job.chunks(files, ntuple.TREES, branches) for files in (signal, background))
    samples = [Sample(chunk, True) for chunk in taus] + [Sample(chunk, False) for chunk in jets]
    check_roles(job, samples)
    return samples


def overlap_with(job: Job, samples: Iterable[Sample], identifier: Identifier) -> Overlap:
    """The files that the identifier was trained on."""
    keys = partial(read_keys, identifier.card.bdt_variables)
    return find_overlap(
        job, [sample.chunk for sample in samples], Seen.by(identifier.model), keys, fingerprint
    )


def paths(samples: Iterable[Sample]) -> list[str]:
    """The files that the chunks come from."""
    return list(dict.fromkeys(sample.chunk.source.path for sample in samples))


def by_role(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """The signal files and the background files."""
    return {
        "signal": paths(s for s in samples if s.signal),
        "background": paths(s for s in samples if not s.signal),
    }
