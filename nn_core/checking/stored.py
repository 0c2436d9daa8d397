"""Feeds that were saved with ``numpy.savez``."""

import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import numpy as np

from nn_core.errors import InputError
from nn_core.ops.node import Array


def stored_feeds(path: str | Path, inputs: Collection[str]) -> dict[str, dict[str, Array]]:
    """By the name of the call. A key is an input's name or, in a file of several calls, ``CALL/INPUT``."""
    feeds: dict[str, dict[str, Array]] = {}
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            keys = list(arrays)
            for key in keys:
                call, _, name = ("", "", key) if key in inputs else key.partition("/")
                if name in inputs:
                    feeds.setdefault(call, {})[name] = arrays[key]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as an .npz file of numbers ({error})") from None
    if not feeds:
        raise InputError(
            f"{path}: has the keys {keys[:12]}; expected {list(inputs)}, or those after CALL/ for each call"
        )
    return feeds
