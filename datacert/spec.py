"""What a certification model holds beside its graph: its histograms, flags, periods and frozen limits."""

from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from datacert.covariances import Covariances
from datacert.histograms import Binning
from datacert.kernels import Floats
from nn_core.metadata import Metadata
from nn_core.settings import Strict

Score = Literal["signals", "mse"]
Limit = Annotated[float, Field(gt=0)] | None

BRIEF = ("shape", "local", "novelty", "rate_jump", "rate_stretch", "shape_jump", "bin_jump", "stretch")
"""The signals that share the stated loss of good data, through the fuzzy AND and the threshold."""
LASTING = ("balance", "persistent", "summed", "lasting_novelty", "lasting_rate", "lasting_shape")
"""The signals that hold data back by themselves. Their limits lie beyond all ordinary good data."""
SIGNALS = BRIEF + LASTING

LASTING_RATE = 0.1, 0.3
"""The least and the greatest limit on a lasting change of log rate, whatever the training runs did."""
FORMAT_1_LOCAL = 150
"""The limit on a squared pull where training set none. Below it, a model keeps the score that it had."""


class Limits(Strict):
    """Of each signal. One without a limit is not used."""

    shape: Limit = None
    local: Limit = None
    novelty: Limit = None
    rate_jump: Limit = None
    shape_jump: Limit = None
    rate_stretch: Limit = None
    bin_jump: Limit = None
    stretch: Limit = None
    balance: Limit = None
    persistent: Limit = None
    summed: Limit = None
    lasting_novelty: Limit = None
    lasting_rate: Limit = None
    lasting_shape: Limit = None


class Monitored(Strict):
    """One histogram that the model watches."""

    name: str
    binning: Binning
    flag: str
    group: str = Field(description="its primary dataset or feature group: a channel of the fuzzy AND")
    usual_entries: float = Field(gt=0, description="the median of good lumisections")
    min_entries: float = Field(gt=0)
    counted: bool = Field(default=True, description="false for a profile of means, which has no rate")
    varies: bool = Field(default=False, description="whether no two good lumisections had the same bins")
    rate: tuple[float, float, float] = Field(
        default=(0, 0, 0), description="the usual log rate, as a polynomial in the log of the pile-up"
    )
    limits: Limits = Limits()
    covariances: Covariances | None = None


class Pattern(Strict):
    """How the log rates of good runs stood to their usual values, as one prescale table sets them."""

    first_run: int = Field(description="it is no excuse for an earlier run")
    offsets: tuple[float, ...]


class Trial(Strict):
    """One row of the comparison of step 1 classifiers, measured on held-out runs."""

    classifier: str
    tuned: bool
    weighted: bool
    matthews: float
    error: float


class Screen(Strict):
    """Step 1. A run is GOOD if its score is at most `threshold`."""

    method: str
    threshold: float
    columns: tuple[str, ...] = Field(default=(), description="those that it takes from a run table")
    trials: tuple[Trial, ...] = ()
    wrong: Limit = Field(default=None, description="the distance from the good runs that holds a run back")
    lumisections: float = Field(default=1, gt=0, description="of a usual run; a shorter one strays further")


class Period(Strict):
    """The reference for the runs from `first_run` until the next period."""

    first_run: int = 0
    histograms: tuple[Monitored, ...]
    score: Score = "signals"
    neighbours: int = Field(ge=1, le=1000)
    luminosity: bool = Field(description="whether rates are per recorded luminosity, and pile-up is used")
    loss: float = Field(description="the share of held-out good data above `threshold`")
    threshold: float = Field(default=1, gt=0)
    pca_threshold: float = Field(default=1, gt=0)
    ranges: tuple[tuple[float, float, float], ...] = Field(
        default=(), description="the low end, the median and the high end of each feature in good data"
    )
    pileups: tuple[float, float] | None = Field(
        default=None, description="the ends of `datacert.extrapolation.log_pileup` in good data"
    )
    patterns: tuple[Pattern, ...] = ()
    known_limit: Limit = Field(default=None, description="on the classifier that learnt from bad data")
    screen: Screen = Screen(method="none", threshold=0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The histograms, in the order of a `Run`."""
        return tuple(histogram.name for histogram in self.histograms)

    @cached_property
    def flags(self) -> dict[str, list[list[int]]]:
        """By flag, the histograms of each of its groups."""
        groups: dict[str, dict[str, list[int]]] = {}
        for column, histogram in enumerate(self.histograms):
            groups.setdefault(histogram.flag, {}).setdefault(histogram.group, []).append(column)
        return {flag: list(members.values()) for flag, members in groups.items()}

    def limits(self) -> dict[str, Floats]:
        """By signal, each histogram's limit, shape (h, 1); infinite where it has none."""
        return {
            name: np.array([[getattr(item.limits, name) or np.inf] for item in self.histograms], np.float32)
            for name in SIGNALS
        }


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """`datacert.format1` scales the shape and the novelty in the graph, and adds the local test."""
    signals, threshold = fields.get("score", "signals") == "signals", fields.get("threshold", 1)
    histograms = []
    for old in fields["histograms"]:
        _, _, rate_jump, shape_jump, trough, balance = old["limits"]
        limits = {"shape": 1.0}
        if signals:
            limits |= {"local": FORMAT_1_LOCAL / threshold, "novelty": 1, "rate_jump": rate_jump}
            limits |= {"shape_jump": shape_jump, "lasting_rate": float(np.clip(trough, *LASTING_RATE))}
            limits |= {} if fields["luminosity"] else {"balance": balance * threshold}
        kept = {key: value for key, value in old.items() if key not in ("noise", "drift")}
        histograms.append(kept | {"limits": limits, "rate": (float(np.log(old["usual_entries"])), 0, 0)})
    screen = fields["screen"]
    if screen["method"] == "pca" and screen["threshold"] > 0:
        screen = screen | {"wrong": 30 * screen["threshold"], "lumisections": 100}
    return fields | {"histograms": histograms, "screen": screen}


class Spec(Period, Metadata):
    """Stored in the model file's metadata. It is itself the latest period."""

    KEY, KIND, MADE_BY = "certification", "a certification model", "hltml cert train"
    VERSION_KEY = "format"
    MIGRATIONS = (_from_format_1,)

    earlier: tuple[Period, ...] = Field(default=(), description="oldest first")
    runs: tuple[int, ...] = Field(default=(), description="all that training saw")
