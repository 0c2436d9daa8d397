"""The whole job, from tracks to tags, as one object."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue

import nn_core
from flavtag.chain import NetworkInputs, row_widths, run_chain
from flavtag.events import Events
from flavtag.inputs.variables import LEPTONS, TRACK_QUANTITIES
from flavtag.nets import read_nets
from flavtag.ranges import FarLimits, Sizes, require_as_in_training
from flavtag.records import Depth, Leptons
from flavtag.results import PASS, PROBABILITIES, TAGS, Reconstruction, Tagged
from flavtag.settings import ChainSettings
from nn_core import LoadError, Model, Output, ops
from nn_core.errors import naming_model
from nn_core.metadata import Metadata
from nn_core.settings import Strict

if TYPE_CHECKING:
    import awkward as ak

SIDE_FILE = "chain.json"
"""In a folder of nine nets, holds what LCFIVertex's own files cannot."""


class Cut(Strict):
    """A jet passes if this column of ``hltml flav score`` is at least the threshold."""

    tag: str
    threshold: float


class TaggerCard(Metadata):
    """The settings of the chain that makes a tagger's inputs.

    The version rises whenever an input changes its meaning: a model is only right with the inputs it learnt.
    """

    KEY, KIND, MADE_BY = "flavtag", "a flavour tagger", "hltml flav train"
    # Version 2 has more settings, whose defaults suit the older models too.
    MIGRATIONS = (dict,)

    chain: ChainSettings
    working_points: dict[str, Cut] = Field(default_factory=dict)
    branch_sizes: tuple[Sizes, ...] = ()


def with_card(model: Model, card: TaggerCard, metadata: Mapping[str, Any]) -> Model:
    """The model, carrying the settings of the chain that makes its inputs."""
    return Model(
        model.outputs, {**model.metadata, **metadata, **card.metadata()}, tuple(model.inputs.values())
    )


def score_node(model: Model, tag: str) -> ops.Node:
    """One of `TAGS`, or ``p_`` and a class."""
    output = model.outputs["tags" if tag in TAGS else PROBABILITIES]
    return ops.Select(output.node, (output.labels.index(tag.removeprefix("p_")),))


def with_cuts(model: Model, cuts: Mapping[str, Cut]) -> Model:
    """The model, with the output `PASS`: 1 or 0 for each working point."""
    if not cuts:
        return model
    scores = ops.Concat(tuple(score_node(model, cut.tag) for cut in cuts.values()))
    passes = ops.Arithmetic(
        "greater_equal", scores, ops.Constant.of(*(cut.threshold for cut in cuts.values()))
    )
    outputs = {**model.outputs, PASS: Output(passes, tuple(cuts))}
    return Model(outputs, model.metadata, tuple(model.inputs.values()))


class _SideFile(Strict):
    flavtag: dict[str, JsonValue]
    training: dict[str, JsonValue] = Field(default_factory=dict)
    seen: dict[str, JsonValue] | None = None


def side_file(model: Model) -> str:
    """The text of `SIDE_FILE`: the chain's settings, and which events the nets were trained on."""
    kept = _SideFile(**{key: model.metadata[key] for key in _SideFile.model_fields if key in model.metadata})
    return kept.model_dump_json(indent=2, exclude_unset=True) + "\n"


def _from_folder(folder: Path) -> Model:
    """Nets that come without a `SIDE_FILE` get the chain's defaults."""
    model = with_card(
        read_nets(folder), TaggerCard(chain=ChainSettings()), {"source": {"format": "LCFIVertex"}}
    )
    if not (path := folder / SIDE_FILE).exists():
        return model
    try:
        stored = _SideFile.model_validate_json(path.read_text(encoding="utf-8-sig")).model_dump(
            exclude_unset=True
        )
    except (OSError, ValueError):
        raise LoadError(f"{path} is not as `hltml model convert` writes it; write the folder again") from None
    model = Model(model.outputs, {**model.metadata, **stored}, tuple(model.inputs.values()))
    return with_cuts(model, TaggerCard.of(model).working_points)


