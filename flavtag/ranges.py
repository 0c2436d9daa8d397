"""Inputs that are unlike those that a model was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs
from flavtag.checks import BRANCHES
from flavtag.settings import ChainSettings
from nn_core import InputError, Model, Ragged
from nn_core.agreement import rows_of
from nn_core.stats.values import Domain, require_varied
from nn_core.units import unusual_median


@dataclass(frozen=True)
class FarLimits:
    """By model input, the lowest and the highest value of each column that is not far out."""

    limits: dict[str, NDArray[np.float32]]

    @classmethod
    def of(cls, model: Model) -> "FarLimits":
        """Columns that never varied in training have no limits, since the model ignores them."""
        limits = {}
        for name, node in model.inputs.items():
            ranges = [(None, None) if v.low == v.high else (v.low, v.high) for v in node.columns]
            limits[name] = np.array([Domain().far_limits(*each) for each in ranges], np.float32).T.copy()
        return cls(limits)

    def exceeded(self, inputs: NetworkInputs) -> NDArray[np.bool_]:
        """For each jet."""
        far = np.zeros(len(inputs["jet"]), np.bool_)
        for name, (low, high) in self.limits.items():
            given = inputs[name]
            values = given.values if isinstance(given, Ragged) else given
            if len(places := np.flatnonzero((values < low) | (values > high))):
                rows = places // len(low)
                far[
                    np.searchsorted(given.offsets, rows, "right") - 1 if isinstance(given, Ragged) else rows
                ] = True
        return far


Sizes = tuple[float, float] | None
"""Between which a branch's median size must lie. None for a flag or a count, which may be constant."""


def own_branches(chain: ChainSettings, inputs: NetworkInputs) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The name and the values of each branch that a user has added."""
    for key, names in (("jet", chain.jet_branches), ("tracks", chain.track_branches)):
        if names and key in inputs:
            yield from zip(names, rows_of(inputs[key])[:, -len(names) :].T, strict=True)


def require_as_in_training(chain: ChainSettings, inputs: NetworkInputs, sizes: Sequence[Sizes]) -> None:
    """Refuse an added branch that nobody filled, or that is in other units."""
    if BRANCHES.name in chain.skip_checks:
        return
    remedy = f"Should it be right, set chain.skip_checks=[{BRANCHES.name}]."
    for (name, values), own in zip(own_branches(chain, inputs), sizes, strict=False):
        if own:
            require_varied(name, values, remedy)
        if own and (median := unusual_median(values[Domain().measured(values)], own, "")):
            raise InputError(
                f"{name} has a median size of {median:.3g}, but in the units of training it should lie"
                f" between {own[0]:.2g} and {own[1]:.2g}. {remedy}"
            )
