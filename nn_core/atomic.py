"""Outputs that appear whole or not at all."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path beside ``path`` to write to; it becomes ``path`` if the block succeeds."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = _part(final.parent, final.name)
    try:
        yield temporary
        _sync(temporary)
        temporary.replace(final)
        _sweep(final.parent, final.name)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill; its files move to `path` if the block succeeds.

    A new folder appears in one step. In one that exists, other files are left alone, and all the old
    versions go before any new one comes: results of two runs are never found side by side.
    """
    final = path.resolve()
    staged = _part(final if final.is_dir() else final.parent, final.name)
    staged.mkdir(parents=True)
    try:
        yield staged
        # A page last, since that is what people take as the sign of a finished job.
        names = [file.relative_to(staged) for file in staged.rglob("*") if file.is_file()]
        names.sort(key=lambda name: (name.suffix == ".html", -len(name.parts)))
        for name in names:
            _sync(staged / name)
        if final.exists():
            for name in reversed(names):
                (final / name).unlink(missing_ok=True)
            for name in names:
                (final / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(final / name)
        else:
            staged.rename(final)
        _sweep(staged.parent, final.name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _part(folder: Path, name: str) -> Path:
    # The name ends in neither ".root" nor ".onnx", so that no glob picks up what a killed job left.
    return folder / f".{name}.{uuid.uuid4().hex[:8]}.part"


def _sync(path: Path) -> None:
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _sweep(folder: Path, name: str) -> None:
    """Delete what killed jobs left of the same output."""
    for part in folder.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            shutil.rmtree(part) if part.is_dir() else part.unlink()
