"""Folders of outputs that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill; its files move to `path` if the block succeeds.

    A new folder appears in one step. In one that exists, other files are left alone, and all the old
    versions go before any new one comes: results of two runs are never found side by side.
    """
    final = path.resolve()
    staged = (final if final.is_dir() else final.parent) / f".{final.name}.{uuid.uuid4().hex[:8]}.part"
    staged.mkdir(parents=True)
    try:
        yield staged
        # A page last, since that is what people take as the sign of a finished job.
        names = [file.relative_to(staged) for file in staged.rglob("*") if file.is_file()]
        names.sort(key=lambda name: (name.suffix == ".html", -len(name.parts)))
        for name in names:
            with (staged / name).open("rb") as written:
                os.fsync(written.fileno())
        if not final.exists():
            staged.rename(final)
            return
        for name in reversed(names):
            (final / name).unlink(missing_ok=True)
        for name in names:
            (final / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(final / name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
