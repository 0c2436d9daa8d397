"""What an output may replace: an earlier output of the same kind, and nothing of the user's.

Tables and models say inside what they are. A folder says it in a hidden list of its files and their
digests, so a file that has been edited since counts as the user's. Each output is checked before the work
starts, and again as it takes its place.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import nn_core
from nn_core.atomic import atomic_folder, atomic_write, files_in
from nn_core.errors import InputError
from nn_core.formats import is_onnx
from nn_core.formats.source import contents
from nn_core.onnx.seal import DIGEST
from samples.io.sources import FileSpec, writing

MANIFEST = ".hltml.manifest"
MANIFEST_VERSION = 1
Recogniser = Callable[[Path], bool]
"""Whether a file that exists is an earlier output of the kind that is about to be written."""


def protect(output: FileSpec, is_earlier: Recogniser, overwrite: bool) -> None:
    """Refuse to replace anything but an earlier output, or an empty file such as ``mktemp`` makes."""
    path = Path(output)
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path} is {'a folder' if path.is_dir() else 'a device'}, but this output is a file."
        )
    if path.exists() and not overwrite and path.stat().st_size and not is_earlier(path):
        raise InputError(
            f"{path} would be replaced, but it is not an earlier output of this kind, or has been edited"
            " since. Move it, choose another output, or give --overwrite."
        )


@contextmanager
def output_file(path: FileSpec, is_earlier: Recogniser, overwrite: bool = False) -> Iterator[Path]:
    """`atomic_write`, for a file that a command makes."""
    protect(path, is_earlier, overwrite)
    with writing(path), atomic_write(path) as temporary:
        yield temporary
        protect(path, is_earlier, overwrite)


def is_text(path: Path) -> bool:
    """JSON and XML for other programs can carry no mark, so any that the user names in full is replaced."""
    with path.open("rb") as file:
        return b"\0" not in file.read(1 << 16)


def model_of(systems: Iterable[str]) -> Recogniser:
    """Recognises an ONNX file that hltml wrote, whose metadata has the sections of just these systems."""
    wanted = set(systems)

    def recognise(path: Path) -> bool:
        try:
            ours = is_onnx(path) and DIGEST.encode() in contents(path)
            return ours and systems_of(nn_core.load(path)) == wanted
        except nn_core.LoadError:
            return False

    return recognise


def systems_of(model: nn_core.Model) -> set[str]:
    """The keys of the metadata's sections that have a format version, as each system's has.

    What training has seen has one too, but a model of any system may be with or without it.
    """
    sections = {key: value for key, value in model.metadata.items() if isinstance(value, dict)}
    return {key for key, section in sections.items() if {"format_version", "format"} & section.keys()} - {
        "seen"
    }


class OutputFolder:
    """A folder that a command fills. Files that it does not write are left alone.

    Parameters
    ----------
    kind
        Tells this command's files from those of other commands.
    names
        The files that are sure to be written, to be checked at once.
    unlisted
        Recognises this command's files in a folder from before there were manifests.
    """

    def __init__(
        self,
        path: FileSpec,
        kind: str,
        names: Iterable[str] = (),
        overwrite: bool = False,
        unlisted: Recogniser = lambda _: False,
    ) -> None:
        self.path, self._kind, self._overwrite, self._unlisted = Path(path), kind, overwrite, unlisted
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but this output is a folder. Choose another.")
        self._protect(dict.fromkeys(names, ""))

    @contextmanager
    def staged(self, outdated: str | None = None) -> Iterator[Path]:
        """Yield a hidden folder to fill. Files of an earlier output that match the glob `outdated` go."""
        with writing(self.path), atomic_folder(self.path, lambda new: self._finish(new, outdated)) as staged:
            yield staged

    def _finish(self, staged: Path, outdated: str | None) -> None:
        # Small files last: those are the ones that people edit, perhaps at this very moment.
        names = sorted(set(files_in(staged)) - {MANIFEST}, key=lambda name: -(staged / name).stat().st_size)
        digests = {name: _digest(staged / name) for name in names}
        self._protect(digests)
        files, is_earlier = self._listed(), self._recogniser()
        for path in [path for path in (self.path.glob(outdated) if outdated else ()) if is_earlier(path)]:
            path.unlink()
        files = {name: entry for name, entry in files.items() if (self.path / name).exists()}
        files |= {name: {"kind": self._kind, "sha256": digests[name]} for name in sorted(digests)}
        manifest = json.dumps({"format_version": MANIFEST_VERSION, "files": files}, indent=1)
        (staged / MANIFEST).write_text(manifest + "\n", encoding="utf-8")

    def _protect(self, digests: Mapping[str, str]) -> None:
        """Nothing is lost where a file is replaced by the same bytes."""
        is_earlier = self._recogniser()
        new = {self.path / name: digest for name, digest in digests.items()}
        for path in new:
            protect(path, lambda old: is_earlier(old) or _digest(old) == new[old], self._overwrite)

    def _recogniser(self) -> Recogniser:
        listed = self._listed()

        def recognise(path: Path) -> bool:
            entry = listed.get(path.relative_to(self.path).as_posix())
            return entry is not None and entry == {"kind": self._kind, "sha256": _digest(path)}

        return recognise if listed else self._unlisted

    def _listed(self) -> dict[str, object]:
        try:
            return dict(json.loads((self.path / MANIFEST).read_text(encoding="utf-8"))["files"])
        except (OSError, ValueError, LookupError, TypeError):
            return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
