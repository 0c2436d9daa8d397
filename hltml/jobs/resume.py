"""Finished chunks, kept beside the output until the whole job has succeeded."""

import functools
import io
import os
import pickle
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from nn_core.errors import Error
from nn_core.ops.registry import REGISTERED
from nn_core.source_stamp import PACKAGES, source_stamp
from samples.io.sources import writing

_MAGIC = b"hltml chunk 1\n"


@functools.cache
def _source_digest() -> str:
    """Changes with our own source, so that results of another version are never mixed in."""
    root = Path(__file__).parents[2]
    digest = xxhash.xxh3_128()
    for package in PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.lru_cache(maxsize=1)
def _extension_stamps(operations: tuple[type, ...]) -> list[bytes]:
    """A model names the operations that users have added, but does not hold their code."""
    modules = {kind.__module__ for kind in operations if kind.__module__.partition(".")[0] not in PACKAGES}
    files = (getattr(sys.modules.get(name), "__file__", None) for name in sorted(modules))
    return [source_stamp(file) for file in files if file and Path(file).is_file()]


class _StablePickler(pickle.Pickler):
    """Gives equal values the same bytes in every process. What it writes is hashed, never loaded."""

    def persistent_id(self, value: object) -> object:
        if isinstance(value, set | frozenset):  # whose order depends on the process's hash seed
            return sorted(map(fingerprint, value))
        # Pickle writes a string differently the second time that it meets the very same object.
        return bytearray(value, "utf-8", "surrogatepass") if type(value) is str else None


def fingerprint(*parts: object) -> str:
    """A name that differs if any of the picklable `parts` does."""
    stream = io.BytesIO()
    _StablePickler(stream, protocol=5).dump(
        (_source_digest(), _extension_stamps(tuple(REGISTERED.values())), parts)
    )
    return xxhash.xxh3_128_hexdigest(stream.getbuffer())


class IncompleteResult(Exception):
    """A kept result is incomplete: the job was killed, or the disk filled, as it was written."""


class FinishedChunks:
    """A private folder of results, each under the fingerprint of everything that it depends on."""

    def __init__(self, output: Path) -> None:
        self._output = output
        resolved = output.resolve()
        # Inside an output folder that exists, since its parent need not be ours to write in.
        inside = resolved / ".hltml.chunks"
        beside = resolved.parent / f".{resolved.name}.chunks"
        self.folder = inside if resolved.is_dir() and not beside.exists() else beside
        self._names: set[str] = set()
        if self.folder.exists():
            # Results are pickles, so only those that this user wrote may be read back.
            status = self.folder.lstat()
            if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
                raise Error(f"{self.folder} is left from a job, but others can write to it. Delete it.")
            self._names = {path.name for path in self.folder.iterdir()}
        self.left_over = len(self._names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def load(self, name: str) -> Any:
        """A result. Raises IncompleteResult if it was not written whole."""
        try:
            content = memoryview((self.folder / name).read_bytes())
        except FileNotFoundError:  # Another job with this output has finished, and cleared the folder.
            raise IncompleteResult(name) from None
        start = len(_MAGIC) + 16
        if content[:start] != _MAGIC + xxhash.xxh3_128_digest(content[start:]):
            raise IncompleteResult(name)
        return pickle.loads(content[start:])

    def save(self, name: str, result: object) -> None:
        """Keep a result. A checksum stands in for a rename and a sync, which cost more."""
        content = pickle.dumps(result, protocol=5)
        with writing(self._output), suppress(FileNotFoundError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self.folder / name).open("wb") as file:
                file.write(_MAGIC + xxhash.xxh3_128_digest(content))
                file.write(content)

    def clear(self) -> None:
        """Delete them all."""
        shutil.rmtree(self.folder, ignore_errors=True)
