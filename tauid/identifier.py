"""The whole job, from candidates to decisions, in one object."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, get_args

import awkward as ak
import numpy as np
from numpy.typing import NDArray

import nn_core
from nn_core import InputError, LoadError, Model
from nn_core.errors import naming_model
from nn_core.formats.rescale import in_units
from nn_core.runtime.records import zipped
from nn_core.stats.values import ENOUGH_TO_JUDGE
from tauid import working_points
from tauid.candidates import Candidates
from tauid.card import Card
from tauid.card import Choice as Choice
from tauid.checks import Checks
from tauid.graph import Parts, with_rule
from tauid.layout import CLASSES, INPUT_NAMES, OUR_UNITS, ProngClass
from tauid.records import from_awkward

Scores = dict[str, NDArray[Any]]
_DECISIONS = tuple(f"pass_{name}" for name in working_points.NAMES)


@dataclass(frozen=True)
class Identifier:
    """Scores tau candidates. It pickles, and threads may share it.

    Parameters
    ----------
    model : made by ``hltml tau train``
    identifier : with ``bdt`` the BDT decides on every candidate, and tracks and clusters are not read
    check_units : whether to refuse awkward arrays whose values are plainly not in MeV and mm, or constant
    """

    model: Model
    identifier: Choice = "network"
    check_units: bool = True

    def __post_init__(self) -> None:
        if self.identifier not in get_args(Choice):
            raise InputError(f"the identifier is {self.identifier!r}; expected 'network' or 'bdt'")
        if "bdt" not in self.card.identifiers and self.identifier == "bdt":
            raise LoadError("the model has no BDT")

    @classmethod
    def load(
        cls, path: str | PathLike[str], identifier: Choice = "network", check_units: bool = True
    ) -> "Identifier":
        """Read an ONNX file that ``hltml tau train`` wrote."""
        model = nn_core.load(path)
        with naming_model(path):
            return cls(model, identifier, check_units)

    @cached_property
    def card(self) -> Card:
        """The model's architecture, classes and working points."""
        return Card.of(self.model)

    @cached_property
    def variables(self) -> list[str]:
        """What is needed of each candidate, by ATLAS's branch names."""
        if self.identifier == "bdt" or not self.card.networks:
            return self.card.bdt_variables
        held = self.model.inputs
        inputs = {group: held[name] for group, name in INPUT_NAMES.items() if name in held}
        return [f"{group}.{name}" for group, node in inputs.items() for name in node.variables]

    @cached_property
    def _graph(self) -> Model:
        return with_rule(in_units(self.model, OUR_UNITS))

    @cached_property
    def _parts(self) -> Parts:
        return Parts.of(self._graph)

    def choices(self, prongs: ProngClass) -> tuple[Choice, ...]:
        """The identifiers that a class has, the default first."""
        parts: dict[Choice, object] = {
            "network": self._parts.networks.get(prongs),
            "bdt": self._parts.bdts.get(prongs),
        }
        return tuple(choice for choice, part in parts.items() if part)

    @cached_property
    def _checks(self) -> Checks:
        parts = self._parts
        return Checks.of(parts.inputs, {prongs: parts.reads(prongs) for prongs in CLASSES}, parts.sentinels)

    def __call__(self, candidates: ak.Array | ak.Record) -> ak.Array | ak.Record:
        """Score an awkward array of candidates or of events that hold lists of them, or one record.

        Parameters
        ----------
        candidates : records in MeV and mm. The fields are named as in an ntuple (``TauJets.pt``,
            ``TauTracks.d0``, or any other known spelling), or nested (``pt``, ``tracks.d0``).

        Returns
        -------
        A record for each candidate, in the same lists, with the fields of `scores`.
        """
        if isinstance(candidates, ak.Record):
            at = candidates.layout.at
            return self(ak.Array(candidates.layout.array[at : at + 1]))[0]
        array = candidates if isinstance(candidates, ak.Array) else ak.Array(candidates)
        columns = from_awkward(array, self.variables, (), self.check_units)
        columns.require_constituents(ENOUGH_TO_JUDGE)
        return zipped(self.scores(columns), columns.nesting)

    def scores(self, candidates: Candidates) -> Scores:
        """Score flat columns. An input that is mostly impossible, or constant, is refused.

        Returns
        -------
        Arrays of shape (n,): ``score`` and ``flat_score`` (NaN if unscored), ``identifier`` (1 network,
        2 BDT, 0 unscored), ``pass_very_loose``, ``pass_loose``, ``pass_medium``, ``pass_tight``, and
        ``far_out`` for a score that rests on a value far outside the training range.
        """
        if self.identifier == "bdt":  # Without tracks and clusters the graph falls back on it.
            own = {name: candidates.columns[name] for name in self.variables}
            candidates = replace(candidates, columns=own, offsets={})
        self._checks.require_sound(candidates)
        results = self._graph(candidates.inputs(self._graph.inputs))
        decider, passed = results["identifier"][:, 0].astype(np.int32), results["pass"].T.copy() > 0
        return {
            "score": results["score"][:, 0],
            "flat_score": results["flat_score"][:, 0],
            "identifier": decider,
            **dict(zip(_DECISIONS, passed, strict=True)),
            "far_out": self._checks.far_out(candidates, decider),
        }
