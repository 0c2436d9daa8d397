"""What a tau model says about itself in its metadata."""

from typing import Any, Literal

from nn_core.metadata import Metadata
from tauid.domains import Sentinels
from tauid.layout import ProngClass

Choice = Literal["network", "bdt"]


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """What training saw now has a section of its own."""
    kept = {key: value for key, value in fields.items() if key not in ("trained_on", "split")}
    return kept | {"sentinels": None, "units": None}


class Card(Metadata):
    """The facts that the graph alone does not give away.

    Attributes
    ----------
    architecture : ``pooled``, ``rnn``, ``deepset`` or ``none``
    networks : the classes that have a network
    bdt_variables : all that is read when the BDT decides
    efficiencies : by class, the targets of the four working points
    selection : that of the training, which evaluation starts from
    sentinels : by class and variable, those that training had. None in format 1, whose graph lacks the rule.
    units : the energy and length units of the inputs, those not known by name included. None in format 1.
    """

    KEY, KIND, MADE_BY = "tau", "a tau identifier", "hltml tau train"
    MIGRATIONS = (_from_version_1,)

    architecture: str
    networks: list[ProngClass]
    bdt_variables: list[str]
    efficiencies: dict[ProngClass, list[float]]
    selection: dict[str, Any]
    sentinels: Sentinels | None
    units: tuple[str, ...] | None

    @property
    def identifiers(self) -> tuple[Choice, ...]:
        """Those that the model has, the default first. One made from lwtnn files has no BDT."""
        present: dict[Choice, object] = {"network": self.networks, "bdt": self.bdt_variables}
        return tuple(choice for choice, parts in present.items() if parts)