@dataclass(frozen=True)
class Tagger:
    """Tags the jets of events. It pickles, and threads may share it.

    Attributes
    ----------
    model : the nine nets or the track network
    settings : of the chain that makes the model's inputs
    """

    model: Model
    settings: ChainSettings

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Tagger:
        """Read a model file of ``hltml flav train``, or a folder of the nine LCFI nets."""
        model = _from_folder(Path(path)) if Path(path).is_dir() else nn_core.load(path)
        with naming_model(path):
            return cls.of(model)

    @classmethod
    def of(cls, model: Model) -> Tagger:
        """The tagger that a model is, with the settings that it carries."""
        chain = TaggerCard.of(model).chain
        if "tags" not in model.outputs:
            raise LoadError("it lacks the output 'tags'")
        return cls(model, chain)

    def __post_init__(self) -> None:
        widths = [self.model.inputs[name].width for name in ("jet", "tracks") if name in self.model.inputs]
        if self.depth > Depth.LCFI_INPUTS and tuple(widths) != row_widths(self.settings, self.depth):
            raise LoadError("chain.jet_branches and chain.track_branches must be as many as in training")

    @cached_property
    def depth(self) -> Depth:
        """How far the chain must go to make the model's inputs."""
        if (tracks := self.model.inputs.get("tracks")) is None:
            return Depth.LCFI_INPUTS
        has_all = TRACK_QUANTITIES[-1].name in tracks.variables
        return Depth.PARTICLE_INPUTS if has_all else Depth.TRACK_TAGGER_INPUTS

    @property
    def classes(self) -> tuple[str, ...]:
        """Those whose probabilities it gives. The nine nets give none."""
        return self._labels(PROBABILITIES)

    @property
    def working_points(self) -> tuple[str, ...]:
        """Their names. `TaggerCard` has their cuts."""
        return self._labels(PASS)

    def _labels(self, output: str) -> tuple[str, ...]:
        return tuple(self.model.outputs[output].labels) if output in self.model.outputs else ()

    @cached_property
    def leptons(self) -> Leptons:
        """What the model makes of lepton identity, which the ranges of its inputs tell."""
        tracks = self.model.inputs.get("tracks")
        flags = [variable for variable in tracks.columns if variable.name in LEPTONS] if tracks else []
        if not any(flag.high for flag in flags):
            return Leptons.UNUSED
        return Leptons.UNKNOWN_AS_MINUS_ONE if flags[0].low == -1 else Leptons.UNKNOWN_AS_NONE

    @cached_property
    def _branch_sizes(self) -> tuple[Sizes, ...]:
        return TaggerCard.of(self.model).branch_sizes

    @cached_property
    def _far_limits(self) -> FarLimits:
        return FarLimits.of(self.model)

    def __call__(self, events: ak.Array, field: float | None = None) -> ak.Array:
        """Tag awkward events with the fields of the jet ntuple; see `flavtag.layout.from_awkward`.

        Returns
        -------
        events * var * {btag, ctag, bctag, p_CLASS, pass_POINT, n_vertices, ...}
            One record for each jet, with `Tagged.columns`. One that cannot be tagged has NaN tags.
        """
        from flavtag.layout import from_awkward
        from nn_core.runtime.records import zipped

        flat = from_awkward(events, field, self.settings)
        return zipped(self.run(flat).columns(), [flat.jets.offsets])

    def run(self, events: Events) -> Tagged:
        """The tags of flat events, with every stage on the way to them."""
        return self.tagged(events, *run_chain(events, self.settings, self.depth, self.leptons))

    def tagged(self, events: Events, reconstruction: Reconstruction, inputs: NetworkInputs) -> Tagged:
        """`run`, from where the chain has left off."""
        if self.settings.jet_branches or self.settings.track_branches:
            require_as_in_training(self.settings, inputs, self._branch_sizes)
        misread = self.leptons == Leptons.UNKNOWN_AS_NONE and events.tracks.lepton is None
        far_out = (self._far_limits.exceeded(inputs) | misread) & (reconstruction.n_vertices > 0)
        outputs: Any = self.model(inputs)
        probabilities = {name: outputs[PROBABILITIES][:, k].copy() for k, name in enumerate(self.classes)}
        passes = {name: outputs[PASS][:, k] > 0 for k, name in enumerate(self.working_points)}
        return Tagged(reconstruction, outputs["tags"], far_out, probabilities, passes)

    def network_inputs(self, events: Events) -> NetworkInputs:
        """What `model` takes for these events."""
        return run_chain(events, self.settings, self.depth, self.leptons)[1]

    def tags(self, inputs: NetworkInputs) -> NDArray[np.float32]:
        """Run the networks alone: an array of shape (jets, 3), in the order of `results.TAGS`."""
        tags: NDArray[np.float32] = self.model(inputs)["tags"]
        return tags
