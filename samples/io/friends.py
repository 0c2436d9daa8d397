"""The friends that a TTree has stored with it: further branches for the same entries."""

import posixpath
from dataclasses import dataclass
from pathlib import Path

from samples.io.sources import is_url, open_root


@dataclass(frozen=True)
class Friend:
    """Where a friend is. Its branches may also be called ``alias.branch``."""

    alias: str
    path: str
    tree: str


def stored_friends(path: str, tree: str) -> list[Friend]:
    """The friends of a tree. The file is opened again, since uproot skips them unless told beforehand."""
    with open_root(path, minimal_ttree_metadata=False) as directory:
        return [
            Friend(each.member("fName"), _located(each.member("fTitle"), path), str(each.member("fTreeName")))
            for each in directory[tree].member("fFriends") or ()
        ]


def _located(name: str, owner: str) -> str:
    """ROOT stores a file's name as it was typed, in a working folder that is no longer known."""
    if not name or is_url(name):
        return name or owner
    folder = posixpath.dirname(owner)
    beside, moved = posixpath.join(folder, name), posixpath.join(folder, posixpath.basename(name))
    if is_url(owner):
        return moved if posixpath.isabs(name) else beside
    return next(
        (path for path in (beside, moved, str(Path(name).absolute())) if Path(path).is_file()), beside
    )
