"""Train either tagger on labelled jets."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray

from flavtag import nets
from flavtag.chain import NetworkInputs
from flavtag.ranges import own_branches
from flavtag.results import INPUTS
from flavtag.tagger import TaggerCard, with_card, with_cuts
from nn_core import InputError, Model, Output, ops
from nn_core.agreement import require_agreement
from nn_core.layers import affine
from nn_core.ops.rewrite import rewritten
from nn_core.units import plausible_sizes
from training.examples import Examples, thinned
from training.flavour.leptons import allowing_unknown_leptons
from training.flavour.network import blank_network, for_real_jets, track_tagger
from training.flavour.sample import JetSample
from training.flavour.settings import FlavourSettings, NetSettings, TagPoint, TrackSettings
from training.flavour.working_points import fitted_cuts
from training.losses import Loss
from training.network import check_against_torch
from training.provenance import provenance
from training.ranges import with_ranges
from training.seen import Seen
from training.splits import Part
from training.trainer import Trainer

log = logging.getLogger(__name__)

_B, _C, _LIGHT = range(3)
_CHECKED_JETS, _STANDARDISING_JETS, _JETS_FOR_CUTS = 2000, 20_000, 100_000


@dataclass
class Recipe:
    """One training."""

    sample: JetSample
    settings: FlavourSettings
    trainer: Trainer
    points: dict[str, TagPoint]
    _losses: dict[str, float] = field(default_factory=dict)

    def train(self, seen: Seen) -> Model:
        """The model, with its chain's settings, input ranges, provenance and what it has `seen`."""
        classes = self.sample.classes[self.sample.real]
        counts = {name: int((classes == k).sum()) for k, name in enumerate(self.sample.names)}
        if not all(counts.values()):
            found = ", ".join(f"{count:,} {name}" for name, count in counts.items())
            raise InputError(
                f"training needs jets of every class, and the files have {found}. Flavours are 5 for b, 4 for"
                " c, 1 for light jets and 0 if unknown; finer classes need PDG codes. Choose with --class."
            )
        if isinstance(self.settings, TrackSettings):
            model = self._track_tagger(self.settings)
        else:
            assert isinstance(self.settings, NetSettings)
            nine = product(nets.FLAVOURS, nets.CATEGORIES)
            self._require_jets({nets.net_name(*net): self._jets_of(*net) for net in nine})
            tags = nets.nine_nets(self._net).outputs["tags"]
            model = Model({"tags": Output(self._with_ranges(tags.node), tags.labels)})
        metadata = {
            "provenance": provenance(self.settings, self.settings.training.seed),
            "training": {
                "jets": counts,
                "validation_loss": self._losses,
            },
            **seen.metadata(),
        }
        cuts = fitted_cuts(model, self.points, self.sample.names, self.sample.take(self._unseen()))
        typical = self.sample.take(thinned(self.sample.real, _CHECKED_JETS))[0]
        sizes = tuple(plausible_sizes(values) for _, values in own_branches(self.settings.chain, typical))
        card = TaggerCard(chain=self.settings.chain, working_points=cuts, branch_sizes=sizes)
        self._model = with_card(with_cuts(model, cuts), card, metadata)
        return self._model

    def _unseen(self) -> NDArray[np.intp]:
        """The validation jets or, if a class has none there, all."""
        usable, sample = np.isfinite(self.sample.weight) & (self.sample.varied[:, 0] == 0), self.sample
        rows = np.flatnonzero(usable & (sample.part == Part.VALIDATION))
        totals = np.bincount(sample.classes[rows], sample.weight[rows], len(sample.names))
        return thinned(rows if (totals > 0).all() else np.flatnonzero(usable), _JETS_FOR_CUTS)

    def check(self, saved: Model) -> float:
        """The worst difference between the saved model and torch, on some of the jets."""
        inputs = self._first(np.ones(len(self.sample.classes), np.bool_))
        worst = require_agreement(
            saved(inputs), self._model(inputs), 0, "the saved model and the trained one"
        )
        if isinstance(self.settings, TrackSettings):
            found = Model({"logits": self._logits})(inputs)["logits"]
            return check_against_torch(found, self._logits, inputs)
        trained = nets.nets(saved)
        for category in nets.CATEGORIES:
            inputs = self._first(self._category == category)
            for flavour, tag in zip(nets.FLAVOURS, saved(inputs)["tags"].T, strict=True):
                _, net = trained[nets.net_name(flavour, category)]
                worst = max(worst, check_against_torch(tag, net, inputs))
        return worst

    def _first(self, chosen: NDArray[np.bool_]) -> NetworkInputs:
        return self.sample.take(np.flatnonzero(chosen)[:_CHECKED_JETS])[0]

    @cached_property
    def _category(self) -> NDArray[np.int8]:
        vertices = np.asarray(self.sample.inputs["jet"])[:, INPUTS.index("NumVertices")]
        return np.asarray(np.minimum(vertices, nets.CATEGORIES[-1]), np.int8)

    def _fit(
        self, name: str, graph: ops.Node, examples: tuple[Examples, Examples], loss: Loss, member: int = 0
    ) -> ops.Node:
        (train, validation), usual = examples, self.settings.loop
        own = usual.model_copy(update={"seed": usual.seed + member})
        result = self.trainer.fit(name, graph, (train, validation if len(validation) else train), loss, own)
        if len(validation):
            self._losses[name] = result.history[result.best_epoch].validation_loss
        else:
            log.warning(
                "No jet was left to validate %s on. So small a sample is only good for a trial.", name
            )
        return result.graph

    def _require_jets(self, chosen: dict[str, NDArray[np.bool_]]) -> None:
        """Refuse before any network is trained, if one of them has nothing to learn from."""
        training = self.sample.part == Part.TRAIN
        if starved := [name for name, jets in chosen.items() if not (jets & training).any()]:
            raise InputError(f"there is no jet to train {', '.join(starved)} on; give more events.")

    def _jets_of(self, flavour: str, category: int) -> NDArray[np.bool_]:
        wanted = (self.sample.classes != _LIGHT) | (flavour != "bc")
        return np.asarray((self._category == category) & wanted)

    def _track_tagger(self, settings: TrackSettings) -> Model:
        everyone = len(self.sample.classes)
        self._require_jets({"the track tagger": np.ones(everyone, np.bool_)})
        examples = self.sample.examples(self.sample.classes, np.ones(everyone, np.bool_))
        typical = self.sample.take(thinned(self.sample.real, _STANDARDISING_JETS))
        graph = blank_network(settings, self.sample.names, typical[0])
        members = [
            self._fit(f"tracks{member + 1}", graph, examples, "multiclass", member)
            for member in range(settings.network.members)
        ]
        mean = for_real_jets(affine(reduce(partial(ops.Arithmetic, "add"), members), 1 / len(members)))
        self._logits = allowing_unknown_leptons(self._with_ranges(mean), *typical)
        return track_tagger(self._logits, self.sample.names)

    def _net(self, flavour: str, category: int, slots: ops.Node) -> ops.Node:
        """One of the nine. It learns from standardised slots, which then become part of its first layer."""
        assert isinstance(self.settings, NetSettings)
        chosen = self._jets_of(flavour, category)
        examples = self.sample.examples(self.sample.classes == (_B if flavour == "b" else _C), chosen)
        values = Model({"slots": slots})(self._first(chosen))["slots"].astype(np.float64)
        mean, spread = values.mean(axis=0), values.std(axis=0) + 0.01
        recipes = (
            ops.Column(slot, offset=-mean[slot], scale=1 / spread[slot]) for slot in range(slots.width)
        )
        blank = nets.blank_net(ops.Transform(slots, tuple(recipes)), self.settings.hidden)
        net = self._fit(nets.net_name(flavour, category), blank, examples, "binary")
        (hidden,) = net.sources
        assert isinstance(hidden, ops.Dense)
        weights = hidden.weights / spread[:, None]
        folded = replace(hidden, x=slots, weights=weights, bias=hidden.bias - mean @ weights)
        return rewritten([net], {hidden: folded})[net]

    def _with_ranges(self, graph: ops.Node) -> ops.Node:
        inputs = (node for node in ops.ordered([graph]) if isinstance(node, ops.Input))
        return rewritten([graph], {n: with_ranges(n, self.sample.inputs[n.name]) for n in inputs})[graph]
