"""What an import can find out on its way that makes it start again."""

from nn_core.errors import LoadError
from nn_core.ops.sizes import Dim


class MixesObjects(Exception):
    """The first axis is no batch: along it, a result depends on more than one entry."""


class MustEqual(Exception):
    """Two sizes that differ as written are equal in every valid call."""

    def __init__(self, a: Dim, b: Dim) -> None:
        super().__init__(f"the sizes {a} and {b} do not fit")
        self.difference = a - b


class NotFeatures(Exception):
    """An input's last axis, of this size, runs over particles or pixels: the features are on another."""

    def __init__(self, size: Dim) -> None:
        self.size = size


class Refused(LoadError):
    """A node that cannot be converted. ``gives`` names the values that are lost with it."""

    gives: tuple[str, ...] = ()


class Undecided(Refused):
    """Which branch a node takes cannot be told at load."""


def equate(a: Dim, b: Dim) -> None:
    if a != b:
        raise MustEqual(a, b)
