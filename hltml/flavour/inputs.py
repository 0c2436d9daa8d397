"""The files of a flavour command that needs each jet's class."""

from collections.abc import Sequence

from flavtag.classes import partons, require_distinct
from hltml.jobs import Job
from nn_core.errors import InputError
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, expand
from samples.jets.classes import Classes, Labelling, files_by_class
from samples.jets.reader import CHUNK_ENTRIES, FIELDS, TREES


def labelled_chunks(
    job: Job, files: FileSpecs, classes: Classes, branches: FileSpec | None, usual: Sequence[str]
) -> tuple[list[Chunk], Labelling]:
    """`files` are labelled by their truth, with the `usual` classes if none are given."""
    given, branch_map = files_by_class(classes), load_branch_map(branches, FIELDS)
    from_truth = tuple(name for name, own in given.items() if not own)
    require_distinct(from_truth, list(given))
    if not given:
        given = {name: [] for name in usual}
        from_truth = tuple(name for name in usual if partons(name))
    elif files and not from_truth:
        raise InputError(
            "every class has its own files, so the other files belong to none. Put several files of a class"
            " in a quoted glob, or give --class again."
        )
    plain = expand(files) if files or from_truth else []
    expand([*plain, *(spec for own in given.values() for spec in own)])  # refuses a file in two classes
    chunks, of_file = job.chunks(plain, TREES, branch_map, CHUNK_ENTRIES) if plain else [], {}
    for name, own in given.items():
        for chunk in job.chunks(own, TREES, branch_map, CHUNK_ENTRIES) if own else ():
            chunks.append(chunk)
            of_file[chunk.source.path, chunk.source.tree] = name
    return chunks, Labelling(tuple(given), from_truth, of_file)
