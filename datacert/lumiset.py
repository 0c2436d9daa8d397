"""Sets of lumisections, held as ranges so that a whole run costs no more than one lumisection."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nn_core.errors import InputError

WHOLE_RUN = 0xFFFFFFF
"""CMSSW writes a whole run as ``[1, WHOLE_RUN]``."""
MAX_RUN = 2**31 - 2
MAX_LUMI = 2**32 - 1

Keys = NDArray[np.int64]


def keys_of(run: ArrayLike, lumi: ArrayLike) -> Keys:
    """One integer for each (run, lumisection), which sorts as the pairs do. Every join uses it."""
    return np.asarray(np.asarray(run, np.int64) << 32 | np.asarray(lumi, np.int64))


def positions(keys: Keys, sorted_keys: Keys) -> NDArray[np.intp]:
    """Where each of `keys` stands in `sorted_keys`, or -1."""
    at = np.searchsorted(sorted_keys, keys)
    return np.where(sorted_keys.take(at, mode="clip") == keys, at, -1) if len(sorted_keys) else at - 1


@dataclass(frozen=True, eq=False)
class LumiSet:
    """An immutable set of lumisections, with the operators ``&``, ``|`` and ``-``.

    Examples
    --------
    >>> run = LumiSet.of({297050: [[1, 10]]})
    >>> (run - LumiSet.of({"297050": [[4, 6]]})).to_dict()
    {'297050': [[1, 3], [7, 10]]}
    """

    edges: Keys = field(default_factory=lambda: np.empty(0, np.int64))
    """Rising keys at which membership changes: each range's first key, then the key after its last."""

    @classmethod
    def of(cls, runs: Mapping[int, Sequence[Sequence[int]]] | Mapping[str, Sequence[Sequence[int]]]) -> Self:
        """From the layout of a golden JSON: inclusive ranges by run, in any order, overlapping or not."""
        return cls.of_ranges((int(run), a, b) for run, ranges in runs.items() for a, b in ranges)

    @classmethod
    def of_ranges(cls, ranges: Iterable[tuple[int, int, int]]) -> Self:
        """From (run, first lumisection, last lumisection)."""
        rows = list(ranges)
        for run, first, last in rows:
            if not 0 <= run <= MAX_RUN:
                raise InputError(f"run {run} is not a run number: expected 0 to {MAX_RUN:,}.")
            if not 1 <= first <= last <= MAX_LUMI:
                raise InputError(
                    f"run {run} has the range [{first}, {last}]: expected 1 <= first <= last <= {MAX_LUMI:,}."
                )
        runs, firsts, lasts = np.array(rows, np.int64).reshape(-1, 3).T
        return cls._merged(keys_of(runs, firsts), keys_of(runs, lasts) + 1)

    @classmethod
    def of_lumisections(cls, run: ArrayLike, lumi: ArrayLike) -> Self:
        """From one run number and one lumisection number for each member."""
        return cls.of_keys(keys_of(run, lumi))

    @classmethod
    def of_keys(cls, keys: Keys) -> Self:
        """From the key of each member."""
        return cls._merged(keys, keys + 1)

    @classmethod
    def whole_runs(cls, runs: Iterable[int]) -> Self:
        """Every lumisection of these runs."""
        return cls.of_ranges((int(run), 1, WHOLE_RUN) for run in runs)

    @classmethod
    def _merged(cls, start: Keys, stop: Keys) -> Self:
        start, stop = np.sort(start), np.sort(stop)
        gap = start[1:] > stop[:-1]
        return cls(np.sort(np.concatenate([start[:1], start[1:][gap], stop[:-1][gap], stop[-1:]])))

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        """Whether each key is that of a member."""
        return np.asarray(np.searchsorted(self.edges, keys, side="right") % 2 == 1)

    def contains(self, run: ArrayLike, lumi: ArrayLike) -> NDArray[np.bool_]:
        """Whether each (run, lumisection) is a member."""
        return self.holds(keys_of(run, lumi))

    def _combine(self, other: "LumiSet", rule: np.ufunc) -> "LumiSet":
        edges = np.union1d(self.edges, other.edges)
        inside = rule(self.holds(edges), other.holds(edges))
        return LumiSet(edges[np.diff(inside, prepend=False)])

    def __and__(self, other: "LumiSet") -> "LumiSet":
        return self._combine(other, np.logical_and)

    def __or__(self, other: "LumiSet") -> "LumiSet":
        return self._combine(other, np.logical_or)

    def __sub__(self, other: "LumiSet") -> "LumiSet":
        return self._combine(other, np.greater)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LumiSet) and np.array_equal(self.edges, other.edges)

    def __hash__(self) -> int:
        return hash(self.edges.tobytes())

    def __len__(self) -> int:
        """The number of lumisections. (CMSSW's ``LumiList`` counts runs here.)"""
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def __repr__(self) -> str:
        return f"LumiSet({len(self.runs):,} runs, {len(self):,} lumisections)"

    @property
    def runs(self) -> list[int]:
        """The runs that have a member, in order."""
        return [int(run) for run in np.unique(self.edges[::2] >> 32)]

    def ranges(self) -> Iterator[tuple[int, int, int]]:
        """(run, first, last) of each range, sorted and merged."""
        for start, stop in self.edges.reshape(-1, 2).tolist():
            yield start >> 32, start & MAX_LUMI, (stop - 1) & MAX_LUMI

    def keys(self) -> Keys:
        """The key of every member, rising."""
        starts, lengths = self.edges[::2], self.edges[1::2] - self.edges[::2]
        return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(len(self)))

    def to_dict(self) -> dict[str, list[list[int]]]:
        """The layout of a golden JSON."""
        runs: dict[str, list[list[int]]] = {}
        for run, first, last in self.ranges():
            runs.setdefault(str(run), []).append([first, last])
        return runs

    def to_json(self) -> str:
        """The text that CMSSW's ``LumiList`` reads, with a line for each run."""
        return json.dumps(self.to_dict()).replace("]], ", "]],\n ") + "\n"
