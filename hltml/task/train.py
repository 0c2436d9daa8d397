"""``hltml train``: from a task file to one ONNX file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import nn_core
from hltml.jobs import Execution, Job
from hltml.jobs.epochs import epoch_meter
from hltml.settings import load_settings
from hltml.task.inputs import located, open_items
from nn_core import InputError, Model
from nn_core.errors import naming_model
from samples.io.sources import FileSpec, protect_inputs, writing
from samples.objects.inputs import branch_map
from training.task.card import TaskCard
from training.task.choices import Choices
from training.task.features import compiled, compiled_pairs
from training.task.recipe import Recipe
from training.task.sample import Preparation, TaskSample, cached
from training.task.settings import Task
from training.task.variables import large_integers, needing_all_digits
from training.trainer import Trainer


def train(
    task: FileSpec,
    output: FileSpec,
    *,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Model:
    """Train what a task file describes, and save it as one ONNX file that takes the raw branches.

    If it is interrupted, the same call goes on from the last finished epoch.

    Parameters
    ----------
    task, overrides : a YAML file of a `Task`, and single settings such as ``"network.kind=bdt"``
    output : the model file. The cache of objects and the checkpoints lie beside it during training.
    branches : a YAML file that renames branches
    jobs, scheduler : where the files are read: on local cores, or on a Dask scheduler
    """
    settings, target = task_to_train(task, overrides), Path(output)
    protect_inputs(
        target, filter(None, (task, branches, settings.start_from and located(task, settings.start_from)[0]))
    )
    trainer, start = (
        Trainer(settings.training, target, epoch_meter, TaskCard, overwrite),
        start_of(task, settings),
    )
    with (
        Job(None, Execution(jobs, scheduler)) as job,
        read_sample(job, task, settings, branches, target) as (sample, _),
    ):
        recipe = Recipe(sample, trainer, start)
        return trainer.save(recipe.train(), recipe.check)


def task_to_train(file: FileSpec, overrides: Sequence[str] | None) -> Task:
    """With the Python file of any module found, as its other files are."""
    task = load_settings(Task, file, overrides)
    if not task.network.module:
        return task
    path, _, name = task.network.module.rpartition(":")
    network = task.network.model_copy(update={"module": f"{located(file, path)[0]}:{name}"})
    return task.model_copy(update={"network": network})


@contextmanager
def read_sample(
    job: Job, task_file: FileSpec, task: Task, branches: FileSpec | None, output: Path
) -> Iterator[tuple[TaskSample, list[str]]]:
    """The objects, cached beside the `output` for as long as the block lasts, and their files."""
    items = open_items(job, task_file, task.samples, branch_map(branches, task.texts))
    files = [item.chunk.source.path for item in items if item.chunk.start == 0]
    protect_inputs(output, files)
    flags = needing_all_digits(task)
    large = job.map(partial(large_integers, flags), items, "checking integers") if flags else ()
    preparation = Preparation.of(task, items[0].chunk, frozenset().union(*large))
    compiled(preparation.inputs, task.feature_texts)  # refuses a bad feature before the files are read
    compiled_pairs(preparation.inputs, task.pair_texts)
    Choices.of(task, preparation.inputs)
    with (
        writing(output),
        cached(preparation, job.map(preparation, items, "reading"), output.parent) as sample,
    ):
        yield sample, files


def start_of(task_file: FileSpec, task: Task) -> Model | None:
    """The model that ``start_from`` names."""
    if task.start_from is None:
        return None
    model = nn_core.load(path := located(task_file, task.start_from)[0])
    with naming_model(path):
        card = TaskCard.of(model)
    texts = [
        {name: tuple(f.text for f in own) for name, own in each.items()}
        for each in (card.features, card.pairs)
    ]
    if texts != [task.feature_texts, task.pair_texts]:
        raise InputError(f"{path} has other features than the task, so training cannot start from it.")
    return model
