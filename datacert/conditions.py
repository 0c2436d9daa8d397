"""What is known about the data beside its histograms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datacert.lumiset import Keys, LumiSet, keys_of, positions
from nn_core.errors import InputError
from nn_core.stats.values import Domain

Doubles = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Luminosity:
    """Recorded luminosity, in inverse microbarns, pile-up and prescale column, for rising `keys`."""

    keys: Keys
    recorded: Doubles
    pileup: Doubles
    prescale: Doubles

    @classmethod
    def of(
        cls, run: ArrayLike, lumi: ArrayLike, recorded: ArrayLike, pileup: ArrayLike, prescale: ArrayLike = 0
    ) -> "Luminosity":
        """From rows in any order. Real exports hold slightly negative luminosities, which become zero."""
        values = np.column_stack(np.broadcast_arrays(recorded, pileup, prescale)).astype(np.float64)
        values[:, :2] = np.where(Domain().measured(values[:, :2]), np.maximum(values[:, :2], 0), np.nan)
        keys, first, inverse = np.unique(keys_of(run, lumi), return_index=True, return_inverse=True)
        if not (agree := np.isclose(values, values[first][inverse], equal_nan=True).all(axis=1)).all():
            at = np.argmin(agree)
            raise InputError(
                f"run {np.asarray(run)[at]}, lumisection {np.asarray(lumi)[at]} has two luminosities."
            )
        return cls(keys, *values[first].T)

    def at(self, run: ArrayLike, lumi: ArrayLike) -> tuple[Doubles, Doubles]:
        """Recorded luminosity and pile-up; NaN where a lumisection is not listed."""
        row = positions(keys_of(run, lumi), self.keys)
        return _at(self.recorded, row), _at(self.pileup, row)

    def prescale_at(self, run: ArrayLike, lumi: ArrayLike) -> Doubles:
        """The prescale column; NaN where a lumisection is not listed."""
        return _at(self.prescale, positions(keys_of(run, lumi), self.keys))


def _at(values: Doubles, row: NDArray[np.intp]) -> Doubles:
    found = np.full(len(row), np.nan)
    found[row >= 0] = values[row[row >= 0]]
    return found


@dataclass(frozen=True, eq=False)
class RunTable:
    """Named summary values for step 1.

    `values` has shape (runs, names), with NaN for what is missing. `golden` holds the runs that the table
    itself labels as good, if it has labels, and `unlabelled` those that it calls neither good nor bad.
    It is `ambiguous` if it has labels but does not say which value is good.
    """

    run: NDArray[np.int64]
    names: tuple[str, ...]
    values: Doubles
    golden: LumiSet | None = None
    unlabelled: tuple[int, ...] = ()
    ambiguous: bool = False

    def __post_init__(self) -> None:
        numbers, times = np.unique(self.run, return_counts=True)
        if (times > 1).any():
            raise InputError(f"run {numbers[times > 1][0]} has two rows of summary values. Keep one.")

    def at(self, runs: Sequence[int], names: Sequence[str]) -> Doubles:
        """These values of these runs; NaN for a run that is not listed. Letter case is ignored."""
        columns = {name.casefold(): i for i, name in enumerate(self.names)}
        columns |= {name: i for i, name in enumerate(self.names)}
        if absent := [name for name in names if name not in columns and name.casefold() not in columns]:
            raise InputError(
                f"the run table lacks {len(absent)} of the model's columns, such as {absent[0]!r}."
            )
        chosen = self.values[:, [columns[name if name in columns else name.casefold()] for name in names]]
        rows = {run: i for i, run in enumerate(self.run.tolist())}
        return np.vstack([chosen, np.full(len(names), np.nan)])[[rows.get(run, -1) for run in runs]]


@dataclass(frozen=True)
class Conditions:
    """Each part is optional. Without `dcs` the detector counts as on; with an empty one, as off."""

    dcs: LumiSet | None = None
    luminosity: Luminosity | None = None
    table: RunTable | None = None

    def powered(self, run: ArrayLike, lumi: ArrayLike) -> NDArray[np.bool_]:
        """Whether the DCS bits were on."""
        return np.ones(np.shape(lumi), bool) if self.dcs is None else self.dcs.contains(run, lumi)

    def recorded(self, run: ArrayLike, lumi: ArrayLike) -> Doubles:
        """The recorded luminosity; NaN where it is not known."""
        return self.luminosity.at(run, lumi)[0] if self.luminosity else np.full(np.shape(lumi), np.nan)
