"""How well verdicts agree with labels."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.lumiset import LumiSet
from datacert.runs import BLOCKS, Integers, eras
from datacert.verdicts import HELD, Cause, Status, Verdicts
from nn_core.metrics import Estimate, Roc, matthews
from nn_core.stats.jackknife import jackknife

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Labels:
    """The `golden` lumisections are good. The `bad` ones are bad or, without that list, all others."""

    golden: LumiSet
    bad: LumiSet | None = None

    def of(self, table: NDArray[np.void]) -> tuple[Mask, Mask]:
        """Which rows of `Verdicts.lumisections` are good, and which bad. With DCS off they are neither."""
        on, golden = table["cause"] != Cause.DCS_OFF, self.golden.contains(table["run"], table["lumi"])
        bad = ~golden if self.bad is None else self.bad.contains(table["run"], table["lumi"])
        return on & golden & ~bad, on & bad

    def bad_runs(self, verdicts: Verdicts) -> Doubles:
        """For each run, 1 if most of its labelled lumisections are bad, else 0; NaN if none is labelled."""
        numbers = verdicts.runs["run"]
        if verdicts.names:
            table = verdicts.lumisections[verdicts.lumisections["cause"] != Cause.ABSENT]
            row = np.searchsorted(numbers, table["run"])
            good, bad = (np.bincount(row, chosen, len(numbers)) for chosen in self.of(table))
        else:
            good = np.isin(numbers, self.golden.runs).astype(int)
            bad = (1 - good) * (1 if self.bad is None else np.isin(numbers, self.bad.runs))
        return np.where(good + bad > 0, bad > good, np.nan)


def over_runs(statistic: Callable[..., float], run: Integers, *columns: NDArray[Any]) -> Estimate:
    """``statistic(*columns)``, with a jackknife error over blocks of runs.

    A fault lasts for many lumisections, so an error that took them as independent would be far too small.
    """
    block = eras(run, BLOCKS)
    found = jackknife(lambda out: statistic(*(column[block != out] for column in columns)), np.unique(block))
    return found.as_share() if statistic in (auc, share) else found


def roc(score: NDArray[np.floating], bad: Mask) -> Roc:
    """Bad data is the signal. What has no score is never golden, so it ranks worst."""
    ranked = np.nan_to_num(score.astype(np.float64), nan=1e38, posinf=1e38)
    return Roc.of(ranked[bad], ranked[~bad])


def auc(score: NDArray[np.floating], bad: Mask) -> float:
    """The area under `roc`; NaN without both classes."""
    return float(roc(score, bad).auc().value) if bad.any() and not bad.all() else np.nan


def share(chosen: Mask, weight: Doubles) -> float:
    """The weighted share of the chosen rows; NaN if there is no weight."""
    return float(weight[chosen].sum() / weight.sum()) if weight.sum() > 0 else np.nan


def weights(table: NDArray[np.void]) -> Doubles:
    """Each lumisection's recorded luminosity or, if none is known, 1."""
    return np.nan_to_num(table["recorded"]) if np.isfinite(table["recorded"]).any() else np.ones(len(table))


def concern(table: NDArray[np.void]) -> float:
    """How much a run needs a look: each doubtful lumisection adds a little, and the log of its score."""
    doubtful = (table["status"] != Status.GOOD) & (table["cause"] < Cause.ABSENT)
    return float(np.sum(0.1 + np.log(np.fmax(table["score"][doubtful], 1))))


def screening(verdicts: Verdicts, labels: Labels, trained_on: Collection[int]) -> dict[str, Estimate]:
    """How well step 1 tells the bad runs among the labelled ones that the model has not seen."""
    label = labels.bad_runs(verdicts)
    counted = ~np.isin(verdicts.runs["run"], list(trained_on)) & ~np.isnan(label)
    runs, bad = verdicts.runs[counted], label[counted] > 0
    return {
        "auc": over_runs(auc, runs["run"], runs["score"], bad),
        "matthews": over_runs(matthews, runs["run"], bad, runs["grey"]),
    }


@dataclass(frozen=True)
class Performance:
    """Over the labelled lumisections with DCS on. Shares are of luminosity, where that is known."""

    good: int
    bad: int
    auc: Estimate
    pca_auc: Estimate
    auc_above_pca: Estimate
    good_lost: Estimate
    """Not golden, for whatever reason. The next two are parts of it."""
    good_held: Estimate
    good_absent: Estimate
    bad_found: Estimate
    left_to_check: Estimate

    @classmethod
    def of(cls, table: NDArray[np.void], labels: Labels) -> "Performance":
        """From `Verdicts.lumisections`."""
        good, bad = labels.of(table)
        table, bad = table[good | bad], bad[good | bad]
        run, weight, absent = table["run"], weights(table), table["cause"] == Cause.ABSENT
        rejected = table["status"] != Status.GOOD
        seen, score, pca, label = (column[~absent] for column in (run, table["score"], table["pca"], bad))
        return cls(
            good=int(good.sum()),
            bad=int(bad.sum()),
            auc=over_runs(auc, seen, score, label),
            pca_auc=over_runs(auc, seen, pca, label),
            auc_above_pca=over_runs(
                lambda ours, simple, y: auc(ours, y) - auc(simple, y), seen, score, pca, label
            ),
            good_lost=over_runs(share, run, rejected, weight * ~bad),
            good_held=over_runs(share, run, np.isin(table["cause"], HELD), weight * ~bad),
            good_absent=over_runs(share, run, absent, weight * ~bad),
            bad_found=over_runs(share, run, rejected, weight * bad),
            left_to_check=over_runs(share, run, rejected & ~absent, weight),
        )
