"""What a report was made from, so that it can be understood and made again without its command line."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from hltml.report.page import Report
from samples.io.sources import FileSpec

_FILES_SHOWN = 10


def name_sources(
    report: Report,
    models: Iterable[FileSpec | None],
    files: Mapping[str, Iterable[FileSpec | None]],
    selection: Mapping[str, object],
) -> None:
    """Add a last section, and ``sources`` to the metrics.

    Parameters
    ----------
    models : their files
    files : by role, such as "signal"
    selection : the settings that chose the objects
    """
    digests = {str(path): hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in models if path}
    roles = {role: list(dict.fromkeys(_public(p) for p in paths if p)) for role, paths in files.items()}
    roles = {role: paths for role, paths in roles.items() if paths}
    report.metrics["sources"] = {
        "models": [{"path": path, "sha256": digest} for path, digest in digests.items()],
        "files": roles,
        "selection": selection,
    }
    rows = [("model", f"{path} (SHA-256 {digest[:12]})") for path, digest in digests.items()]
    for role, paths in roles.items():
        more = [f"and {len(paths) - _FILES_SHOWN} more, listed in metrics.json"] * bool(paths[_FILES_SHOWN:])
        rows += [(role, path) for path in paths[:_FILES_SHOWN] + more]
    report.section("Models, files and selection")
    report.table(("role", "name"), [*rows, ("selection", _in_words(selection) or "none")])


def _in_words(value: object) -> str:
    """Without the settings that are not set."""
    if isinstance(value, Mapping):
        given = {key: own for key, own in value.items() if own is not None and own != ()}
        return "; ".join(
            f"{key} ({_in_words(own)})" if isinstance(own, Mapping) else f"{key}: {_in_words(own)}"
            for key, own in given.items()
        )
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _public(path: FileSpec) -> str:
    """Reports are passed around, so a URL loses its password and its query, which may hold a token."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", str(path)) if "://" in str(path) else str(path)
