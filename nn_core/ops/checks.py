"""Operations that pass a value on, but end the call where it could be wrong."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import Status
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array
from nn_core.ops.sizes import Dim
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


@dataclass(frozen=True, eq=False, repr=False)
class CheckSizes(OnAxes):
    """x, in a call in which none of these ``margins`` is negative."""

    margins: tuple[Dim, ...]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        for margin in self.margins:
            batch.size(margin)
        return operands[0]

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        for margin in self.margins:
            stage.require(margin)
        return stage.lowered(self.x)


@dataclass(frozen=True, eq=False, repr=False)
class CheckIntegers(OnAxes):
    """x, unless it holds the NaN that stands for an integer too large for float32."""

    takes_views = False

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        batch.require(not np.isnan(operands[0]).any(), Status.BIG_INTEGER)
        return operands[0]

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        stage.call("require_integers", operands[0])
        return operands[0]
