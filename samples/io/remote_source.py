"""uproot's reader of URLs, with the retries and messages of `samples.io.network`."""

import queue
from concurrent.futures import Future
from typing import Any

from uproot.source.coalesce import coalesce_requests
from uproot.source.fsspec import FSSpecSource

from samples.io.network import read_ranges


class RemoteSource(FSSpecSource):  # type: ignore[misc]
    def __init__(self, file_path: str, **options: object) -> None:
        super().__init__(file_path, **options)
        self._url = file_path

    def chunk(self, start: int, stop: int) -> Any:
        return self.chunks([(start, stop)], queue.SimpleQueue())[0]

    def chunks(self, ranges: list[tuple[int, int]], notifications: object, **_: object) -> Any:
        def fetch(merged: list[tuple[int, int]]) -> Future[list[bytes]]:
            done: Future[list[bytes]] = Future()
            done.set_result(read_ranges(self._fs, self._file_path, self._url, merged))
            return done

        return coalesce_requests(ranges, fetch, self, notifications)
