"""What a certification model holds beside its graphs: its histograms, flags and frozen thresholds."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, ValidationError

from datacert.histograms import Binning
from nn_core.errors import LoadError
from nn_core.settings import Strict

KEY = "certification"
FORMAT = 1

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


class Spec(Strict):
    """Stored in the model file's metadata."""

    format: int = FORMAT
    histograms: tuple[Monitored, ...]
    score: Score = "signals"
    neighbours: int = Field(ge=1, le=1000)
    luminosity: bool = Field(description="whether rates are per recorded luminosity, and pile-up is used")
    loss: float = Field(description="the share of held-out good data above `threshold`")
    threshold: float = Field(default=1, gt=0)
    pca_threshold: float = Field(default=1, gt=0)
    screen: Screen = Screen(method="none", threshold=0)
    runs: tuple[int, ...] = Field(default=(), description="all that training saw")

    @classmethod
    def of(cls, metadata: Mapping[str, object]) -> Self:
        """Read and check a model's metadata."""
        stored = metadata.get(KEY)
        if not isinstance(stored, dict):
            raise LoadError("it is not a certification model. Make one with `hltml cert train`.")
        if stored.get("format") != FORMAT:
            raise LoadError(
                f"its certification format is {stored.get('format')}, not {FORMAT}. Upgrade hltml."
            )
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            fault = error.errors()[0]
            raise LoadError(f"its metadata is damaged at {fault['loc']}: {fault['msg']}.") from None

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
