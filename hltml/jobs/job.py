"""One command's pass over its inputs."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import executors
from hltml.jobs.meter import progress
from hltml.jobs.resume import FinishedChunks, IncompleteResult, fingerprint
from nn_core.errors import InputError
from samples.io.branch_map import BranchMap
from samples.io.sources import (
    CHUNK_ENTRIES,
    FileSpec,
    FileSpecs,
    absolute,
    changed,
    expand,
    protect_inputs,
    split_tree,
    stamp,
)

if TYPE_CHECKING:
    import distributed

    from samples.io.reader import Chunk, Source

Item = TypeVar("Item")
Result = TypeVar("Result")
Scores = TypeVar("Scores", bound=Mapping[str, NDArray[Any]])
log = logging.getLogger(__name__)
_FAULTS_SHOWN = 20
_BASKET_ROWS = 10_000
_FEW_FILES = 4  # not worth starting workers for


@dataclass(frozen=True)
class Execution:
    """Where chunks run: on `jobs` local cores, or on the Dask `scheduler` at this address."""

    jobs: int = 1
    scheduler: str | None = None


class Job:
    """Runs a function over chunks, giving the same results in the same order wherever it runs.

    Use it in a ``with`` block. Finished chunks stay beside the output until the block succeeds, so a
    job that was killed or met a bad file goes on from where it stopped.

    Parameters
    ----------
    output
        The file or folder that the job makes. With None, nothing is kept.
    inputs
        Files other than the ROOT chunks that results depend on. The output may not be one of them.
    """

    def __init__(
        self,
        output: FileSpec | None = None,
        execution: Execution | None = None,
        inputs: Iterable[FileSpec | None] = (),
    ) -> None:
        self._output = None if output is None else Path(output)
        self._execution = execution or Execution()
        self._inputs = [path for path in inputs if path is not None]
        self._protect(self._inputs)
        self._finished = None if self._output is None else FinishedChunks(self._output)
        self._warned = False
        self._stamps: dict[str, str] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if kind is None and self._finished is not None:
            self._finished.clear()

    def open(self, inspect: Callable[[str], Result], files: FileSpecs) -> list[Result]:
        """Call `inspect` on every file before any work starts, and name all those that it refuses."""
        specs = [absolute(spec) for spec in expand(files)]
        self._protect(specs)
        self._stamps |= {path: _stamp(path) for path, _ in map(split_tree, specs)}
        attempt = partial(_attempt, inspect)
        found: list[Result | InputError] = []
        if len(specs) <= _FEW_FILES and self._execution.scheduler is None:
            found += map(attempt, specs)
        else:
            with progress("opening files", len(specs)) as advance:
                for result in self._run(attempt, specs):
                    found.append(result)
                    advance()
        if faults := [str(fault) for fault in found if isinstance(fault, InputError)]:
            heading = [f"{len(faults)} of the {len(specs)} files cannot be read:"] if faults[1:] else []
            more = [f"and {len(faults) - _FAULTS_SHOWN} more"] if faults[_FAULTS_SHOWN:] else []
            raise InputError("\n  ".join(heading + faults[:_FAULTS_SHOWN] + more))
        return [result for result in found if not isinstance(result, InputError)]

    def chunks(
        self,
        files: FileSpecs,
        trees: Sequence[str] = (),
        branches: BranchMap | None = None,
        entries: int = CHUNK_ENTRIES,
    ) -> "list[Chunk]":
        """Open ROOT files, and cut them into chunks that do not depend on where they will run."""
        from samples.io.reader import find_source

        sources = self.open(partial(find_source, trees=tuple(trees), branches=branches or BranchMap()), files)
        _refuse_repeats(sources)
        return [chunk for source in sources for chunk in source.chunks(entries)]

    def map(self, task: Callable[[Item], Result], items: Iterable[Item], label: str) -> Iterator[Result]:
        """Yield ``task(item)`` for each item, in order, holding only a few results at a time.

        The task, the items and the results must pickle. The task should hold its model, not a path:
        a kept result is used again only if the task, the item and the job's inputs are unchanged.
        """
        results = self._map(task, list(items), label)
        self._stack.enter_context(closing(results))
        return results

    def write_scores(
        self,
        task: "Callable[[Chunk], Scores]",
        chunks: "Sequence[Chunk]",
        tree: str,
        watch: Callable[[Scores], object] | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write each chunk's table to the job's output, and return the number of rows.

        Two columns name the row's file: ``file`` is its position among the inputs, and ``file_id`` holds
        even after the outputs of several jobs are merged. `watch` sees each table, for a summary.
        """
        from samples.io.writer import write_tree

        assert self._output is not None
        position = {source: index for index, source in enumerate(dict.fromkeys(c.source for c in chunks))}
        names, ids = [f"{s.path}:{s.tree}" for s in position], [s.file_id for s in position]
        with write_tree(
            self._output, tree, inputs=names, file_ids=ids, overwrite=overwrite, least_rows=_BASKET_ROWS
        ) as out:
            for chunk, table in zip(chunks, self.map(task, chunks, "scoring"), strict=True):
                rows, file = len(next(iter(table.values()))), position[chunk.source]
                out.append(
                    {"file": np.full(rows, file, np.int32), **table, "file_id": np.full(rows, ids[file])}
                )
                if watch is not None:
                    watch(table)
        return out.entries

    def _map(
        self, task: Callable[[Item], Result], items: list[Item], label: str
    ) -> Generator[Result, None, None]:
        finished = self._finished if len(items) > 1 else None
        names = [""] * len(items)
        if finished is not None:
            shared = fingerprint(task, [_stamp(fspath(path)) for path in self._inputs])
            names = [fingerprint(shared, item) for item in items]
        kept = [finished is not None and name in finished for name in names]
        self._announce(sum(kept), len(items))
        fresh = self._run(task, [item for item, done in zip(items, kept, strict=True) if not done])
        with closing(fresh), progress(label, len(items)) as advance, self._blaming_changes():
            for number, (item, name, done) in enumerate(zip(items, names, kept, strict=True), 1):
                if finished is None:
                    result = next(fresh)
                else:
                    try:
                        result = finished.load(name) if done else next(fresh)
                    except IncompleteResult:
                        result, done = task(item), False
                    if not done:
                        finished.save(name, result)
                advance()
                if number == len(items):
                    self._refuse_changes()
                yield result

    def _refuse_changes(self) -> None:
        for path, before in self._stamps.items():
            if _stamp(path) != before:
                raise changed(path) from None

    @contextmanager
    def _blaming_changes(self) -> Iterator[None]:
        """A file that is being written looks damaged."""
        try:
            yield
        except InputError:
            self._refuse_changes()
            raise

    def _announce(self, kept: int, total: int) -> None:
        if kept:
            log.info("Resuming: %d of %d chunks are kept from an earlier run.", kept, total)
        elif self._finished is not None and self._finished.left_over and total > 1 and not self._warned:
            log.info("Starting afresh: the model, settings or inputs differ from the unfinished earlier run.")
        self._warned = True

    def _run(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
        if self._execution.scheduler is not None:
            return executors.on_dask(task, items, self._client)
        cores = min(self._execution.jobs, len(items))
        return executors.on_cores(task, items, cores) if cores > 1 else executors.in_process(task, items)

    @cached_property
    def _client(self) -> "distributed.Client":
        assert self._execution.scheduler is not None
        return self._stack.enter_context(executors.connect(self._execution.scheduler))

    def _protect(self, inputs: Iterable[FileSpec]) -> None:
        if self._output is not None:
            protect_inputs(self._output, inputs)


def _stamp(path: str) -> str:
    """Empty for a file that cannot be asked, which is named when it is opened."""
    try:
        return stamp(path)
    except InputError:
        return ""


def _attempt(inspect: Callable[[str], Result], spec: str) -> Result | InputError:
    try:
        return inspect(spec)
    except InputError as error:
        return error


def _refuse_repeats(sources: "Sequence[Source]") -> None:
    """``a.root`` and ``a.root:tree`` turn out to be the same only once the file is open."""
    seen = set()
    for source in sources:
        if (source.path, source.tree) in seen:
            raise InputError(
                f"{source.path} is among the inputs twice, so it would count twice. Give it once."
            )
        seen.add((source.path, source.tree))
