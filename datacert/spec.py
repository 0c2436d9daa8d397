"""What a certification model holds beside its graphs: its histograms, flags and frozen thresholds."""

from functools import cached_property
from typing import Literal

from pydantic import Field

from datacert.histograms import Binning
from nn_core.metadata import Metadata
from nn_core.settings import Strict

Score = Literal["signals", "mse"]


class Monitored(Strict):
    """One histogram that the model watches."""

    name: str
    binning: Binning
    flag: str
    group: str = Field(description="its primary dataset or feature group: a channel of the fuzzy AND")
    usual_entries: float = Field(gt=0, description="the median of good lumisections")
    min_entries: float = Field(gt=0)
    noise: float = Field(
        default=0, ge=0, description="counting noise adds noise / entries to the autoencoder's error"
    )
    drift: float = Field(default=1, gt=0, description="and drift between good runs adds this")
    limits: tuple[float, float, float, float, float, float] = Field(
        default=(1, 1, 1, 1, 1, 1), description="of each signal, in good data"
    )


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


class Spec(Metadata):
    """Stored in the model file's metadata."""

    KEY, KIND, MADE_BY = "certification", "a certification model", "hltml cert train"
    VERSION_KEY = "format"

    histograms: tuple[Monitored, ...]
    score: Score = "signals"
    neighbours: int = Field(ge=1, le=1000)
    luminosity: bool = Field(description="whether rates are per recorded luminosity, and pile-up is used")
    loss: float = Field(description="the share of held-out good data above `threshold`")
    threshold: float = Field(default=1, gt=0)
    pca_threshold: float = Field(default=1, gt=0)
    screen: Screen = Screen(method="none", threshold=0)
    runs: tuple[int, ...] = Field(default=(), description="all that training saw")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The histograms, in the order of the columns of a `Run`."""
        return tuple(histogram.name for histogram in self.histograms)

    @cached_property
    def flags(self) -> dict[str, list[list[int]]]:
        """By flag, the columns of each of its groups."""
        groups: dict[str, dict[str, list[int]]] = {}
        for column, histogram in enumerate(self.histograms):
            groups.setdefault(histogram.flag, {}).setdefault(histogram.group, []).append(column)
        return {flag: list(members.values()) for flag, members in groups.items()}
