"""Files at URLs. A passing fault is tried again, and a fault of the network is never blamed on the file."""

import io
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import aiohttp
import fsspec

from nn_core.errors import Error, InputError

Result = TypeVar("Result")
log = logging.getLogger(__name__)

RETRY_SECONDS = (0.2, 1.0, 3.0, 10.0)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
_BUSY = (408, 429, 500, 502, 503, 504)
_NO_RANGES = "its server cannot send a part of a file (no HTTP range requests). Download it first."


def retrying(url: str, request: Callable[[], Result]) -> Result:
    """The result of a request. A server that stays away stops the whole job, not each file in turn."""
    waits = list(RETRY_SECONDS)
    while True:
        try:
            return request()
        except (Error, MemoryError, ImportError):
            raise
        except Exception as error:
            # fsspec reports any failure to ask for a file's size as a missing file.
            cause = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
            if lasting := _lasting_fault(cause):
                raise InputError(f"{url}: {lasting}") from error
            if not waits:
                raise Error(
                    f"{url}: {_described(cause)}, in {len(RETRY_SECONDS) + 1} tries. Check the address and"
                    " the network, then run the command again."
                ) from error
            log.info("%s: %s. Trying again.", url, _described(cause))
            time.sleep(waits.pop(0))


def _described(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientResponseError):
        return f"its server answered {error.status} {error.message}"
    return f"the connection failed ({str(error)[:200] or type(error).__name__})"


def _lasting_fault(error: BaseException) -> str | None:
    """What is wrong, unless another try might succeed."""
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return "its server has no such file."
    if status == 416:
        return "cut short, on its server."
    if isinstance(error, ValueError) and "range requests" in str(error):
        return _NO_RANGES
    lasting = isinstance(error, PermissionError | ValueError | aiohttp.ClientSSLError)
    return f"{_described(error)}." if lasting or status not in (None, *_BUSY) else None


async def _check_response(response: aiohttp.ClientResponse) -> None:
    """Before the body is downloaded, since that may be the whole of a large file."""
    _, _, last = response.request_info.headers.get("Range", "").partition("-")
    if response.status == 200 and last and (response.content_length or 0) > int(last) + 1:
        response.close()
        raise ValueError("range requests")
    response.raise_for_status()


def read_ranges(system: Any, path: str, url: str, ranges: list[tuple[int, int]]) -> list[bytes]:
    """Parts of a file in an fsspec file system, asked for side by side."""
    if "http" in system.protocol:
        options = system.storage_options | {"raise_for_status": _check_response, "timeout": _TIMEOUT}
        system = fsspec.filesystem("http", **options)

    def request() -> list[bytes]:
        parts = system.cat_ranges([path] * len(ranges), *map(list, zip(*ranges, strict=True)))
        for part, (start, stop) in zip(parts, ranges, strict=True):
            if isinstance(part, Exception):
                raise part
            if len(part) > stop - start:
                raise InputError(f"{url}: {_NO_RANGES}")
        return list(parts)

    return retrying(url, request)


def remote_stamp(url: str) -> str:
    """Text that changes when the file does, as far as its server tells."""
    system, path = retrying(url, lambda: fsspec.core.url_to_fs(url))
    system.invalidate_cache(path)
    info = retrying(url, lambda: system.info(path))
    return repr([info.get(key) for key in ("size", "ETag", "Last-Modified", "mtime")])


class RemoteFile(io.RawIOBase):
    """A file at a URL, open for reading."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._file = retrying(url, lambda: fsspec.open(url, "rb").open())

    def read(self, size: int = -1) -> bytes:
        position = self.tell()

        def request() -> bytes:
            self.seek(position)
            return bytes(self._file.read(size))

        return retrying(self._url, request)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()
