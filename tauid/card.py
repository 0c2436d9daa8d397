"""What a tau model says about itself in its metadata."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from nn_core import LoadError, Model
from tauid.layout import ProngClass

KEY = "tau"
FORMAT_VERSION = 1

Choice = Literal["network", "bdt"]


@dataclass(frozen=True)
class Card:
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

    def metadata(self) -> dict[str, Any]:
        return {KEY: {"format_version": FORMAT_VERSION, **asdict(self)}}

    @classmethod
    def of(cls, model: Model) -> "Card":
        stored = model.metadata.get(KEY)
        if not isinstance(stored, dict):
            raise LoadError(
                "not a tau identifier; `hltml tau train` makes one, and `hltml model info` tells what this is"
            )
        if (version := stored.get("format_version")) != FORMAT_VERSION:
            raise LoadError(
                f"a tau identifier of format {version}; upgrade hltml, which reads {FORMAT_VERSION}"
            )
        try:
            return cls(**{key: value for key, value in stored.items() if key != "format_version"})
        except TypeError as error:
            raise LoadError(f"the tau identifier's metadata is damaged: {error}") from None
