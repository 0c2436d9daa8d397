"""Outputs that appear whole or not at all, even if a job is killed or two jobs write the same one."""

import glob
import os
import platform
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_ABANDONED_AFTER_SECONDS = 30 * 24 * 3600


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside ``path`` to write to; it becomes ``path`` if the block succeeds."""
    final = Path(path)
    with _temporary_path(final.parent, final.name) as temporary:
        yield temporary
        _flush_to_disk(temporary)
        temporary.replace(final)


@contextmanager
def atomic_folder(path: Path, finish: Callable[[Path], object] = lambda _: None) -> Iterator[Path]:
    """Yield a hidden folder to fill; its files move to `path` if the block succeeds.

    A new folder appears in one step. In one that exists, other files are left alone, and all the old
    versions go before any new one comes: results of two runs are never found side by side.
    `finish` gets the hidden folder at the last moment, when no other job can change `path`.
    """
    final = path.resolve()
    with _temporary_path(final if final.is_dir() else final.parent, final.name) as staged:
        staged.mkdir()
        yield staged
        for name in files_in(staged):
            _flush_to_disk(staged / name)
        if not final.exists():
            finish(staged)
            with suppress(OSError):  # Another job may have made it just now.
                staged.rename(final)
                return
        with _locked(final, wait=True):
            finish(staged)
            names = files_in(staged)
            for name in reversed(names):
                (final / name).unlink(missing_ok=True)
            for name in names:
                (final / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(final / name)


def files_in(folder: Path) -> list[str]:
    """Relative paths: hidden files first, and pages last, which people take as the sign of a finished job."""
    names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    names.sort(key=lambda name: (name.suffix == ".html", name.name[0] != ".", -len(name.parts), name))
    return [name.as_posix() for name in names]


@contextmanager
def _temporary_path(folder: Path, name: str) -> Iterator[Path]:
    """A path in a hidden folder of its own, which is locked for as long as this process needs it."""
    # No name ends in ".root" or ".onnx", so that no glob picks up what a killed job left.
    private = folder / f".{name}.{_HOST}{uuid.uuid4().hex[:8]}.part"
    private.mkdir(parents=True)
    try:
        with _locked(private, wait=True):
            (private / "locked").touch()
            yield private / "output"
        _remove_leftovers(folder, name)
    finally:
        shutil.rmtree(private, ignore_errors=True)


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[bool]:
    """Yield whether the lock was got. Some file systems have none."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor, locked = os.open(folder, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            locked = True
        yield locked
    finally:
        os.close(descriptor)


def _flush_to_disk(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _remove_leftovers(folder: Path, name: str) -> None:
    """Delete what killed jobs left of this output. Another host's lock may not show, so there age decides."""
    for part in folder.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 16}.part"):
        with suppress(OSError):
            age = time.time() - (part / "locked").stat().st_mtime
            with _locked(part, wait=False) as free:
                if (free and part.name.startswith(f".{name}.{_HOST}")) or age > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(part)
