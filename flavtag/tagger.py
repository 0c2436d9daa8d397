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
from flavtag.chain import NetworkInputs, run_chain
from flavtag.events import Events
from flavtag.inputs.variables import LEPTONS
from flavtag.nets import read_nets
from flavtag.ranges import FarLimits
from flavtag.records import Depth, Leptons
from flavtag.results import Reconstruction, Tagged
from flavtag.settings import ChainSettings
from nn_core import LoadError, Model
from nn_core.errors import naming_model
from nn_core.metadata import Metadata
from nn_core.settings import Strict

if TYPE_CHECKING:
    import awkward as ak

SIDE_FILE = "chain.json"
"""In a folder of nine nets, holds what LCFIVertex's own files cannot."""


class TaggerCard(Metadata):
    """The settings of the chain that makes a tagger's inputs.

    The version rises whenever an input changes its meaning: a model is only right with the inputs it learnt.
    """

    KEY, KIND, MADE_BY = "flavtag", "a flavour tagger", "hltml flav train"
    # Version 2 has more settings, whose defaults suit the older models too.
    MIGRATIONS = (dict,)

    chain: ChainSettings


def with_chain(model: Model, chain: ChainSettings, metadata: Mapping[str, Any]) -> Model:
    """The model, carrying the settings of the chain that makes its inputs."""
    card = TaggerCard(chain=chain).metadata()
    return Model(model.outputs, {**model.metadata, **metadata, **card}, tuple(model.inputs.values()))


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
    model = with_chain(read_nets(folder), ChainSettings(), {"source": {"format": "LCFIVertex"}})
    if not (path := folder / SIDE_FILE).exists():
        return model
    try:
        stored = _SideFile.model_validate_json(path.read_text(encoding="utf-8-sig")).model_dump(
            exclude_unset=True
        )
    except (OSError, ValueError):
        raise LoadError(f"{path} is not as `hltml model convert` writes it; write the folder again") from None
    return Model(model.outputs, {**model.metadata, **stored}, tuple(model.inputs.values()))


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

    @property
    def depth(self) -> Depth:
        """How far the chain must go to make the model's inputs."""
        return Depth.TRACK_TAGGER_INPUTS if "tracks" in self.model.inputs else Depth.LCFI_INPUTS

    @cached_property
    def leptons(self) -> Leptons:
        """What the model makes of lepton identity, which the ranges of its inputs tell."""
        tracks = self.model.inputs.get("tracks")
        flags = [variable for variable in tracks.columns if variable.name in LEPTONS] if tracks else []
        if not any(flag.high for flag in flags):
            return Leptons.UNUSED
        return Leptons.UNKNOWN_AS_MINUS_ONE if flags[0].low == -1 else Leptons.UNKNOWN_AS_NONE

    @cached_property
    def _far_limits(self) -> FarLimits:
        return FarLimits.of(self.model)

    def __call__(self, events: ak.Array, field: float | None = None) -> ak.Array:
        """Tag awkward events with the fields of the jet ntuple; see `flavtag.layout.from_awkward`.

        Returns
        -------
        events * var * {btag, ctag, bctag, n_vertices, b_vertex_charge, c_vertex_charge, far_out}
            One record for each jet. A jet that cannot be tagged has NaN tags and no vertices.
        """
        from flavtag.layout import from_awkward
        from nn_core.runtime.records import zipped

        flat = from_awkward(events, field)
        return zipped(self.run(flat).columns(), [flat.jets.offsets])

    def run(self, events: Events) -> Tagged:
        """The tags of flat events, with every stage on the way to them."""
        return self.tagged(events, *run_chain(events, self.settings, self.depth, self.leptons))

    def tagged(self, events: Events, reconstruction: Reconstruction, inputs: NetworkInputs) -> Tagged:
        """`run`, from where the chain has left off."""
        misread = self.leptons == Leptons.UNKNOWN_AS_NONE and events.tracks.lepton is None
        far_out = (self._far_limits.exceeded(inputs) | misread) & (reconstruction.n_vertices > 0)
        return Tagged(reconstruction, self.tags(inputs), far_out)

    def network_inputs(self, events: Events) -> NetworkInputs:
        """What `model` takes for these events."""
        return run_chain(events, self.settings, self.depth, self.leptons)[1]

    def tags(self, inputs: NetworkInputs) -> NDArray[np.float32]:
        """Run the networks alone: an array of shape (jets, 3), in the order of `results.TAGS`."""
        tags: NDArray[np.float32] = self.model(inputs)["tags"]
        return tags
