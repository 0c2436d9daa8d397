"""``hltml score``: any model whose inputs name their variables, on any ntuple."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from hltml.jobs import Execution, Job
from hltml.model.files import path_of
from hltml.settings import load_settings
from hltml.task.scorer import Scorer
from nn_core import InputError
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs
from samples.objects.inputs import Sources, branch_map
from samples.objects.labelled import passing
from samples.objects.layout import TREES, Label, Text
from samples.objects.reader import Objects

log = logging.getLogger(__name__)


class ScoreSettings(Sources):
    """The settings of ``hltml score``. A model of ``hltml train`` needs none."""

    where: Text | None = Field(default=None, description="only these objects are written")
    keep: dict[Label, Text] = Field(default={}, description="further columns of the output")


@dataclass(frozen=True)
class Scored:
    """How many objects were written, could not be scored, and lie far outside the training range."""

    objects: int
    unscored: int
    far_out: int


def score(
    files: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Scored:
    """Score every object, and write the tree ``scores`` in input order.

    Parameters
    ----------
    files : each ``path.root``, ``path.root:tree``, a glob or a URL
    output : a ``.root`` or ``.parquet`` file
    config, overrides : a YAML file of `ScoreSettings`, and single ones such as ``"where=Jet_pt > 30"``
    branches : a YAML file that renames branches
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    settings = load_settings(ScoreSettings, config, overrides)
    scorer, counts = Scorer.load(model, settings), Counter[str]()

    def count(table: dict[str, Any]) -> None:
        counts.update({name: int(table[name].sum()) for name in ("unscored", "far_out")})

    with Job(output, Execution(jobs, scheduler), [path_of(model), config, branches]) as job:
        names = branch_map(branches, [*scorer.texts, settings.where, *settings.keep.values()])
        task = partial(_score_chunk, scorer, settings)
        total = job.write_scores(task, job.chunks(files, TREES, names), "scores", count, overwrite)
    scored = Scored(total, counts["unscored"], counts["far_out"])
    log.info(
        f"{total:,} objects: {scored.unscored:,} unscored, {scored.far_out:,} far outside the training range."
    )
    if 2 * scored.far_out > total:
        log.warning("That is most of them. Are the files in the units that the model was trained with?")
    return scored


def _score_chunk(scorer: Scorer, settings: ScoreSettings, chunk: Chunk) -> dict[str, Any]:
    objects = Objects(chunk, scorer.sources.objects)
    rows = np.flatnonzero(passing(objects, settings.where))
    inputs = scorer.inputs(objects, rows if settings.where else None)
    entry, results = objects.entry[rows], scorer.columns(inputs)
    broken = [np.isnan(column) for column in results.values() if isinstance(column, np.ndarray)]
    parts: list[dict[str, Any]] = [
        {"entry": chunk.start + entry, "object": (rows - objects.offsets[entry]).astype(np.int32)},
        results,
        {
            "unscored": np.any([np.zeros(len(rows), np.bool_), *broken], axis=0),
            "far_out": scorer.far_out(inputs),
        },
        {name: objects.values(text)[rows] for name, text in settings.keep.items()},
    ]
    names = Counter(["file", "file_id", *(name for part in parts for name in part)])
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(
            f"the output would have two columns called {twice[0]}. Give a target or `keep` another name."
        )
    return {name: column for part in parts for name, column in part.items()}
