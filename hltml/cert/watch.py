"""``hltml cert watch``: certify a folder's files as they arrive."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xxhash

from datacert.certifier import Certifier
from datacert.conditions import Conditions
from datacert.lumiset import LumiSet
from datacert.runs import Records, Run, concatenated
from datacert.verdicts import Cause, Verdicts
from hltml.cert import sections
from hltml.cert.reading import read_conditions, score
from hltml.cert.review import REVIEW, write_ranges
from hltml.cert.run import DEMO_MODEL, TITLE, VERDICT_FILES, run, write_verdicts
from hltml.cert.settings import RunSettings
from hltml.settings import load_settings
from nn_core.atomic import atomic_write
from nn_core.errors import InputError
from samples.bundled import model_path
from samples.dqm.files import Piece, gathered, inspect
from samples.io.outputs import OutputFolder
from samples.io.sources import FileSpec, stamp, writing

log = logging.getLogger(__name__)

SUFFIXES = (".root", ".parquet", ".csv", ".json", ".txt")
FLAGGED = "flagged.csv"
RECORDS = ".records"
"""Within the output: the reduced histograms of each file, so that a restart reads none again."""


def watch(
    folder: FileSpec,
    model: FileSpec,
    output: FileSpec,
    *,
    dcs: FileSpec | None = None,
    lumi: FileSpec | None = None,
    interval: float = 10,
    idle: float | None = None,
    once: bool = False,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Verdicts:
    """Keep the verdicts in `output` up to date, and end with all that `hltml.cert_run` writes.

    It ends on Ctrl-C. `dcs` and `lumi` are read again whenever they change.

    Parameters
    ----------
    interval : the seconds between two looks at the folder
    idle : end when nothing has changed for so many seconds
    once : take one look, and leave the verdicts provisional
    """
    settings, path = load_settings(RunSettings, config, overrides), model_path(model, DEMO_MODEL)
    watched, certifier = Path(folder).resolve(), Certifier.load(path)
    if not watched.is_dir() or watched == Path(output).resolve():
        raise InputError(f"{folder} must be a folder that exists, and not the output.")
    if certifier.spec.screen.columns:
        raise InputError(
            f"{path} needs a table of runs, which exists when they are over. Use `hltml cert run`."
        )
    if certifier.spec.luminosity and lumi is None:
        certifier.require(Conditions())
    destination = OutputFolder(output, TITLE, (*VERDICT_FILES, FLAGGED), overwrite)
    watcher = Watcher(watched, certifier, stamp(str(path)), settings, Path(output), dcs, lumi)
    log.info("Watching %s.%s", folder, "" if once else " Ctrl-C ends it with the final verdicts.")
    with suppress(KeyboardInterrupt):
        last_change = time.monotonic()
        while True:
            if watcher.look():
                last_change = time.monotonic()
                _write(destination, verdicts := watcher.verdicts())
                log.info("%s %d are provisional.", sections.headline(verdicts), len(verdicts.provisional))
            if once:
                return watcher.verdicts()
            if idle is not None and time.monotonic() - last_change >= idle:
                break
            time.sleep(interval)
    watcher.look()
    if not (files := watcher.files_read):
        raise InputError(f"no file of histograms arrived in {folder}. They end in {', '.join(SUFFIXES)}.")
    if others := sorted(set(watcher.files()).difference(files)):
        log.warning(
            "Left out %d file(s) that gave none of the histograms, such as %s.", len(others), others[0]
        )
    final = run(
        files, path, output, dcs=dcs, lumi=lumi, config=config, overrides=overrides, overwrite=overwrite
    )
    with destination.staged(outdated=FLAGGED):
        watcher.keep_only(set())
    return final


def _write(destination: OutputFolder, verdicts: Verdicts) -> None:
    """There is no review.csv yet: a list that is rewritten all night is no place for decisions."""
    with destination.staged(outdated=REVIEW) as staged:
        write_verdicts(staged.joinpath, verdicts)
        write_ranges(staged / FLAGGED, verdicts.review(), decisions=False)


def provisional(verdicts: Verdicts, neighbours: int) -> LumiSet:
    """The lumisections of a run that is still being taken whose neighbours have not all come in."""
    table = verdicts.lumisections
    arrived = table["lumi"][~np.isin(table["cause"], (Cause.MISSING, Cause.NO_LUMINOSITY))]
    first, last = np.maximum(table["lumi"] - neighbours, table["lumi"][0]), table["lumi"] + neighbours
    waiting = np.searchsorted(arrived, last, "right") - np.searchsorted(arrived, first) <= last - first
    return LumiSet.of_lumisections(table["run"][waiting], table["lumi"][waiting])


@dataclass
class Watcher:
    """The verdicts on each run so far. A look reads only what has changed, and judges only its runs."""

    folder: Path
    certifier: Certifier
    model_stamp: str
    settings: RunSettings
    output: Path
    dcs: FileSpec | None
    lumi: FileSpec | None
    files_read: list[str] = field(default_factory=list)
    _conditions: Conditions | None = None
    _stamps: dict[str, str] = field(default_factory=dict)
    _inspected: dict[str, list[Piece]] = field(default_factory=dict)
    _runs_of: dict[Path, set[int]] = field(default_factory=dict)
    _judged: dict[int, Verdicts] = field(default_factory=dict)

    def files(self) -> list[str]:
        """Those of the folder and its subfolders. Hidden ones are still being copied."""
        others = {Path(path).resolve() for path in (self.dcs, self.lumi) if path}
        return sorted(
            str(path)
            for path in self.folder.rglob("*")
            if path.suffix.lower() in SUFFIXES
            and not any(part.startswith(".") for part in path.relative_to(self.folder).parts)
            and not path.is_relative_to(self.output.resolve())
            and path.resolve() not in others
            and path.is_file()
        )

    def look(self) -> bool:
        """Whether anything has changed. What cannot be read yet is tried again when it changes."""
        lists, stamps = [str(path) for path in (self.dcs, self.lumi) if path], {}
        for path in (*self.files(), *lists):
            with suppress(OSError, InputError):  # It has just been renamed, or is yet to come.
                stamps[path] = stamp(path)
        changed = {
            path for path in stamps.keys() | self._stamps if stamps.get(path) != self._stamps.get(path)
        }
        stale: set[int] = set()
        if self._conditions is None or changed.intersection(lists):
            try:
                self._conditions, stale = read_conditions(self.dcs, self.lumi), set(self._judged)
            except (InputError, OSError) as error:
                log.warning("Waiting: %s", error)
        for path in sorted(changed.difference(lists)):
            self._inspected.pop(path, None)
            if path in stamps:
                self._inspect(path)
        if not changed or self._conditions is None:
            self._stamps = stamps
            return False
        pieces = gathered([piece for path in sorted(self._inspected) for piece in self._inspected[path]])
        stored = {self._place(piece, stamps): piece for piece in pieces}
        for place in self._runs_of.keys() - stored:
            stale |= self._runs_of.pop(place)
        for place in [place for place in stored if place not in self._runs_of]:
            self._runs_of[place] = self._reduce(stored[place], place)
            stale |= self._runs_of[place]
        self.keep_only(set(stored))
        self.files_read = sorted(
            {path for at, piece in stored.items() if self._runs_of[at] for path in piece.paths}
        )
        for number in stale:
            self._judge(number, stored, self._conditions)
        self._stamps = stamps  # Last, so that a look which Ctrl-C cuts short is taken again.
        return True

    def verdicts(self) -> Verdicts:
        """A run counts as over once a later one has begun."""
        verdicts = self.certifier.collect(list(self._judged.values()))
        if not self._judged or self._conditions is None:
            return verdicts
        waiting = provisional(self._judged[max(self._judged)], self.certifier.spec.neighbours)
        return replace(verdicts.with_absent(self._conditions, between=True), provisional=waiting)

    def keep_only(self, places: set[Path]) -> None:
        """Remove all other stored records."""
        for path in set((self.output / RECORDS).glob("*.npy")) - places:
            path.unlink()
        with suppress(OSError):
            (self.output / RECORDS).rmdir()

    def _inspect(self, path: str) -> None:
        try:
            found = inspect(path, self.settings.input)
        except InputError as error:
            log.warning("Waiting: %s", error)
            return
        if isinstance(found, list):
            self._inspected[path] = found

    def _place(self, piece: Piece, stamps: dict[str, str]) -> Path:
        key = repr(
            (self.model_stamp, [stamps[path] for path in piece.paths], piece, piece.lumisections.to_json())
        )
        return self.output / RECORDS / f"{xxhash.xxh3_128_hexdigest(key.encode())}.npy"

    def _reduce(self, piece: Piece, place: Path) -> set[int]:
        """The runs of a piece, whose records are then stored."""
        with suppress(OSError, ValueError, EOFError):
            return set(np.load(place)["run"].tolist())
        try:
            records = score(self.certifier, None, piece)[0]
        except InputError as error:
            log.warning("Waiting: %s", error)
            return set()
        with writing(place), atomic_write(place) as temporary, temporary.open("wb") as file:
            np.save(file, records)
        return set(records["run"].tolist())

    def _judge(self, number: int, stored: dict[Path, Piece], conditions: Conditions) -> None:
        places = [place for place, runs in self._runs_of.items() if number in runs]
        parts: list[Records] = []
        for origin, records in enumerate(map(np.load, places)):
            parts.append(records[records["run"] == number])
            parts[-1]["origin"] = origin
        self._judged.pop(number, None)
        try:
            if parts:
                joined = Run.join(
                    concatenated(parts), self.certifier.spec.names, [stored[p].path for p in places]
                )
                self._judged[number] = self.certifier.judge(
                    joined, conditions, self.settings.step2 == "grey"
                ).verdicts
        except InputError as error:
            log.warning("Run %d is left out: %s", number, error)
