"""Operations that the core runs as several others."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Node):
    """It has an ONNX form of its own, which the nodes of its `expansion` need not have."""

    takes_views = True

    @property
    @abstractmethod
    def expansion(self) -> Node:
        """The same value from the same sources. It must be the same node each time."""

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return batch.value(self.expansion)

    def lower(self, stage: Stage, operands: list[Any]) -> Slot | View:
        return stage.lowered(self.expansion)
