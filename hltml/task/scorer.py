"""Any model on the objects of a chunk, with its results as named columns."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from hltml.model.files import load
from nn_core import InputError, Model, Ragged, ops
from nn_core.agreement import rows_of
from nn_core.errors import naming_model
from nn_core.metadata import Metadata
from nn_core.onnx.foreign import ForeignModel
from nn_core.stats.values import Domain, require_varied, wrapped
from nn_core.units import unusual_median
from samples.io.sources import FileSpec, naming
from samples.objects.foreign import with_named_inputs
from samples.objects.inputs import Inputs, Sources
from samples.objects.reader import Objects
from tauid.card import Card
from training.task.card import PASS, PROBABILITIES, TARGETS, TaskCard
from training.task.choices import Choices

_PREFIXES = {PROBABILITIES: "p_", TARGETS: "", PASS: "pass_"}


@dataclass(frozen=True)
class Scorer:
    """A model, and where its variables come from. `card` is None for a model from elsewhere."""

    model: Model
    sources: Sources
    card: TaskCard | None
    masks: frozenset[str] = frozenset()

    @classmethod
    def load(cls, name: FileSpec, given: Sources | None = None, fallback: Sources | None = None) -> "Scorer":
        """What `given` sets replaces what the model says; `fallback` is for a model that says nothing."""
        model = load(name)
        with naming_model(name):
            card = TaskCard.of(model) if TaskCard.describes(model) else None
        given = given or (None if card else fallback)
        masks = frozenset[str]()
        if isinstance(model, ForeignModel):
            with naming(str(name)):
                model, masks = with_named_inputs(model, given or Sources())
        elif given and given.columns:
            raise InputError(f"{name} names its variables, so it takes `variables` and no `columns`.")
        if card is None and not (given and given.model_fields_set) and (command := _own_command(model)):
            raise InputError(f"{name} takes inputs that `hltml {command}` prepares; use that command.")
        sources = card.sources if card else Sources()
        if given:
            sources = sources.updated(given)
            sources.require_known(model.inputs)
        return cls(model, sources, card, masks)

    @property
    def texts(self) -> list[str | None]:
        return self.sources.texts(self.model.inputs.values())

    def inputs(self, objects: Objects, rows: NDArray[np.intp] | None = None) -> Inputs:
        """What the model takes for some of the objects, or all, with angles wrapped as in training."""
        inputs = self.sources.read(objects, self.model.inputs.values(), self.masks)
        vouched = {rule.field for rule in objects.chunk.source.branches.rules if rule.unit is not None}
        with naming(objects.chunk.source.path):
            for variable, values in self._variables(inputs) if self.card else ():
                _wrap(variable, values)
            for variable, values in self._variables(self._selected(inputs)) if self.card else ():
                if variable.name not in vouched:
                    self._require_sound(variable.name, values)
        return inputs if rows is None else {name: column[rows] for name, column in inputs.items()}

    def _variables(self, inputs: Inputs) -> Iterator[tuple[ops.Variable, NDArray[Any]]]:
        for name, column in inputs.items():
            yield from zip(self.model.inputs[name].columns, rows_of(column).T, strict=True)

    def _selected(self, inputs: Inputs) -> Inputs:
        """Without the constituents that fail the model's cuts, which training never saw."""
        return Choices.in_model(self.model).applied(inputs)

    def _require_sound(self, variable: str, values: NDArray[Any]) -> None:
        """Refuse a branch that nobody filled, or that is in other units than in training."""
        assert self.card is not None
        vouch = f"If it is right, give --branches the line \"{variable}: {{unit: ''}}\"."
        if variable in self.card.continuous:
            require_varied(variable, values, f"Was the branch filled? {vouch}")
        sizes = self.card.sizes.get(variable)
        if sizes and (median := unusual_median(values[Domain().measured(values)], sizes, "")):
            raise InputError(
                f"{variable} has a median size of {median:.3g}, but in the units of training it should lie"
                f" between {sizes[0]:.2g} and {sizes[1]:.2g}. `hltml score` converts it with"
                f' --set "variables={{{variable}: FACTOR * {variable}}}". {vouch}'
            )

    def far_out(self, inputs: Inputs) -> NDArray[np.bool_]:
        """The objects that have a value far outside the range which training saw."""
        marked = np.zeros(len(next(iter(inputs.values()))), np.bool_)
        for name, column in self._selected(inputs).items():
            values = rows_of(column)
            for place, variable in enumerate(self.model.inputs[name].columns):
                rows = Domain().far_out(values[:, place], variable.low, variable.high)
                marked[
                    np.searchsorted(column.offsets, rows, "right") - 1 if isinstance(column, Ragged) else rows
                ] = True
        return marked

    def columns(self, inputs: Inputs) -> dict[str, Any]:
        """``p_CLASS``, each target and ``pass_POINT``; of other outputs, ``OUTPUT_LABEL``."""
        columns = {}
        for name, result in self.model(inputs).items():
            values, labels = rows_of(result), self.model.outputs[name].labels
            prefix = _PREFIXES.get(name, name.replace(PROBABILITIES, "p") + "_")
            if labels and not self.card and len(self.model.outputs) == 1:
                prefix = "p_"
            values = values.reshape(len(values), math.prod(values.shape[1:]))
            names = [f"{prefix}{label}" for label in labels or range(values.shape[1])]
            for key, column in zip(names if labels or names[1:] else [name], values.T, strict=True):
                column = column > 0 if name == PASS else np.ascontiguousarray(column)
                columns[re.sub(r"\W", "_", key)] = (
                    ak.unflatten(column, result.counts) if isinstance(result, Ragged) else column
                )
        return columns


def _wrap(variable: ops.Variable, values: NDArray[Any]) -> None:
    """Azimuths run from -π to π in some ntuples and from 0 to 2π in others."""
    if (
        not re.search(r"phi0?$", variable.name, re.IGNORECASE)
        or variable.low is None
        or variable.high is None
    ):
        return
    if -3.1416 <= variable.low < 0 < variable.high <= 3.1416:
        values[:] = wrapped(values)
    elif 0 <= variable.low < 0.1 and 6.2 < variable.high <= 6.2832:
        values[(values < 0) & (values >= -3.1416)] += 2 * np.pi


def _own_command(model: Model) -> str | None:
    from datacert.spec import Spec
    from flavtag.tagger import TaggerCard

    commands: dict[type[Metadata], str] = {Card: "tau score", TaggerCard: "flav score", Spec: "cert run"}
    return next((command for card, command in commands.items() if card.describes(model)), None)
