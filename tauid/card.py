"""What a tau model says about itself in its metadata."""

from typing import Any, Literal

from nn_core.metadata import Metadata
from tauid.layout import ProngClass

Choice = Literal["network", "bdt"]


class Card(Metadata):
    """The facts that the graph alone does not give away.

    Attributes
    ----------
    architecture : ``rnn``, ``deepset`` or ``none``
    networks : the classes that have a network
    bdt_variables : all that is read when the BDT decides
    efficiencies : by class, the targets of the four working points
    trained_on : a fingerprint of each file that training read
    split, selection : those settings of the training, which say what it left to evaluate on
    """

    KEY, KIND, MADE_BY = "tau", "a tau identifier", "hltml tau train"

    architecture: str
    networks: list[ProngClass]
    bdt_variables: list[str]
    efficiencies: dict[ProngClass, list[float]]
    trained_on: list[str]
    split: dict[str, Any]
    selection: dict[str, Any]

    @property
    def identifiers(self) -> tuple[Choice, ...]:
        """Those that the model has, the default first. One made from lwtnn files has no BDT."""
        present: dict[Choice, object] = {"network": self.networks, "bdt": self.bdt_variables}
        return tuple(choice for choice, parts in present.items() if parts)
