"""Which jets have an input far outside the range that their model was trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flavtag.chain import NetworkInputs
from nn_core import Model, Ragged
from nn_core.stats.values import Domain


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
