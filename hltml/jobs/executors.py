"""Where a task runs: in this process, on local cores, or on Dask. Results come back in order."""

import functools
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from nn_core.errors import Error

if TYPE_CHECKING:
    import distributed

Item = TypeVar("Item")
Result = TypeVar("Result", covariant=True)
log = logging.getLogger(__name__)
SECONDS_BEFORE_WARNING = 10.0


class _Pending(Protocol[Result]):
    def result(self) -> Result: ...


def _in_order(
    submit: Callable[[Item], _Pending[Result]], items: Iterable[Item], window: Callable[[], int]
) -> Generator[Result, None, None]:
    """Only `window` items are under way at once, so results cannot pile up behind a slow one."""
    pending: deque[_Pending[Result]] = deque()
    for item in items:
        pending.append(submit(item))
        while len(pending) >= window():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_process(task: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Run in this process."""
    yield from map(task, items)


_worker_task: Callable[[Any], Any]


def _start_worker(task: Callable[[Any], Any]) -> None:
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_after, args=(multiprocessing.parent_process(),), daemon=True).start()


def _exit_after(parent: BaseProcess) -> None:
    """A parent that is killed outright cannot stop its workers, which would wait for ever."""
    parent.join()
    os._exit(1)


def _work(item: object) -> Any:
    return _worker_task(item)


def on_cores(
    task: Callable[[Item], Result], items: Iterable[Item], cores: int
) -> Generator[Result, None, None]:
    """Run in local processes."""
    # Forked workers start with the imports done and the model loaded. Only Linux forks safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(cores, context, initializer=_start_worker, initargs=(task,))
    try:
        yield from _in_order(lambda item: pool.submit(_work, item), items, lambda: 3 * cores)
    except BrokenExecutor as error:
        raise Error(
            "a worker was killed, perhaps for want of memory. Run again, with fewer --jobs."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def connect(scheduler: str) -> "distributed.Client":
    """A client of a running Dask scheduler."""
    import distributed

    try:
        return distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(
            f"cannot reach a Dask scheduler at {scheduler}: {error}. Expected an address such as tcp://host:8786."
        ) from error


@functools.lru_cache(maxsize=2)
def _unpickled(task: bytes) -> Any:
    return pickle.loads(task)


def _work_remotely(task: bytes, item: bytes) -> Any:
    return _unpickled(task)(pickle.loads(item))


@dataclass(frozen=True)
class _DaskResult:
    client: "distributed.Client"
    future: "distributed.Future"

    def result(self) -> Any:
        """Wait as long as it takes, since workers may be queueing, but say so at growing intervals."""
        seconds = SECONDS_BEFORE_WARNING
        while True:
            try:
                return self.future.result(timeout=seconds)
            except TimeoutError:
                if self.future.status == "error":  # the task's own
                    return self.future.result()
            if not self.client.nthreads():
                log.warning(
                    "The Dask scheduler has no workers. Waiting for one; you can also stop the job, and"
                    " run it again later."
                )
                seconds = min(2 * seconds, 600)


def on_dask(
    task: Callable[[Item], Result], items: Iterable[Item], client: "distributed.Client"
) -> Generator[Result, None, None]:
    """Run on a Dask cluster, whose workers may come and go."""
    import distributed

    # Pickled by us, so that Dask does not take dataclasses apart and a worker builds the model once.
    # Submitted rather than scattered, so that it can be made again if the workers that hold it die.
    shared = client.submit(bytes, pickle.dumps(task), key=f"hltml-task-{uuid.uuid4().hex}")

    def submit(item: Item) -> _Pending[Result]:
        key = f"hltml-chunk-{uuid.uuid4().hex}"
        return _DaskResult(client, client.submit(_work_remotely, shared, pickle.dumps(item), key=key))

    try:
        # More than the workers can take, so that an adaptive cluster sees a reason to grow.
        yield from _in_order(submit, items, lambda: max(32, 4 * sum(client.nthreads().values())))
    except distributed.KilledWorker as error:
        raise Error("one chunk killed several Dask workers in turn. Give them more memory.") from error
    except (distributed.CancelledError, distributed.comm.CommClosedError) as error:
        raise Error("the Dask scheduler went away. Run again to go on from the finished chunks.") from error
