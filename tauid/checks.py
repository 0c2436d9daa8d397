"""Checks of whole columns: inputs that nobody filled are refused, and values far from training are marked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nn_core import ops
from nn_core.metrics import Histogram
from nn_core.stats.values import (
    ENOUGH_TO_JUDGE,
    SENTINELS,
    Domain,
    require_possible,
    require_varied,
    suspects,
)
from tauid.candidates import Candidates
from tauid.domains import DOMAINS, HITS, PRONGS_NEEDED, Sentinels, domain
from tauid.layout import CLASSES, PILEUP, PRONGS, PT, SCALARS, Decider, ProngClass, group_of, name_of, unit_of

_REMEDY = "Mend the branch, or train a model without it (variables.without)."
# A sample may well have one pile-up, or one number of prongs.
_MAY_BE_CONSTANT = (PILEUP, PRONGS)
_ABSENT = np.empty(0, np.float32)


@dataclass(frozen=True)
class Column:
    """An input: its domain, its training range, and by the index in `CLASSES` whether a class uses it."""

    domain: Domain
    low: float | None
    high: float | None
    used: tuple[bool, ...]


@dataclass(frozen=True)
class Checks:
    """Those of one model's `columns`, by names such as ``TauTracks.d0``."""

    columns: Mapping[str, Column]

    @classmethod
    def of(
        cls, inputs: Mapping[str, ops.Input], reads: Mapping[ProngClass, set[str]], sentinels: Sentinels
    ) -> "Checks":
        """`reads` has the high-level variables of each class. One without prongs enough for it is ignored."""
        columns = {}
        for group, node in inputs.items():
            for variable in node.columns:
                name, classes = variable.name, list(CLASSES)
                if group == SCALARS:
                    classes = [p for p in CLASSES[PRONGS_NEEDED.get(name, 0) :] if name in reads.get(p, ())]
                expected = {
                    value for p in classes if group == SCALARS for value in sentinels[p].get(name, ())
                }
                used = tuple(prongs in classes for prongs in CLASSES)
                columns[f"{group}.{name}"] = Column(
                    domain(group, name, expected), variable.low, variable.high, used
                )
        return cls(columns)

    def known(self) -> "Checks":
        """Without the variables whose domain is not known, in which a training sample may have anything."""
        return Checks({v: c for v, c in self.columns.items() if name_of(v) in DOMAINS[group_of(v)]})

    def require_sound(self, candidates: Candidates) -> None:
        """Refuse an input that is mostly impossible, or constant where training varied."""
        if len(candidates) < ENOUGH_TO_JUDGE:
            return
        # A test or a timing may well repeat one candidate.
        own = (values for name, values in candidates.columns.items() if group_of(name) == SCALARS)
        copies = all((values == values[0]).all() for values in own)
        # A masked candidate has no value at all.
        category, absent = candidates.prong_class, np.isnan(candidates.columns[PT])
        absent &= category < 0
        rows = {
            used: slice(None)
            if all(used) and not absent.any()
            else np.flatnonzero(np.take(used, category) & ~absent)
            for used in {column.used for column in self.columns.values()}
        }
        for variable, column in self.columns.items():
            if (values := candidates.columns.get(variable)) is None:
                continue
            values = values[rows[column.used]] if group_of(variable) == SCALARS else values
            require_possible(variable, values, column.domain, _REMEDY)
            free = copies or variable in (*_MAY_BE_CONSTANT, *candidates.vouched)
            if column.low != column.high and not free:
                _require_varied(variable, values)

    @cached_property
    def _far_limits(self) -> NDArray[np.float64]:
        return np.array([c.domain.far_limits(c.low, c.high) for c in self.columns.values()]).reshape(-1, 2).T

    @cached_property
    def _sentinels(self) -> set[float]:
        """Those of every column."""
        return {s for s in SENTINELS if all(s in column.domain.sentinels for column in self.columns.values())}

    def far_out(self, candidates: Candidates, decider: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Which scored candidates have a value far outside the training range."""
        marked = np.zeros(len(candidates), np.bool_)
        variables, given = list(self.columns), [candidates.columns.get(v, _ABSENT) for v in self.columns]
        for index in suspects(given, self._far_limits, harmless=self._sentinels):
            variable, column = variables[index], self.columns[variables[index]]
            if not len(places := column.domain.far_out(given[index], column.low, column.high)):
                continue
            if (offsets := candidates.offsets.get(group_of(variable))) is None:
                places = places[decider[places] != Decider.UNSCORED]
                marked[places[np.take(column.used, candidates.prong_class[places])]] = True
            else:
                owners = np.searchsorted(offsets, places, "right") - 1
                marked[owners[decider[owners] == Decider.NETWORK]] = True
        return marked


def _require_varied(variable: str, values: NDArray[np.float32]) -> None:
    rule = f"{variable}: {{unit: '{unit_of(variable)}'}}"
    remedy = (
        f'{_REMEDY} If it is right, give --branches the line "{rule}", or the Identifier check_units=False.'
    )
    name = name_of(variable)
    # These are mostly one value anyway, and a variable of the user's own may be a flag.
    if name in ("SumPtTrkFrac", *HITS) or name not in DOMAINS[group_of(variable)]:
        require_varied(variable, values, remedy, least=3 * ENOUGH_TO_JUDGE, share=1)
    else:
        require_varied(variable, values, remedy)


def far_out_note(flags: Iterable[Histogram]) -> list[str]:
    """For a report, from histograms of `Checks.far_out`; nothing if no candidate was marked."""
    marked, total = np.sum([(each.sumw[1], each.total) for each in flags], axis=0)
    note = f"{marked:,.0f} of {total:,.0f} candidates have a value far outside the training range."
    return [note] if marked else []
