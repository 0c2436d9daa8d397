"""What ``hltml train`` and ``hltml evaluate`` start with: the task, and the chunks of its classes' files."""

import glob
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hltml.jobs import Job
from nn_core import InputError
from samples.io.branch_map import BranchMap
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, expand, is_url
from samples.objects.labelled import USUAL_WEIGHT, Item, Selected, weight_of
from samples.objects.layout import TREES


def located(task_file: FileSpec, spec: str) -> list[str]:
    """The files that a task file means: beside it or, if there are none, in the working folder."""
    if not is_url(spec) and not spec.startswith("~"):
        with suppress(InputError):
            return expand(str(Path(glob.escape(str(Path(task_file).parent))) / spec))
    return expand(spec)


def open_items(
    job: Job, task_file: FileSpec, samples: Mapping[str, Selected], branches: BranchMap
) -> list[Item]:
    """Each chunk once, however many classes draw on its file."""
    chunks: dict[tuple[str, str, int], Chunk] = {}
    classes: dict[tuple[str, str, int], dict[int, tuple[str, Selected]]] = {}
    opened: dict[tuple[str, ...], list[Chunk]] = {}
    for number, (name, selected) in enumerate(samples.items()):
        if selected.files not in opened:
            files = [file for spec in selected.files for file in located(task_file, spec)]
            opened[selected.files] = job.chunks(files, TREES, branches)
        _require_like_weights(name, selected, opened[selected.files])
        for chunk in opened[selected.files]:
            path = chunk.source.path
            key = path if is_url(path) else str(Path(path).resolve()), chunk.source.tree, chunk.start
            chunks.setdefault(key, chunk)
            classes.setdefault(key, {})[number] = name, selected
    return [Item(chunk, classes[key]) for key, chunk in chunks.items()]


def _require_like_weights(name: str, selected: Selected, chunks: Sequence[Chunk]) -> None:
    if selected.weight:
        return
    files = {weight_of(selected, chunk): chunk.source.path for chunk in chunks if chunk.start == 0}
    if len(files) > 1:
        raise InputError(
            f"in the class {name}, {files[USUAL_WEIGHT]} has {USUAL_WEIGHT} and {files[None]} has none, "
            "so the two cannot be added up. Give the class a `weight`, such as 1."
        )
