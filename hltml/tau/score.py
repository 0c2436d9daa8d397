"""``hltml tau score``: from ntuples to a tree of scores and decisions."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from hltml.jobs import Execution, Job
from hltml.tau.inputs import DEMO_MODEL, branch_map_for, load_identifier
from nn_core import InputError
from samples.bundled import model_path
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.tau import ntuple
from tauid.identifier import Choice, Identifier, Scores
from tauid.layout import Decider

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decided:
    """How many candidates each identifier decided on, and how many of those lie far outside training."""

    network: int
    bdt: int
    unscored: int
    far_out: int = 0


def score(
    files: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    identifier: Choice = "network",
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Decided:
    """Score every candidate, and write the tree ``taus`` in input order.

    Parameters
    ----------
    files : each ``path.root``, ``path.root:tree``, a glob or a URL
    model : an ONNX file from `train`, or ``"demo"``
    output : a ``.root`` or ``.parquet`` file
    identifier : with ``bdt`` the BDT decides on every candidate, and tracks and clusters are not read
    branches : a YAML file of branch names and units
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    scorer = load_identifier(model, identifier)
    counts = np.zeros(len(Decider) + 1, np.int64)

    def count(table: Scores) -> None:
        counts[:] += [*np.bincount(table["identifier"], minlength=len(Decider)), table["far_out"].sum()]

    with Job(output, Execution(jobs, scheduler), [model_path(model, DEMO_MODEL), branches]) as job:
        chunks = job.chunks(files, ntuple.TREES, branch_map_for(scorer, branches, scorer.variables))
        total = job.write_scores(partial(_score_chunk, scorer), chunks, "taus", count, overwrite)
    decided = Decided(*counts[[Decider.NETWORK, Decider.BDT, Decider.UNSCORED, -1]].tolist())
    log.info(
        f"{total:,} candidates: {decided.network:,} decided by a network, {decided.bdt:,} by the BDT, "
        f"{decided.unscored:,} unscored."
    )
    if decided.far_out:
        log.warning(
            f"{decided.far_out:,} have a value far outside the training range, and are marked far_out."
        )
    return decided


def _score_chunk(scorer: Identifier, chunk: Chunk) -> Scores:
    try:
        candidates = ntuple.read_chunk(chunk, scorer.variables)
    except InputError as error:
        for_bdt = scorer.card.bdt_variables
        if for_bdt and ntuple.missing(chunk, scorer.variables) and not ntuple.missing(chunk, for_bdt):
            raise InputError(f"{error} The file does have all that --identifier bdt needs.") from None
        raise
    with naming(chunk.source.path):
        return {"entry": chunk.start + candidates.entry, **scorer.scores(candidates)}
