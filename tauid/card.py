"""What a tau model says about itself in its metadata."""

from typing import Any, Literal

from nn_core.metadata import Metadata
from tauid.layout import ProngClass

Choice = Literal["network", "bdt"]


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """What training saw now has a section of its own."""
    return {key: value for key, value in fields.items() if key not in ("trained_on", "split")}


class Card(Metadata):
    """The facts that the graph alone does not give away.

    Attributes
    ----------
    architecture : ``rnn``, ``deepset`` or ``none``
    networks : the classes that have a network
    bdt_variables : all that is read when the BDT decides
    efficiencies : by class, the targets of the four working points
    selection : that of the training, which evaluation starts from
    """

    KEY, KIND, MADE_BY = "tau", "a tau identifier", "hltml tau train"
    MIGRATIONS = (_from_version_1,)

    architecture: str
    networks: list[ProngClass]
    bdt_variables: list[str]
    efficiencies: dict[ProngClass, list[float]]
    selection: dict[str, Any]

    @property
    def identifiers(self) -> tuple[Choice, ...]:
        """Those that the model has, the default first. One made from lwtnn files has no BDT."""
        present: dict[Choice, object] = {"network": self.networks, "bdt": self.bdt_variables}
        return tuple(choice for choice, parts in present.items() if parts)
