"""From what a user typed to open ROOT files: globs, URLs, ``file.root:tree``, and what goes wrong."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from nn_core.errors import Error, InputError

if TYPE_CHECKING:
    import uproot

CHUNK_ENTRIES = 25_000
INPUTS_TREE = "hltml_inputs"
"""In a file of scores, the list of the files that were scored."""
FileSpec = str | PathLike[str]
FileSpecs = FileSpec | Iterable[FileSpec]
_DISK_FAULTS: dict[int, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room and run the command again."),
    **dict.fromkeys((errno.EROFS, errno.EACCES), "Choose another place with -o."),
}


def is_url(path: str) -> bool:
    """Whether fsspec, rather than the local file system, resolves this path."""
    return "://" in path


def split_tree(spec: str) -> tuple[str, str | None]:
    """``"a.root:dir/tree"`` as ``("a.root", "dir/tree")``. Grid names such as ``a.root.1`` split too."""
    match = re.fullmatch(r"(.*\.root(?:\.\d+)?\*?):(?!//)([^:]+)", spec, re.IGNORECASE)
    return (match[1], match[2].strip()) if match and not Path(spec).exists() else (spec, None)


def absolute(spec: str) -> str:
    """The same file for a worker, whose working folder may be another."""
    return spec if is_url(spec) else str(Path(spec).absolute())


def stamp(path: FileSpec) -> str:
    """Text that changes when a file, or any file in a folder, does. Empty if there is none."""
    local = Path(path)
    if is_url(url := fspath(path)) and ".root" not in url.casefold():  # whose own header tells more
        from samples.io.network import remote_stamp

        return remote_stamp(url)
    if is_url(url) or not local.exists():
        return ""
    statuses = [file.stat() for file in (sorted(local.iterdir()) if local.is_dir() else [local])]
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in statuses)


def changed(path: str) -> InputError:
    """The refusal to mix two versions of an input."""
    return InputError(f"{path}: changed while the job was running. Run the job again.")


def protect_inputs(output: FileSpec, inputs: Iterable[FileSpec]) -> None:
    """Refuse an output that is one of the inputs, under whatever name."""
    # Writing makes the missing folders, after which "new/../a.root" is a.root.
    if (final := Path(os.path.realpath(output))).exists():
        for spec in inputs:
            path = Path(split_tree(fspath(spec))[0].removeprefix("file://"))
            if path.exists() and path.samefile(final):
                raise InputError(
                    f"the output {output} would replace the input {path}. Choose another with -o."
                )


def _matches(pattern: str) -> list[str]:
    if is_url(pattern):
        if "*" not in pattern.partition("?")[0]:
            return [pattern]
        import fsspec

        from samples.io.network import retrying

        with reading(pattern):
            system, path = retrying(pattern, lambda: fsspec.core.url_to_fs(pattern))
            server = pattern[: len(pattern) - len(path)] if pattern.endswith(path) else ""
            return sorted(server + name for name in retrying(pattern, lambda: system.glob(path)))
    local = Path(pattern).expanduser()
    return [str(local)] if local.exists() else sorted(glob.glob(str(local), recursive=True))  # noqa: PTH207


def expand(files: FileSpecs) -> list[str]:
    """Expand globs, each in sorted order, keeping any ``:tree``.

    A name that matches nothing is an error, and so is a file given twice, which would count twice.
    """
    found: dict[tuple[str, str | None], str] = {}
    for spec in [files] if isinstance(files, str | PathLike) else files:
        pattern, tree = split_tree(fspath(spec))
        paths = _matches(pattern)
        if not paths:
            raise InputError(
                f"{pattern}: {'no file matches' if glob.has_magic(pattern) else 'no such file'}."
            )
        for path in paths:
            key = (path if is_url(path) else str(Path(path).resolve()), tree)
            if key in found:
                raise InputError(f"{path} is among the inputs twice, so it would count twice. Give it once.")
            found[key] = f"{path}:{tree}" if tree else path
    if not found:
        raise InputError("no input files were given.")
    return list(found.values())


@contextmanager
def reading(path: str, part: str = "the file") -> Iterator[None]:
    """Turn whatever a damaged or unreachable file makes a library raise into one message."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"{path}: reading it needs a package that is not installed. {error}") from error
    except Exception as error:
        if type(error).__module__.startswith("numba."):  # Compiling a decoder failed, whatever the file.
            raise
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{path}: no such file.") from error
        if isinstance(error, IsADirectoryError):
            raise InputError(f"{path} is a folder. For the files in it, give '{path}/*.root'.") from error
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}.") from error
        detail = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if isinstance(error, NotImplementedError) or type(error).__name__ == "UnknownInterpretation":
            raise InputError(
                f"{path}: cannot read {part}, which is stored in a way that hltml does not support"
                f" ({detail[:200]}). Write it as plain numbers, arrays or vectors."
            ) from error
        raise InputError(
            f"{path}: cannot read {part} ({detail[:200]}). It is damaged, cut short or not a ROOT file:"
            " copy it again, or leave it out."
        ) from error


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Put the file's name before the refusals of code that knows only arrays."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(path):
            raise
        raise InputError(f"{path}: {error}") from None


@contextmanager
def writing(path: FileSpec) -> Iterator[None]:
    """Report a full or read-only disk under the output's name, not under that of a temporary file."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.errno not in _DISK_FAULTS:
            raise
        raise Error(
            f"cannot write {path}: {os.strerror(error.errno)}. {_DISK_FAULTS[error.errno]}"
        ) from error


def open_directory(path: str, **options: object) -> "uproot.ReadOnlyDirectory":
    """Open a ROOT file, refusing one that is shorter than its header says."""
    import uproot

    if is_url(path):
        from samples.io.remote_source import RemoteSource

        options["handler"] = RemoteSource
    else:
        # Plain reads in this thread: a memory map would count the whole file as memory in use.
        options |= {"handler": uproot.MultithreadedFileSource, "use_threads": False}
    with reading(path):
        file = uproot.ReadOnlyFile(path, object_cache=None, array_cache=None, **options)
        try:
            if not is_url(path) and file.source.num_bytes < file.fEND:
                raise InputError(
                    f"{path}: cut short, with {file.source.num_bytes:,} of its {file.fEND:,} bytes."
                    " Copy it again, or leave it out."
                )
            return file.root_directory
        except BaseException:
            file.close()
            raise


@contextmanager
def open_root(path: FileSpec, **options: object) -> Iterator["uproot.ReadOnlyDirectory"]:
    """A ROOT file's top directory. Anything raised while it is open is reported as the file's fault."""
    with open_directory(fspath(path), **options) as directory, reading(fspath(path)):
        yield directory


def aligned(branch: "uproot.TBranch") -> "uproot.TBranch":
    """The branch, unless it was filled more or less often than its tree."""
    if branch.num_entries != (entries := branch.tree.member("fEntries")):
        raise InputError(
            f"{branch.file.file_path}: {branch.name} has {branch.num_entries:,} entries, but its tree has"
            f" {entries:,}, so its values would go to the wrong entries. Write the file again, filling each"
            " branch once an entry."
        )
    return branch
