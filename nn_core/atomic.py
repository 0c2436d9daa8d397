"""Outputs that appear whole or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside ``path`` to write to; it becomes ``path`` if the block succeeds."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_path(final.parent, final.name)
    try:
        yield temporary
        _flush_to_disk(temporary)
        temporary.replace(final)
        _remove_leftovers(final.parent, final.name)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill; its files move to `path` if the block succeeds.

    A new folder appears in one step. In one that exists, other files are left alone, and all the old
    versions go before any new one comes: results of two runs are never found side by side.
    """
    final = path.resolve()
    staged = _temporary_path(final if final.is_dir() else final.parent, final.name)
    staged.mkdir(parents=True)
    try:
        yield staged
        # A page last, since that is what people take as the sign of a finished job.
        names = [file.relative_to(staged) for file in staged.rglob("*") if file.is_file()]
        names.sort(key=lambda name: (name.suffix == ".html", -len(name.parts)))
        for name in names:
            _flush_to_disk(staged / name)
        if final.exists():
            for name in reversed(names):
                (final / name).unlink(missing_ok=True)
            for name in names:
                (final / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(final / name)
        else:
            staged.rename(final)
        _remove_leftovers(staged.parent, final.name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _temporary_path(folder: Path, name: str) -> Path:
    # The name ends in neither ".root" nor ".onnx", so that no glob picks up what a killed job left.
    return folder / f".{name}.{uuid.uuid4().hex[:8]}.part"


def _flush_to_disk(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _remove_leftovers(folder: Path, name: str) -> None:
    """Delete what killed jobs left of the same output."""
    for part in folder.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            shutil.rmtree(part) if part.is_dir() else part.unlink()
